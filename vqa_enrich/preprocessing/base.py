"""What the two tasks' preprocessors share: their life cycle, the image encoder, and the check for leaks."""

import copy
import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, Self
from weakref import WeakSet

import msgspec
import torch
from torch import Tensor, nn

from vqa_enrich.captioning.captioner import CaptionerSettings
from vqa_enrich.checkpoints.checkpoint import Checkpoint, DataSettings, Manifest, Task
from vqa_enrich.checkpoints.migrations import FORMAT_VERSION
from vqa_enrich.checkpoints.overrides import settings_for_checkpoint
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.hardware import best_device
from vqa_enrich.inputs.cache import Cache, MemoryCache
from vqa_enrich.inputs.photos import Encodings
from vqa_enrich.inputs.provenance import TrainingImages
from vqa_enrich.inputs.records import Question, Split
from vqa_enrich.nmn.settings import NMNSettings
from vqa_enrich.preprocessing.batches import ByImage, ScoredData
from vqa_enrich.preprocessing.text_vectors import WordVectors, cached_vectors
from vqa_enrich.text.tokens import Tokenizer
from vqa_enrich.vision.encoder import FrozenEncoder

log = logging.getLogger(__name__)

Purpose = Literal["train", "score", "predict"]


class Preprocessor[Settings: (CaptionerSettings, NMNSettings), Item: (str, Question)](ABC):
    """All that lies between files and a network: the frozen encoder, the vocabularies, any parser and text sources.

    `fit` learns the vocabularies from a training split, or `restore` takes them from a checkpoint. `dataset` then
    turns any split into batches, and `build_network` gives a network that fits those. It is no `nn.Module`, so no
    optimiser or `train()` call can reach what it holds.
    """

    task: ClassVar[Task]

    def __init__(self, settings: Settings, cache: Cache | None = None) -> None:
        self.settings: Settings = settings
        self.cache: Cache = cache or MemoryCache()
        self.device = best_device()
        self.vocabularies: dict[str, list[str]] = {}
        self.channels = 0  # of the features
        self.tokenizer: Tokenizer = "unicode"
        self.trained_on: TrainingImages | None = None
        self.data: DataSettings | None = None  # of the DataModule that gave the training split
        self.is_resumed = False  # whether the next fit goes on with a run, and so needs its very rows
        self.is_quiet = False  # whether `fit` leaves out its summary
        self._learns_words = True  # in the next `fit`
        self._without_leaks: WeakSet[Split[Item]] = WeakSet()
        self._drop_models()  # those of the one that `unfitted` has copied

    @abstractmethod
    def encodings(self, split: Split[Item], purpose: Purpose) -> Encodings:
        """The image features that the split will need in the cache."""

    @abstractmethod
    def build_network(self, start: Any = None) -> Any:
        """After `fit`: an untrained network, or the trained one `start` with room for the new words and answers."""

    @abstractmethod
    def _learn_words(self, train: Split[Item]) -> None:
        """Adds to the vocabularies, and gathers what `build_network` needs."""

    @abstractmethod
    def _dataset(self, split: Split[Item], data: ScoredData | None) -> ByImage[Any]: ...

    @abstractmethod
    def _describe_taken(self, train: Split[Item]) -> str:
        """What the network learns of the split, and what it leaves out."""

    @abstractmethod
    def _unknown_outputs(self, train: Split[Item]) -> list[str]:
        """The words or answers that a new network would have for the split, and that this one lacks."""

    @abstractmethod
    def _parts_that_need_a_text_tower(self) -> list[str]: ...

    def restore(self, checkpoint: Checkpoint, learns_words: bool = False) -> None:
        """Takes a trained model's state. With `learns_words`, the next `fit` adds new words and answers to it."""
        self.settings = settings_for_checkpoint(self.settings, checkpoint.require(self.task))
        self._take_state(checkpoint)
        if learns_words:
            self._learns_words, self.tokenizer = True, "unicode"

    def unfitted(self) -> Self:
        """Another with the same settings and text sources, and no vocabularies."""
        other = copy.copy(self)
        Preprocessor.__init__(other, self.settings, self.cache)
        other.device = self.device
        return other

    def to(self, device: torch.device) -> None:
        """Sets where the frozen models run."""
        if device != self.device:
            self.device = device
            self._drop_models()

    def unload(self) -> None:
        """Frees the pretrained models, until they are needed again."""
        if "encoder" in vars(self):
            self.encoder.unload()
        self._drop_models()

    def seen_images(self) -> list[TrainingImages]:
        """Those that the network and its text sources have been trained on."""
        return [self.trained_on] if self.trained_on else []

    def unchecked_sources(self) -> list[str]:
        """The models that see or describe a photo, and whose training images are unknown."""
        return []

    def check(self, split: Split[Item], purpose: Purpose) -> None:
        """Refuses a split that can't serve the purpose, before any slow work."""
        if purpose == "score" and split not in self._without_leaks:
            self._refuse_leaks(split)
            self._without_leaks.add(split)
        if purpose == "train" and split.origin.table and not self._learns_words:
            self._refuse_changed_table(split)

    def fit(self, train: Split[Item]) -> None:
        self.check(train, "train")
        if self._learns_words:
            self.settings = self.pinned_settings()
            self._learn_words(train)
            self._learns_words = False
        origin = train.origin
        described = f"{len(train.examples):,} images of {origin.title}{origin.remark}"
        images = TrainingImages.of(described, train.identities, origin.table)
        self.trained_on = self.trained_on.merged_with(images) if self.trained_on else images
        self.data = DataSettings(**origin.settings) if origin.settings else None
        self._without_leaks.clear()
        if not self.is_quiet:
            self._log_summary(train)

    def dataset(self, split: Split[Item], purpose: Purpose | None = None) -> ByImage[Any]:
        """Computes what the cache lacks. By default a split named `train` is for training, and any other is scored."""
        if self.trained_on is None:
            raise UserError("The preprocessor has no vocabularies yet. Call `fit` on the training split first.")
        purpose = purpose or ("train" if split.name == "train" else "score")
        if purpose != "train":
            self.check(split, purpose)
        scored = None if purpose == "train" else ScoredData.of(split, self.trained_on, self.unchecked_sources())
        return self._dataset(split, scored)

    def rows_of(self, split: Split[Item]) -> int:
        """The length that the split's data set will have."""
        return len(split.examples)

    def pinned_settings(self) -> Settings:
        """With the exact models that their names stand for now. Refuses one that is unknown."""
        return self.settings.pinned()

    def manifest(self) -> Manifest:
        """All that a checkpoint holds beside the network's weights."""
        assert self.trained_on
        stored = msgspec.to_builtins(self.settings)
        words = {name: list(words) for name, words in self.vocabularies.items()}
        return Manifest(
            FORMAT_VERSION, self.task, stored, words, self.channels, self.trained_on, self.tokenizer, data=self.data
        )

    def checkpoint_of(self, network: nn.Module) -> Checkpoint:
        """For a network that was trained without Lightning. `torch.save` its `entries()`."""
        return Checkpoint("The network", self.manifest(), {k: v.cpu() for k, v in network.state_dict().items()})

    @cached_property
    def encoder(self) -> FrozenEncoder:
        return FrozenEncoder(self.settings.encoder, self.device)

    def word_vectors(self, words: Sequence[str]) -> dict[str, Tensor]:
        """Each word's float16 [channels], if the encoder has a text tower."""
        if not (words and self.encoder.text_tower):
            return {}
        return dict(zip(words, cached_vectors(self._tower, words, self.cache, "Encoding words"), strict=True))

    @cached_property
    def _tower(self) -> WordVectors:
        return WordVectors(self.encoder)

    def _take_state(self, checkpoint: Checkpoint) -> None:
        manifest = checkpoint.manifest
        self.vocabularies, self.channels, self.tokenizer = manifest.vocabularies, manifest.channels, manifest.tokenizer
        self.trained_on, self.data, self._learns_words = manifest.trained_on, manifest.data, False
        self._drop_models()

    def _drop_models(self) -> None:
        """Each cached property is a frozen model, which follows from the settings and the device."""
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)

    def _log_summary(self, train: Split[Item]) -> None:
        log.info("Training on %s", self._describe_taken(train))
        if (parts := self._parts_that_need_a_text_tower()) and not self.encoder.text_tower:
            log.warning(
                "%s has no text tower that we can use, so these know nothing of a word until training teaches it: %s. "
                "A SigLIP encoder has one.",
                self.settings.encoder.name,
                ", ".join(parts),
            )

    def _refuse_leaks(self, split: Split[Item]) -> None:
        if self.trained_on and not split.may_share_photos and (seen := split.describe_leak(self.trained_on)):
            raise UserError(
                f"The model was trained on {seen}, so a score on them would mislead. Its data was "
                f"{self.trained_on.description}. Give the HOLDOUT (--data.holdout) of its training, or other images."
            )

    def _refuse_changed_table(self, train: Split[Item]) -> None:
        assert self.trained_on
        seen = train.groups_among(self.trained_on)
        if new := sum(group not in seen for group in train.groups):
            change = f"{new:,} training photos that are new to the checkpoint"
        elif unknown := self._unknown_outputs(train):
            change = f"words or answers that the checkpoint lacks ({some_of(unknown)})"
        elif self.is_resumed and self.trained_on.table not in ("", train.origin.table):
            change = "other rows than the run began with"
        else:
            return
        raise UserError(
            f"{train.origin.title} has {change}, which a run that goes on can't learn. Put the table back as it was, "
            "or start a new run: from nothing, or from this checkpoint with FROM (--start_from)."
        )
