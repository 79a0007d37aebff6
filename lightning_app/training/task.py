"""What the two LightningModules share: the training step, the optimiser, logging scores, and checkpoints."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from lightning import Callback, LightningModule
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer
from torchmetrics import Metric

from data_modules.loading.module import run_seed
from lightning_app.training.divergence import StopOnDivergence
from lightning_app.training.format_1 import migrate_position
from lightning_app.training.length import length_of
from lightning_app.training.measured import Measured, score_entries
from lightning_app.training.optimization import Optimization, SecondStage
from lightning_app.training.predictions import Prediction
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.checkpoints.exported import MANIFEST_KEY
from vqa_enrich.errors import UserError
from vqa_enrich.metrics.intervals import headline, values_of
from vqa_enrich.preprocessing.base import Preprocessor
from vqa_enrich.preprocessing.batches import Batch, ScoredData

_OPTIMIZER_KEY = "optimization"


class TaskModule(LightningModule, ABC):
    """A network, its loss, its metrics and its optimiser.

    Its settings also make a `preprocessor`, which a DataModule fits and runs. The network's shape depends on the
    vocabularies, so it is built in `setup`, unless `restore` has taken it from a checkpoint.
    """

    score_names: ClassVar[tuple[str, ...]]

    def __init__(self, preprocessor: Preprocessor[Any, Any], optimization: Optimization) -> None:
        super().__init__()
        self.preprocessor, self.optimization = preprocessor, optimization
        self.network: Any = None
        self.measured = Measured("", {})  # by the latest validation or test
        self.was_trained = False  # whether this run began with trained weights
        self.is_fold = False
        self._keeps_rows = False
        self._is_starting = False  # whether `network` has yet to grow by the new data's words
        self._scored: ScoredData | None = None
        self._validated_at = -1  # the step that `measured` is of, if it is a validation's

    @abstractmethod
    def loss(self, batch: Any) -> Tensor: ...

    @abstractmethod
    def update_scores(self, batch: Any) -> None:
        """Adds the batch to the metrics."""

    @abstractmethod
    def collect_scores(self) -> tuple[dict[str, float], Sequence[Prediction]]:
        """The scores and predictions of all batches since the last call."""

    @abstractmethod
    def results(self, batch: Any) -> list[dict[str, Any]]:
        """Rows in the official results format, each with its id first."""

    @property
    def second_stage(self) -> SecondStage | None:
        return None

    @property
    def step(self) -> int:
        """The place in the schedule. It is `global_step`, unless the run has changed its batch size on the way."""
        return self.global_step + self._step_offset

    def restore(self, checkpoint: Checkpoint) -> None:
        self.preprocessor.restore(checkpoint)
        self.network = checkpoint.network(self.preprocessor.settings)

    def start_from(self, checkpoint: Checkpoint) -> None:
        """The next fit begins with its weights, and learns new words and answers on a schedule of its own."""
        self.preprocessor.restore(checkpoint, learns_words=True)
        self.network = checkpoint.network(self.preprocessor.settings)
        self._is_starting = self.was_trained = True

    def be_fold_of(self, model: Self, is_last: bool) -> None:
        """The folds add their rows to the model's own metrics, and the last one scores them all."""
        self.is_fold, self._keeps_rows = True, not is_last
        for name, part in model.named_children():
            if isinstance(part, Metric):
                setattr(self, name, part)

    def setup(self, stage: str) -> None:
        if stage == "fit" and self.preprocessor.trained_on is None:
            raise UserError(
                "Fit on one of our DataModules, or call the model's `preprocessor.fit` on your split first."
            )
        if stage == "fit" and (self.network is None or self._is_starting):
            self.network, self._is_starting = self.preprocessor.build_network(self.network), False
        elif self.network is None:
            raise UserError("There is no trained model to score. Fit one, or use `load_from_checkpoint`.")

    def configure_callbacks(self) -> Callback:
        return StopOnDivergence()

    def configure_optimizers(self) -> Optimizer:
        return self.optimization.optimizer_for(self, self.was_trained)

    def on_fit_start(self) -> None:
        if isinstance(model := self.trainer.model, DistributedDataParallel):
            # Our own buffers are megabytes of constants, which DDP would send out again at every step.
            model.broadcast_buffers = any(getattr(part, "track_running_stats", False) for part in self.modules())

    def on_train_start(self) -> None:
        self.length = length_of(self.trainer)
        self._step_offset = self.length.done - self.global_step
        self._set_rates()

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        self._seed_step(batch_idx)
        return batch.weight * self.loss(batch)

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        self._set_rates()

    def validation_step(self, batch: Batch) -> None:
        if batch.data is None:
            raise UserError("These batches are for training, and mustn't be scored. Give the loader another split.")
        self._scored = batch.data
        with self._full_precision():
            self.update_scores(batch)

    def test_step(self, batch: Batch) -> None:
        self.validation_step(batch)

    def predict_step(self, batch: Batch) -> list[dict[str, Any]]:
        with self._full_precision():
            return self.results(batch)

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val", self.trainer.limit_val_batches)

    def on_test_epoch_end(self) -> None:
        self._log_scores("test", self.trainer.limit_test_batches)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        current = {"val": self.measured} if self._validated_at == self.global_step else {}
        checkpoint[MANIFEST_KEY] = self.preprocessor.manifest().plain() | score_entries(current)
        checkpoint[_OPTIMIZER_KEY] = self.optimization.optimizer

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored = Checkpoint.from_entries(checkpoint, "The checkpoint", self.preprocessor.task)
        checkpoint.update(stored.entries())  # in today's format, since Lightning loads the weights from it
        if self.network is None:  # `load_from_checkpoint`
            self.preprocessor.settings = stored.settings()
            self.restore(stored)
            return
        if stored.manifest.vocabularies != self.network.vocabularies:
            raise UserError("The checkpoint was trained on other words. Open it with `load_from_checkpoint` first.")
        checkpoint.update(replace(stored, weights=stored.weights_for(self.network)).entries())
        assert self.preprocessor.trained_on
        self.preprocessor.trained_on = stored.manifest.trained_on.merged_with(self.preprocessor.trained_on)
        if self.trainer.state.fn == "fit":
            self._prepare_to_go_on(checkpoint)

    def _prepare_to_go_on(self, checkpoint: dict[str, Any]) -> None:
        if "optimizer_states" not in checkpoint:
            raise UserError("The checkpoint has weights alone, and no training to go on with. Use --start_from.")
        if checkpoint.get(_OPTIMIZER_KEY) != self.optimization.optimizer:
            raise UserError(
                f"The checkpoint was trained by {checkpoint.get(_OPTIMIZER_KEY)}, and can't go on by "
                f"{self.optimization.optimizer}. Add --config with the config.yaml of its run."
            )
        self.optimization.renumber_state(checkpoint["optimizer_states"][0], list(checkpoint["state_dict"]), self)
        migrate_position(checkpoint, self.trainer)

    def _set_rates(self) -> None:
        factor = self.optimization.rate_factor(self.step, self.length, self.second_stage)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = group["initial_lr"] * factor

    def _seed_step(self, batch: int) -> None:
        """Dropout then differs between ranks, and a resumed run draws what an unbroken one would."""
        seed = np.random.SeedSequence([run_seed(), self.current_epoch, batch, self.global_rank]).generate_state(1)[0]
        torch.default_generator.manual_seed(int(seed))  # `torch.manual_seed` takes a millisecond
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(int(seed))

    def _full_precision(self) -> torch.autocast:
        """As in `caption` and `ask`, so that a score describes what users get."""
        return torch.autocast(self.device.type, enabled=False)

    def _log_scores(self, split: str, limit: float) -> None:
        if self._keeps_rows or self._scored is None:
            return
        scores, predictions = self.collect_scores()
        if self.trainer.sanity_checking:
            return
        described, fingerprint, _ = self._scored
        if not (isinstance(limit, float) and limit == 1):  # to Lightning, 1 is one batch and 1.0 is all
            described = f"a part of {described}"
            fingerprint += f" {scores[f'count/{self.score_names[0]}']:.0f}"
        self.measured = Measured(
            described, {name: float(value) for name, value in scores.items()}, fingerprint, predictions
        )
        self._validated_at = self.global_step if split == "val" else -1
        for score, value in values_of(headline(scores)).items():
            self.log(f"{split}/{score}", value, prog_bar=score == self.score_names[0], sync_dist=True)
