"""The parts of a trainer that depend on the run's folder or on the machine."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar, TQDMProgressBar
from lightning.pytorch.loggers import Logger
from torch import Tensor

from data_modules.base import PhotoDataModule
from lightning_app.ranks import launched_shape
from vqa_enrich.errors import UserError
from vqa_enrich.hardware import best_device, has_bfloat16

_SECONDS_A_DRAWING = 0.5


def trainer_options(
    given: Any, folder: Path, loggers: Sequence[Logger], callbacks: Sequence[Callback]
) -> dict[str, Any]:
    """Our loggers and callbacks join the user's. A precision that the user has set stays."""
    callbacks = [*_as_list(given.callbacks), *callbacks]
    if given.enable_progress_bar is not False and not any(isinstance(c, ProgressBar) for c in callbacks):
        callbacks.append(_ProgressBar())
    loggers = loggers[1:] if given.logger is False else [*loggers, *_as_list(given.logger)]
    options: dict[str, Any] = {"default_root_dir": folder, "logger": loggers or False, "callbacks": callbacks}
    if given.precision is None and has_bfloat16(torch.device("cpu") if given.accelerator == "cpu" else best_device()):
        options["precision"] = "bf16-mixed"
    return options | launched_shape()


class BestCheckpoint(ModelCheckpoint):
    """A tie goes to the later epoch, and with `keeps_last` all do."""

    keeps_last = False

    def check_monitor_top_k(self, trainer: Trainer, current: Tensor | None = None) -> bool:
        is_better = super().check_monitor_top_k(trainer, current)
        ties = current is not None and (self.keeps_last or bool(current == self.kth_value))
        return is_better or trainer.strategy.reduce_boolean_decision(ties)

    def keep_in(self, folder: Path) -> None:
        self.save_last = None  # `LastCheckpoint` writes that file
        if self.dirpath is None:
            self.dirpath = str(folder.resolve() / "checkpoints")
            # A kill can leave a best.ckpt that last.ckpt doesn't know of. It is replaced, not joined by best-v1.ckpt.
            self._enable_version_counter &= self.save_top_k != 1

    def suit(self, data: PhotoDataModule[Any], has_start: bool) -> None:
        self.keeps_last = self.save_top_k == 1 and not data.chooses_an_epoch
        if not data.validates:  # no score can choose, so each epoch replaces the last
            self.monitor, self.filename = None, "final"
        elif has_start and self.filename == "best":  # the starting weights may yet be the best
            self.filename = "trained"
        if data.is_cross_validated and self.save_top_k == 1:  # the model is saved once it is calibrated
            self.save_top_k = 0


class RunStart(Callback):
    """Has the first process record the run, after the checks and before the cache is filled."""

    def __init__(self, record: Callable[[], None]) -> None:
        self._record, self._started = record, False

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if self._started:
            return
        self._started = True
        folder = trainer.strategy.broadcast(trainer.default_root_dir)
        if stage == "fit" and not trainer.strategy.reduce_boolean_decision(Path(folder).is_dir()):
            raise UserError(
                f"Not every node sees {folder}, from which all read checkpoints. "
                "Set trainer.default_root_dir to a folder that the nodes share."
            )
        if trainer.is_global_zero:
            self._record()


class _ProgressBar(TQDMProgressBar):
    def __init__(self) -> None:
        super().__init__()
        self._drawn_at = 0.0

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        """Drawing takes a share of so short a step, and reading the loss has the host wait for a GPU."""
        if batch_idx + 1 == self.train_progress_bar.total or time.monotonic() > self._drawn_at + _SECONDS_A_DRAWING:
            self._drawn_at = time.monotonic()
            super().on_train_batch_end(trainer, pl_module, outputs, batch, batch_idx)

    def get_metrics(self, trainer: Trainer, pl_module: LightningModule) -> dict[str, Any]:
        losses = {name: float(value) for name, value in trainer.callback_metrics.items() if name.startswith("train/")}
        return losses | super().get_metrics(trainer, pl_module)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        """Or the bar would be drawn again below the message."""
        with suppress(TypeError):  # training has not begun
            self.train_progress_bar.close()


def _as_list(given: Any) -> list[Any]:
    return [] if given in (None, True) else list(given) if isinstance(given, list) else [given]
