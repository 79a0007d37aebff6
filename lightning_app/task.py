"""What the two LightningModules share: their life cycle, checkpoints, and the check for leaks.

A network's shape depends on the data (vocabularies, feature channels), so it is built in `setup`, unless
`restore` has taken it from a checkpoint before.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self

import numpy as np
import torch
from lightning import Callback, LightningModule
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel
from torchmetrics import Metric

from data_modules.base import PhotoDataModule, run_seed
from data_modules.batches import ByImage
from data_modules.features import Encoding, Features, cached_features, require_room
from data_modules.frozen_text import cached_text_vectors
from data_modules.overlaps import describe_leak
from data_modules.records import Item, Split, SplitName, making_many_records
from data_modules.steps import Share
from lightning_app.divergence import StopOnDivergence
from lightning_app.measured import Measured, score_entries
from lightning_app.optimization import Optimization
from lightning_app.overrides import Settings, settings_for_checkpoint
from lightning_app.position import note_step_size, set_position
from lightning_app.ranks import waiting_for_all_ranks
from vqa_enrich.checkpoint import Checkpoint, Task, manifest_entry
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.exported import MANIFEST_KEY
from vqa_enrich.metrics.intervals import headline, values_of
from vqa_enrich.provenance import TrainingImages
from vqa_enrich.tokens import Tokenizer
from vqa_enrich.vision.encoder import FrozenEncoder
from vqa_enrich.vision.text_space import prompt

log = logging.getLogger(__name__)

_OPTIMIZER_KEY = "optimization"


class Sample(NamedTuple):
    photo: Path
    columns: dict[str, Any]
    merit: float  # from 0 for a wrong prediction to 1


class TaskModule(LightningModule, ABC, Generic[Settings, Item]):
    task: ClassVar[Task]
    score_names: ClassVar[tuple[str, ...]]
    merit_name: ClassVar[str]  # of a sample
    network: Any

    def __init__(self, network: Settings, optimization: Optimization) -> None:
        super().__init__()
        self.settings: Settings = network
        self.optimization = optimization
        self.trained_on: TrainingImages | None = None  # set together with `network`
        self.measured = Measured("", {})  # by the latest validation or test
        self.was_trained = False  # whether this run began with trained weights
        self.is_resumed = False  # whether it goes on from its own last checkpoint
        self.reads_captions = True  # or else they would leak, and a model that has a captioner reads none
        self._is_fold, self._keeps_rows = False, False
        self._starting = False  # whether `network` has yet to grow by the new data's words
        self._validated_at = -1  # the step that `measured` is of, if it is a validation's

    @abstractmethod
    def build_network(self, train: Split[Item], start: Any) -> Any:
        """From nothing, or from the trained network `start`, to which the split's new words are added."""

    @abstractmethod
    def describe_taken(self, train: Split[Item]) -> str:
        """What the network learns of the split, and what it leaves out."""

    @abstractmethod
    def unknown_outputs(self, train: Split[Item]) -> list[str]:
        """The words or answers that a new network would have for the split, and that this one lacks."""

    @abstractmethod
    def parts_that_need_a_text_tower(self) -> list[str]: ...

    @abstractmethod
    def encodings(self, split: Split[Item]) -> Iterable[Encoding]:
        """The image features that the split will need in the cache."""

    @abstractmethod
    def to_dataset(self, split: Split[Item]) -> ByImage:
        """Fills the cache with what it lacks."""

    @abstractmethod
    def loss(self, batch: Any) -> Tensor: ...

    @abstractmethod
    def update_scores(self, batch: Any, split: Split[Item]) -> None: ...

    @abstractmethod
    def collect_scores(self, of_folds: bool) -> Mapping[str, Tensor | float]:
        """The scores of all batches since the last call."""

    @abstractmethod
    def results(self, batch: Any, split: Split[Item]) -> list[dict[str, Any]]:
        """Rows in the data set's official results format, each with its id first."""

    @abstractmethod
    def samples(self, batch: Any, split: Split[Item]) -> list[Sample]:
        """Predictions for people to look at."""

    @property
    def data(self) -> PhotoDataModule[Item]:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    @property
    def tokenizer(self) -> Tokenizer:
        """That of the network, which is the newest for one that is yet to be built."""
        return self.network.tokenizer if self.trained_on and not self._starting else "unicode"

    def require_suitable(self, data: PhotoDataModule[Any], monitors: Iterable[str | None]) -> None:
        data.use_for(self.task)
        self.settings.pinned()  # refuses an unknown encoder or index
        logged: list[str] = [f"val/{name}" for name in self.score_names]
        if unknown := set(monitors) - {*logged, None}:
            raise UserError(f"There is no score {unknown.pop()} to monitor. Choose from: {', '.join(logged)}.")

    def restore(self, checkpoint: Checkpoint) -> None:
        self.settings = settings_for_checkpoint(self.settings, checkpoint)
        self.network = checkpoint.network(self.settings)
        self.trained_on = checkpoint.manifest.trained_on

    def start_from(self, checkpoint: Checkpoint) -> None:
        """The next fit begins with its weights, and learns new words and answers on a schedule of its own."""
        self.restore(checkpoint)
        self._starting = self.was_trained = True

    def follow(self, other: Self, with_captions: bool) -> None:
        """Takes what the other module has learnt of its run since it was made."""
        self.settings, self.reads_captions = other.settings, with_captions

    def be_fold_of(self, model: Self, is_last: bool) -> None:
        """The folds add their rows to the model's own metrics, and the last one scores them all."""
        self._is_fold, self._keeps_rows = True, not is_last
        for name, part in model.named_children():
            if isinstance(part, Metric):
                setattr(self, name, part)

    def take_calibration(self, fold: Self) -> None:
        """From the last fold, if the network has any."""

    def seen_images(self) -> list[TrainingImages]:
        """Those that the network and its captioner have been trained on."""
        held = self.held_captioner()
        return [images for images in (self.trained_on, held and held.manifest.trained_on) if images]

    def prepare_data(self) -> None:
        """Every check comes before the long work of filling the cache."""
        stage = self.data.stage
        if stage != "fit" and self.trained_on is None:
            raise UserError(f"`{stage}` needs a trained model. Pass --ckpt_path, or use `load_from_checkpoint`.")
        splits = [self.data.split(name) for name in self.data.splits_for(stage)]
        for split in splits:
            if split.name != "train" and stage != "predict":
                self.refuse_leaks(split)
        if stage == "fit" and self.trained_on and not self._starting and self.data.dataset == "own":
            self._refuse_changed_table(splits[0], self.trained_on)
        require_room(encoding for split in splits for encoding in self.encodings(split))

    def _refuse_changed_table(self, train: Split[Item], trained_on: TrainingImages) -> None:
        seen = train.groups_among(trained_on)
        if new := sum(group not in seen for group in train.groups):
            change = f"{new:,} training photos that are new to the checkpoint"
        elif unknown := self.unknown_outputs(train):
            change = f"words or answers that the checkpoint lacks ({some_of(unknown)})"
        elif self.is_resumed and trained_on.table not in ("", self.data.fingerprint):
            change = "other rows than the run began with"
        else:
            return
        raise UserError(
            f"{self.data.title} has {change}, which a run that goes on can't learn. Put the table back as it was, "
            "or start a new run: from nothing, or from this checkpoint with FROM (--start_from)."
        )

    def refuse_leaks(self, split: Split[Item]) -> None:
        if self.trained_on and (seen := describe_leak(split, self.trained_on)):
            raise UserError(
                f"The model was trained on {seen}, so a score on them would mislead. Its data was "
                f"{self.trained_on.description}. Give the HOLDOUT (--data.holdout) of its training, or other images."
            )

    @cached_property
    def encoder(self) -> FrozenEncoder:
        return FrozenEncoder(self.settings.encoder, self.trainer.strategy.root_device)

    def features(self, split: Split[Item]) -> Features:
        return cached_features(self.encoder, split.paths, split.digests)

    def word_vectors(self, words: Sequence[str]) -> Tensor | None:
        """[words, channels], if the encoder has a text tower."""
        tower = self.encoder.text_tower()
        return cached_text_vectors(tower, list(map(prompt, words)), "Encoding words") if tower else None

    def setup(self, stage: str) -> None:
        """Every rank runs this, and so they fill the cache together."""
        with waiting_for_all_ranks(self.trainer), making_many_records():
            if stage == "fit":
                self._prepare_training(self.data.split("train"))
            datasets = {name: self.to_dataset(self.data.split(name)) for name in self.data.splits_for(stage)}
        self.data.datasets = datasets
        self.__dict__.pop("encoder", None)  # frees its weights

    def _prepare_training(self, train: Split[Item]) -> None:
        images = TrainingImages.of(self.data.describe_training(), train.identities, self.data.fingerprint)
        if self.trained_on is None or self._starting:
            self.settings = self.settings.pinned()
            self.network = self.build_network(train, self.network if self._starting else None)
            self._starting = False
        self.trained_on = self.trained_on.merged_with(images) if self.trained_on else images
        if self._is_fold:
            return
        log.info("Training on %s", self.describe_taken(train))
        if (parts := self.parts_that_need_a_text_tower()) and not self.encoder.text_tower():
            log.warning(
                "%s has no text tower that we can use, so these know nothing of a word until training teaches it: %s. "
                "A SigLIP encoder has one.",
                self.settings.encoder.name,
                ", ".join(parts),
            )

    def configure_callbacks(self) -> Callback:
        return StopOnDivergence()

    def on_fit_start(self) -> None:
        if isinstance(model := self.trainer.model, DistributedDataParallel):
            # Our own buffers are megabytes of constants, which DDP would send out again at every step.
            model.broadcast_buffers = any(isinstance(part, _BatchNorm) for part in self.modules())

    def training_step(self, share: Share[Any], batch_idx: int) -> Tensor:
        self._seed_step(batch_idx)
        return share.weight * self.loss(share.batch)

    def _seed_step(self, batch: int) -> None:
        """Dropout then differs between ranks, and a resumed run draws what an unbroken one would."""
        seed = int(
            np.random.SeedSequence([run_seed(), self.current_epoch, batch, self.global_rank]).generate_state(1)[0]
        )
        torch.default_generator.manual_seed(seed)  # `torch.manual_seed` takes a millisecond
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        return self.optimization.configure(self, self.was_trained)

    def validation_step(self, batch: Any) -> None:
        with self._full_precision():
            self.update_scores(batch, self.data.split("val"))

    def test_step(self, batch: Any) -> None:
        with self._full_precision():
            self.update_scores(batch, self.data.split("test"))

    def predict_step(self, batch: Any) -> list[dict[str, Any]]:
        with self._full_precision():
            return self.results(batch, self.data.split(self.data.predict_split))

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def held_captioner(self) -> Checkpoint | None:
        return None

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        assert self.trained_on
        current = {"val": self.measured} if self._validated_at == self.global_step else {}
        checkpoint[MANIFEST_KEY] = manifest_entry(self.network, self.trained_on, self.held_captioner())
        checkpoint[MANIFEST_KEY] |= score_entries(current)
        checkpoint[_OPTIMIZER_KEY] = self.optimization.optimizer
        note_step_size(checkpoint, self.trainer)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored = Checkpoint.from_entries(checkpoint, "The checkpoint", self.task)
        checkpoint.update(stored.entries())  # in today's format, since Lightning loads the weights from it
        if self.trained_on is None:  # `load_from_checkpoint`
            self.settings = stored.settings()
            self.restore(stored)
        elif stored.manifest.vocabularies != self.network.vocabularies:
            raise UserError("The checkpoint was trained on other words. Open it with `load_from_checkpoint` first.")
        elif self.data.stage == "fit" and "optimizer_states" not in checkpoint:
            raise UserError("The checkpoint has weights alone, and no training to go on with. Use --start_from.")
        elif self.data.stage == "fit" and checkpoint.get(_OPTIMIZER_KEY) != self.optimization.optimizer:
            raise UserError(
                f"The checkpoint was trained by {checkpoint.get(_OPTIMIZER_KEY)}, and can't go on by "
                f"{self.optimization.optimizer}. Add --config with the config.yaml of its run."
            )
        else:
            self.trained_on = stored.manifest.trained_on.merged_with(self.trained_on)
            if self.data.stage == "fit":
                set_position(checkpoint, self.trainer)

    def _full_precision(self) -> torch.autocast:
        """As in `caption` and `ask`, so that a score describes what users get."""
        return torch.autocast(self.device.type, enabled=False)

    def _log_scores(self, name: SplitName) -> None:
        if self._keeps_rows:
            return
        scores = {score: float(value) for score, value in self.collect_scores(self._is_fold).items()}
        split, limit = self.data.split(name), getattr(self.trainer, f"limit_{name}_batches")
        if isinstance(limit, float) and limit == 1:  # to Lightning, 1 is one batch and 1.0 is all
            self.measured = Measured(self.data.describe(split), scores, split.fingerprint)
        else:
            part = f"{split.fingerprint} {scores[f'count/{self.score_names[0]}']:.0f}"
            self.measured = Measured(f"a part of {self.data.describe(split)}", scores, part)
        self._validated_at = self.global_step if name == "val" else -1
        for score, value in values_of(headline(scores)).items():
            self.log(f"{name}/{score}", value, prog_bar=score in ("cider", "accuracy"), sync_dist=True)
