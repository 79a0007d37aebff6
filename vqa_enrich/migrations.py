"""The entries of a checkpoint or an export in an earlier format -> the same model in today's."""

from itertools import chain
from typing import Any

import torch

from vqa_enrich.exported import MANIFEST_KEY
from vqa_enrich.tokens import tokenize

FORMAT_VERSION = 2


def migrated(entries: dict[str, Any]) -> dict[str, Any]:
    return _from_format_1(entries) if entries[MANIFEST_KEY]["format_version"] == 1 else entries


def _from_format_1(entries: dict[str, Any]) -> dict[str, Any]:
    """It names no tokenizer, and doesn't say whether its confidences were calibrated."""
    manifest, weights = entries[MANIFEST_KEY], dict(entries["state_dict"])
    words = chain.from_iterable(words for name, words in manifest["vocabularies"].items() if name != "answers")
    # After a letter, a vowel sign or a Chinese character shows where the two differ.
    needs_ptb = any(tokenize(f"a{word}", "ptb") != tokenize(f"a{word}") for word in words if not word.isascii())
    if manifest["task"] == "vqa":
        was_validated = manifest.get("scores") or (weights["network.calibration.temperatures"] != 1).any()
        weights["network.calibration.is_fitted"] = torch.tensor(bool(was_validated))
    manifest = manifest | {"format_version": 2, "tokenizer": "ptb" if needs_ptb else "unicode"}
    return {MANIFEST_KEY: manifest, "state_dict": weights}
