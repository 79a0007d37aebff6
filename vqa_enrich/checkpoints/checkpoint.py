"""What a checkpoint holds, and reading one without running code from it.

A checkpoint is Lightning's dictionary. Its `state_dict` has the trained weights, and its `vqa_enrich` entry has
a `Manifest` of all else that the model needs. A VQA manifest holds its captioner's two entries in turn.
"""

import pickle
import zipfile
import zlib
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import msgspec
import torch
from torch import Tensor

from vqa_enrich.captioning.captioner import Captioner, CaptionerSettings
from vqa_enrich.checkpoints import exported
from vqa_enrich.checkpoints.exported import MANIFEST_KEY
from vqa_enrich.checkpoints.hub import fetch_export, is_hub_id
from vqa_enrich.checkpoints.migrations import FORMAT_VERSION, migrated
from vqa_enrich.errors import UserError, first_line, some_of
from vqa_enrich.generative.settings import ReplierSettings
from vqa_enrich.inputs.provenance import TrainingImages
from vqa_enrich.nmn.network import NMN
from vqa_enrich.nmn.settings import NMNSettings
from vqa_enrich.programs.rules import RuleSet
from vqa_enrich.text.tokens import Tokenizer

_WEIGHT_PREFIX = "network."

Task = Literal["captioner", "vqa"]
_SETTINGS: dict[Task, type] = {"captioner": CaptionerSettings, "vqa": NMNSettings}
_NAMES: dict[Task, str] = {"captioner": "a captioner", "vqa": "a VQA model"}


class DataSettings(msgspec.Struct, frozen=True):
    """The DataModule of a model's training. Nothing is imported for it: its class must be known already."""

    class_path: str
    init_args: dict[str, bool | int | float | str | None]


class Manifest(msgspec.Struct, frozen=True):
    """A preprocessor's state, and the scores."""

    format_version: int
    task: Task
    settings: dict[str, Any]
    vocabularies: dict[str, list[str]]
    channels: int
    trained_on: TrainingImages
    tokenizer: Tokenizer
    rules: RuleSet | None = None  # the parser's, in a VQA model
    captioner: dict[str, Any] | None = None
    pretrained_captioner: dict[str, str] | None = None  # instead of one of ours: its name, revision and title
    data: DataSettings | None = None
    scores: dict[str, dict[str, float]] = {}  # of these very weights, by what they were measured on
    validated_on: str = ""  # the fingerprint of the data behind the first of those

    def plain(self) -> dict[str, Any]:
        """As dictionaries and lists, which `torch.load` takes with `weights_only`."""
        fields = msgspec.structs.asdict(self).items()
        return {k: msgspec.structs.asdict(v) if isinstance(v, msgspec.Struct) else v for k, v in fields}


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
    """A trained model's manifest and weights, in today's format."""

    source: str  # for messages
    manifest: Manifest
    weights: dict[str, Tensor]

    @classmethod
    def read(cls, path: str | PathLike[str], task: Task | None = None) -> "Checkpoint":
        path = fetch_export(Path(path).as_posix()) if is_hub_id(path) else Path(path).expanduser()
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
        return {MANIFEST_KEY: self.manifest.plain(), "state_dict": weights}

    def captioner(self) -> "Checkpoint | None":
        """The captioner that this checkpoint is, or holds."""
        if self.manifest.task == "captioner":
            return self
        held = self.manifest.captioner
        return self.from_entries(held, f"the captioner in {self.source}", "captioner") if held else None

    def with_replier(self, name: str) -> "Checkpoint":
        """The same VQA model, which asks this replier instead of any that it has."""
        stored = self.require("vqa").settings()
        settings = replace(stored, replier=ReplierSettings(name, below=stored.replier.below).pinned())
        manifest = msgspec.structs.replace(self.manifest, settings=msgspec.to_builtins(settings))
        return replace(self, manifest=manifest, weights=self.network(settings).state_dict())

    def settings(self) -> Any:
        """Every value is the stored one. None may fall back on a default, which can change."""
        stored = self.manifest.settings
        try:
            settings: Any = msgspec.convert(stored, _SETTINGS[self.manifest.task])
        except msgspec.ValidationError as error:
            raise self._unfit(first_line(error)) from error
        if absent := flat_settings(asdict(settings)).keys() - flat_settings(stored).keys():
            raise self._unfit(f"it lacks {some_of(sorted(absent))}")
        return settings

    def network(self, settings: CaptionerSettings | NMNSettings | None = None) -> Any:
        """The trained network. `settings` may differ from the stored ones where no weight depends on them."""
        settings, manifest = settings or self.settings(), self.manifest
        try:
            with torch.random.fork_rng(devices=[]):  # the initial weights are dropped, and must cost no draws
                network = (
                    NMN(settings, manifest.vocabularies, manifest.channels)
                    if isinstance(settings, NMNSettings)
                    else Captioner(settings, manifest.vocabularies, manifest.channels, manifest.tokenizer)
                )
            network.load_state_dict(self.weights_for(network))
        except (KeyError, RuntimeError) as error:
            raise self._unfit(first_line(error)) from error
        return network

    def weights_for(self, network: NMN | Captioner) -> dict[str, Tensor]:
        """Layers that were frozen until now keep their pretrained weights, and another replier needs its own blend."""
        if not isinstance(network, NMN):
            return self.weights
        stored, weights = self.settings(), self.weights
        if network.encoder and not stored.tuned_layers:
            weights = weights | network.encoder.state_dict(prefix="encoder.")
        if network.settings.replier.revision != stored.replier.revision:
            weights = {name: weight for name, weight in weights.items() if not name.startswith("blend.")}
            weights |= network.blend.state_dict(prefix="blend.") if network.blend else {}
        return weights

    def _unfit(self, cause: str) -> UserError:
        return UserError(
            f"The weights in {self.source} don't fit its settings ({cause}). Use a checkpoint as training wrote it."
        )


def flat_settings(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """By their dotted names."""
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        flat |= flat_settings(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat


def _not_ours(source: object, damaged: bool = False) -> UserError:
    cause = "is damaged, or is no checkpoint" if damaged else "is not a vqa-enrich checkpoint"
    return UserError(f"{source} {cause}. Name a .ckpt file that training wrote, such as runs/vqa.ckpt.")
