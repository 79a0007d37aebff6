"""Lightning's progress bar, drawn less often."""

import time
from contextlib import suppress
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import TQDMProgressBar

_SECONDS_A_DRAWING = 0.5


class QuickProgressBar(TQDMProgressBar):
    _drawn_at = 0.0

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        """Drawing takes a share of so short a step, and reading the loss has the host wait for a GPU."""
        if self.train_progress_bar.total is None:  # a run that goes on in mid-epoch has no start of that epoch
            self.on_train_epoch_start(trainer)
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
