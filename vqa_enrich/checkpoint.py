"""What a checkpoint holds, and reading one without running code from it.

A checkpoint is Lightning's dictionary. Its `state_dict` has the trained weights, and its `vqa_enrich` entry has
a `Manifest` of all else that the model needs. A VQA manifest holds its captioner's two entries in turn.
"""

import pickle
import zipfile
import zlib
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import msgspec
import torch
from torch import Tensor

from vqa_enrich import exported
from vqa_enrich.captioning.captioner import Captioner, CaptionerSettings
from vqa_enrich.errors import UserError, first_line
from vqa_enrich.exported import MANIFEST_KEY
from vqa_enrich.migrations import FORMAT_VERSION, migrated
from vqa_enrich.nmn.network import NMN
from vqa_enrich.nmn.settings import NMNSettings
from vqa_enrich.provenance import TrainingImages
from vqa_enrich.tokens import Tokenizer

_WEIGHT_PREFIX = "network."

Task = Literal["captioner", "vqa"]
_PARTS: dict[Task, tuple[type, type]] = {
    "captioner": (Captioner, CaptionerSettings),
    "vqa": (NMN, NMNSettings),
}
_NAMES: dict[Task, str] = {"captioner": "a captioner", "vqa": "a VQA model"}


class Manifest(msgspec.Struct, frozen=True):
    format_version: int
    task: Task
    settings: dict[str, Any]
    vocabularies: dict[str, list[str]]
    channels: int
    trained_on: TrainingImages
    captioner: dict[str, Any] | None
    tokenizer: Tokenizer
    scores: dict[str, dict[str, float]] = {}  # of these very weights, by what they were measured on
    validated_on: str = ""  # the fingerprint of the data behind the first of those


def manifest_entry(
    network: Captioner | NMN, trained_on: TrainingImages, captioner: "Checkpoint | None"
) -> dict[str, Any]:
    task: Task = "captioner" if isinstance(network, Captioner) else "vqa"
    settings = msgspec.to_builtins(network.settings)
    vocabularies = {name: list(words) for name, words in network.vocabularies.items()}
    entries = captioner.entries() if captioner else None
    channels, tokenizer = network.channels, network.tokenizer
    return _plain(Manifest(FORMAT_VERSION, task, settings, vocabularies, channels, trained_on, entries, tokenizer))


def read_entries(path: Path, mapped: bool = True) -> Any:
    """A .ckpt file's dictionary. The file is a zip, and torch doesn't look at its checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            is_intact = archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, RuntimeError) as error:
        raise _not_ours(path, damaged=True) from error
    if not is_intact:
        raise UserError(f"{path} is damaged: its content doesn't match its checksums. Copy it again, or train again.")
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except (RuntimeError, OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
        raise _not_ours(path) from error


@dataclass(frozen=True)
class Checkpoint:
    source: str  # for messages
    manifest: Manifest
    weights: dict[str, Tensor]

    @classmethod
    def read(cls, path: str | PathLike[str], task: Task | None = None) -> "Checkpoint":
        path = Path(path).expanduser()
        if (path / exported.CONFIG).is_file():
            return cls.from_entries(exported.read_entries(path), str(path), task)
        if not path.is_file():
            raise UserError(f"There is no checkpoint file {path}. Name a .ckpt file that training wrote, or an export.")
        return cls.from_entries(read_entries(path), str(path), task)

    @classmethod
    def from_entries(cls, entries: Any, source: str, task: Task | None = None) -> "Checkpoint":
        if not isinstance(entries, dict) or not isinstance(entries.get(MANIFEST_KEY), dict):
            raise _not_ours(source)
        if (version := entries[MANIFEST_KEY].get("format_version")) not in range(1, FORMAT_VERSION + 1):
            raise UserError(
                f"{source} has checkpoint format {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade vqa-enrich."
            )
        try:
            entries = migrated(entries)
            manifest = msgspec.convert(entries[MANIFEST_KEY], Manifest)
            weights = {k.removeprefix(_WEIGHT_PREFIX): v.cpu().clone() for k, v in entries["state_dict"].items()}
        except (msgspec.ValidationError, KeyError, TypeError, AttributeError) as error:
            raise _not_ours(source, damaged=True) from error
        if broken := [name for name, weight in weights.items() if not weight.isfinite().all()]:
            raise UserError(
                f"{source} has weights that are not finite numbers, such as {broken[0]}. Its training diverged, or "
                "the file is damaged. Use another checkpoint."
            )
        return cls(source, manifest, weights).require(task)

    def require(self, task: Task | None) -> "Checkpoint":
        if task and task != self.manifest.task:
            raise UserError(
                f"{self.source} holds {_NAMES[self.manifest.task]}, but {_NAMES[task]} is needed here. "
                f"Name a checkpoint from `make train-{task}`, such as runs/{task}.ckpt."
            )
        return self

    def entries(self) -> dict[str, Any]:
        weights = {_WEIGHT_PREFIX + name: weight for name, weight in self.weights.items()}
        return {MANIFEST_KEY: _plain(self.manifest), "state_dict": weights}

    def captioner(self) -> "Checkpoint | None":
        """The captioner that this checkpoint is, or holds."""
        if self.manifest.task == "captioner":
            return self
        held = self.manifest.captioner
        return self.from_entries(held, f"the captioner in {self.source}", "captioner") if held else None

    def settings(self) -> Any:
        return msgspec.convert(self.manifest.settings, _PARTS[self.manifest.task][1])

    def network(self, settings: CaptionerSettings | NMNSettings | None = None) -> Any:
        """The trained network. `settings` may differ from the stored ones where no weight depends on them."""
        kind = _PARTS[self.manifest.task][0]
        try:
            with torch.random.fork_rng(devices=[]):  # the initial weights are dropped, and must cost no draws
                network = kind(settings or self.settings(), self.manifest.vocabularies, self.manifest.channels)
            network.load_state_dict(self.weights)
            network.tokenizer = self.manifest.tokenizer
        except (msgspec.ValidationError, KeyError, RuntimeError) as error:
            raise UserError(
                f"The weights in {self.source} don't fit its settings ({first_line(error)}). "
                "Use a checkpoint as training wrote it."
            ) from error
        return network


def _plain(manifest: Manifest) -> dict[str, Any]:
    return msgspec.structs.asdict(manifest) | {"trained_on": msgspec.structs.asdict(manifest.trained_on)}


def _not_ours(source: object, damaged: bool = False) -> UserError:
    cause = "is damaged, or is no checkpoint" if damaged else "is not a vqa-enrich checkpoint"
    return UserError(f"{source} {cause}. Name a .ckpt file that training wrote, such as runs/vqa.ckpt.")
