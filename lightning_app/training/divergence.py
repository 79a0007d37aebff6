"""Stops a fit whose loss or weights are no longer finite, before any checkpoint has them."""

from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from vqa_enrich.errors import UserError

_BATCHES_A_CHECK = 50  # where a check has the host wait for a GPU, or for the other ranks


class StopOnDivergence(Callback):
    def __init__(self) -> None:
        self._is_finite: Tensor | bool = True

    def on_before_backward(self, trainer: Trainer, pl_module: LightningModule, loss: Tensor) -> None:
        self._is_finite = loss.isfinite() & self._is_finite

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if (pl_module.device.type == "cpu" and trainer.world_size == 1) or (batch_idx + 1) % _BATCHES_A_CHECK == 0:
            self._require(bool(self._is_finite), trainer)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._check_all(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._check_all(trainer, pl_module)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        self._check_all(trainer, pl_module)

    def _check_all(self, trainer: Trainer, module: LightningModule) -> None:
        # A finite loss can have an infinite gradient. One NaN or infinity makes the sum one too.
        weights = torch.stack([weight.detach().sum() for weight in module.parameters()])
        self._require(bool(self._is_finite) and bool(weights.isfinite().all()), trainer)

    def _require(self, is_finite: bool, trainer: Trainer) -> None:
        if not trainer.strategy.reduce_boolean_decision(is_finite):
            raise UserError(
                f"Training diverged: by step {trainer.global_step:,}, the loss or the weights were not finite. No "
                "checkpoint has those weights, and no link has moved. Lower --model.optimization.learning_rate, or "
                "set --trainer.gradient_clip_val=1."
            )
