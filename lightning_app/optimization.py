"""AdamW with a warm-up and a cosine decay, over however many steps the run has."""

import math
from dataclasses import dataclass

from lightning import LightningModule, Trainer
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from vqa_enrich.errors import UserError, require_fraction, require_positive


@dataclass(frozen=True)
class Optimization:
    """How the weights are updated.

    Args:
        learning_rate: The rate at the end of the warm-up.
        weight_decay: Applies to matrices, not to biases and norms.
        warmup: The share of the steps in which the rate rises from zero.
    """

    learning_rate: float = 1e-3
    weight_decay: float = 0.1
    warmup: float = 0.05

    def __post_init__(self) -> None:
        require_positive("optimization", learning_rate=self.learning_rate)
        require_fraction("optimization", warmup=self.warmup)
        if self.weight_decay < 0:
            raise UserError(f"optimization.weight_decay must be at least 0, but is {self.weight_decay}.")

    def configure(self, module: LightningModule) -> OptimizerLRSchedulerConfig:
        require_last_step(module.trainer)
        steps = module.trainer.estimated_stepping_batches
        groups = [
            {"params": [p for p in module.parameters() if p.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [p for p in module.parameters() if p.ndim <= 1], "weight_decay": 0.0},
        ]
        # Lightning refuses to clip the gradients of a fused optimiser.
        optimizer = AdamW(groups, self.learning_rate, fused=not module.trainer.gradient_clip_val)

        def factor(step: int) -> float:
            rising = min(1, (step + 1) / max(1, self.warmup * steps))
            return rising * (1 + math.cos(math.pi * step / max(1, steps))) / 2

        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": LambdaLR(optimizer, factor), "interval": "step"}}


def require_last_step(trainer: Trainer) -> None:
    if trainer.max_epochs == -1 and trainer.max_steps == -1:
        raise UserError("The learning rate's schedule needs an end. Set trainer.max_epochs or trainer.max_steps.")
