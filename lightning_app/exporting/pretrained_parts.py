"""An export's copies of the pretrained models that its checkpoint names."""

import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from vqa_enrich.checkpoints import exported
from vqa_enrich.hardware import best_device
from vqa_enrich.pretrained import PretrainedModel, find_pretrained
from vqa_enrich.vision.encoder import FrozenEncoder
from vqa_enrich.vision.families import Siglip
from vqa_enrich.vision.settings import EncoderSettings
from vqa_enrich.vision.text_tower import TOKENIZER_CONFIG, reads_pieces_itself

_PICKLES = {".bin", ".pth"}
_MODEL_FILES = {".json", ".safetensors", ".model", ".txt", ".jinja", ".md", ""} | _PICKLES  # with a card and a licence
_WORTH_HALVING = 100_000_000  # bytes


class PretrainedParts:
    """Each is copied once, and the settings that name it are pointed to the copy."""

    def __init__(self, export: Path, exact: bool) -> None:
        self._export, self._exact = export, exact
        self._places: dict[str, str] = {}  # by revision
        self.origins: dict[str, str] = {}  # by place

    def add_encoder(self, settings: dict[str, Any]) -> None:
        encoder = FrozenEncoder(EncoderSettings(**settings), best_device())
        if not isinstance(encoder.family, Siglip):
            return self.add(settings)
        # Whichever of the two changes least what this machine computes: bfloat16 then changes nothing.
        half = torch.bfloat16 if encoder.dtype == torch.bfloat16 else torch.float16
        config = encoder.family.source.config_file.with_name(TOKENIZER_CONFIG)
        unread = "tokenizer.json" if reads_pieces_itself(config) else ""
        return self.add(settings, None if self._exact else half, unread)

    def add(self, settings: dict[str, Any], half: torch.dtype | None = None, unread: str = "") -> None:
        model = find_pretrained(settings["name"], settings["revision"])
        if model.revision not in self._places:
            place = self._places[model.revision] = f"{exported.PRETRAINED}/{len(self._places) + 1}"
            self.origins[place] = (
                f"the folder {Path(model.name).name}" if model.is_local else f"{model.name}, commit {model.revision}"
            )
            (self._export / place).mkdir(parents=True)
            for path in _files_of(model):
                copy = self._export / place / path.name
                if half and path.suffix == ".safetensors" and path.stat().st_size > _WORTH_HALVING:
                    _write_halved(path, copy, half)
                elif path.name != unread:
                    shutil.copyfile(path, copy)
        settings["name"] = self._places[model.revision]
        settings["revision"] = find_pretrained(str(self._export.resolve() / settings["name"]), None).revision


def _files_of(model: PretrainedModel) -> list[Path]:
    files = [path for path in model.config_file.parent.iterdir() if path.is_file() and not path.name.startswith(".")]
    wanted = _MODEL_FILES - _PICKLES if any(path.suffix == ".safetensors" for path in files) else _MODEL_FILES
    return [path for path in files if path.suffix in wanted]


def _write_halved(source: Path, copy: Path, half: torch.dtype) -> None:
    def halved(weight: torch.Tensor) -> torch.Tensor:
        fits = weight.dtype == torch.float32 and weight.abs().max() <= torch.finfo(half).max
        return weight.to(half) if fits else weight

    save_file({name: halved(weight) for name, weight in load_file(source).items()}, copy, {"format": "pt"})
