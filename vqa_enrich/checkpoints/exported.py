"""An export's folder: a checkpoint's entries as JSON and safetensors, beside all the frozen parts that they name."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from vqa_enrich.digests import file_digest
from vqa_enrich.errors import UserError, first_line

MANIFEST_KEY = "vqa_enrich"
CONFIG, WEIGHTS, CAPTIONER_WEIGHTS, CARD = "config.json", "model.safetensors", "captioner.safetensors", "README.md"
PRETRAINED, PIPELINE, INDEX = "pretrained", "spacy", "index"
_DIGESTS = "digests"

# The settings that name a folder. In config.json, each is relative to the export.
_PLACES = (("encoder", "name"), ("sentence", "name"), ("replier", "name"), ("knowledge", "index"))


def is_config(path: Path) -> bool:
    """Whether a config.json is an export's, and not a transformers model's."""
    return f'"{MANIFEST_KEY}"'.encode() in path.read_bytes()


def write_entries(folder: Path, entries: dict[str, Any]) -> None:
    manifest = dict(entries[MANIFEST_KEY])
    save_file(_contiguous(entries), folder / WEIGHTS)
    if captioner := manifest["captioner"]:
        save_file(_contiguous(captioner), folder / CAPTIONER_WEIGHTS)
        manifest["captioner"] = captioner[MANIFEST_KEY]
    digests = {path.name: file_digest(path) for path in sorted(folder.glob("*.safetensors"))}
    content = {MANIFEST_KEY: manifest, _DIGESTS: digests}
    (folder / CONFIG).write_text(json.dumps(content, indent=1), "utf-8")


def read_entries(folder: Path) -> dict[str, Any]:
    def entries(manifest: dict[str, Any], weights: str) -> dict[str, Any]:
        settings = manifest["settings"]
        for part, key in _PLACES:
            if place := settings.get(part, {}).get(key):
                settings[part][key] = str(folder.resolve() / place)
        if named := manifest.get("pretrained_captioner"):
            named["name"] = str(folder.resolve() / named["name"])
        return {MANIFEST_KEY: manifest, "state_dict": load_file(folder / weights)}

    try:
        content = json.loads((folder / CONFIG).read_bytes())
        manifest, digests = content[MANIFEST_KEY], content.get(_DIGESTS, {})  # format 1 has none
        for name in (WEIGHTS, CAPTIONER_WEIGHTS):
            if name in digests and file_digest(folder / name) != digests[name]:
                raise ValueError(f"{name} doesn't match its checksum")
        if manifest["captioner"]:
            manifest["captioner"] = entries(manifest["captioner"], CAPTIONER_WEIGHTS)
        return entries(manifest, WEIGHTS)
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError, SafetensorError) as error:
        raise UserError(
            f"{folder} is damaged, or is no export ({first_line(error)}). "
            "Copy the whole folder that `vqa-enrich export` wrote."
        ) from error


def _contiguous(entries: dict[str, Any]) -> dict[str, Any]:
    return {name: weight.contiguous() for name, weight in entries["state_dict"].items()}
