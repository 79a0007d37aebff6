"""The entries of a checkpoint or an export in an earlier format -> the same model in today's."""

from itertools import chain
from typing import Any

import msgspec
import torch
from torch import Tensor

from vqa_enrich.checkpoints.exported import MANIFEST_KEY
from vqa_enrich.metrics.answers import normalize_answer
from vqa_enrich.programs.rules import FIRST_RULES
from vqa_enrich.text.tokens import tokenize
from vqa_enrich.text.vocabulary import Vocabulary

FORMAT_VERSION = 2

# The start of a weight's name in format 1, and today. The first that fits counts.
_RENAMED = {
    "module_network.": "parts.executor.",
    "open_modules.describe.": "parts.executor.describe.project.",
    "open_modules.measure.": "parts.executor.measure.layers.",
    "open_modules.intersect.judge.": "parts.executor.intersect.presence.",
    "open_modules.": "parts.executor.",
    "leaf_vectors": "parts.executor.leaf_vectors",
    "read_question.": "question.words.",
    "read_sentence.": "question.sentence.",
    "read_knowledge.": "question.knowledge.",
    "read_caption.": "parts.caption.",
    "read_whole_image.": "parts.whole_image.project.",
    "copy.trust.": "parts.copy.gate.",
    "match.trust.": "parts.match.gate.",
    "match.imagine.": "parts.match.predict.",
    "decoder.grounding.trust.": "decoder.grounding.gate.",
}


def migrated(entries: dict[str, Any]) -> dict[str, Any]:
    """The weights keep their order, by which an optimiser's stored state knows them."""
    return _from_format_1(entries) if entries[MANIFEST_KEY]["format_version"] == 1 else entries


def _from_format_1(entries: dict[str, Any]) -> dict[str, Any]:
    """It names no tokenizer, rule set or plugin, and doesn't say whether its confidences were calibrated."""
    manifest, weights = dict(entries[MANIFEST_KEY]), {_renamed(k): v for k, v in entries["state_dict"].items()}
    words = chain.from_iterable(words for name, words in manifest["vocabularies"].items() if name != "answers")
    # After a letter, a vowel sign or a Chinese character shows where the two differ.
    needs_ptb = any(tokenize(f"a{word}", "ptb") != tokenize(f"a{word}") for word in words if not word.isascii())
    settings = manifest["settings"] | {"encoder": manifest["settings"]["encoder"] | {"family": None}}
    if manifest["task"] == "vqa":
        settings |= {"sources": [], "parts": [], "tuned_layers": 0}
        settings["replier"] = {"name": None, "revision": None, "below": 0.5, "title": None}
        manifest["rules"] = msgspec.to_builtins(FIRST_RULES)
        was_validated = manifest.get("scores") or (weights["network.calibration.temperatures"] != 1).any()
        weights["network.calibration.is_fitted"] = torch.tensor(bool(was_validated))
        weights["network.calibration.kinds"] = _kinds(manifest["vocabularies"]["answers"])
    else:
        settings["search"] = settings["search"] | {"repeat_penalty": 0.0}
        weights["network.repeat_costs"] = torch.zeros(len(Vocabulary(manifest["vocabularies"]["words"])))
    manifest |= {"format_version": 2, "settings": settings, "tokenizer": "ptb" if needs_ptb else "unicode"}
    return {MANIFEST_KEY: manifest, "state_dict": weights}


def _renamed(name: str) -> str:
    old = next((start for start in _RENAMED if name.startswith(f"network.{start}")), None)
    return name.replace(old, _RENAMED[old], 1) if old else name


def _kinds(answers: list[str]) -> Tensor:
    """Which temperature each answer had. 2.5 was no number."""
    return torch.tensor([0 if a in ("yes", "no") else 1 if a.isdigit() else 2 for a in map(normalize_answer, answers)])
