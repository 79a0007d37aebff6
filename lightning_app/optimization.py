"""Optimisers and learning rate schedules."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from lightning import LightningModule, Trainer
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch.optim import Adadelta, Adam, Optimizer, RMSprop
from torch.optim.lr_scheduler import LambdaLR

from vqa_enrich.errors import UserError, require_fraction, require_positive


class SecondStage(NamedTuple):
    first_step: int
    learning_rate: float


@dataclass(frozen=True)
class Optimization:
    """How the weights are updated.

    Args:
        optimizer: Adadelta has rho 0.95, and RMSprop has alpha 0.99.
        learning_rate: The highest rate.
        weight_decay: Applies to matrices, not to biases and norms. `adamw` shrinks them by this share of the rate.
            The others act as if the loss had this many times the sum of their squares.
        schedule: `cosine` warms up and falls to zero at the last step. `step` falls by `step_factor` at intervals.
        warmup: The share of a cosine schedule's steps in which the rate rises from zero.
        step_epochs: The epochs between the falls of a step schedule.
        step_factor: What each fall multiplies the rate by.
        encoder_rate: A fine-tuned encoder's rate, as a share of the others'.
        grounding_rate: The same for the layers that add to a grounded decoder's word vectors. Their inputs are wide
            and alike, so at the full rate they can drown the words where photos or captions vary little.
    """

    optimizer: Literal["adamw", "adam", "adadelta", "rmsprop"] = "adamw"
    learning_rate: float = 1e-3
    weight_decay: float = 0.1
    schedule: Literal["cosine", "step", "constant"] = "cosine"
    warmup: float = 0.05
    step_epochs: int = 5
    step_factor: float = 0.9
    encoder_rate: float = 0.1
    grounding_rate: float = 0.05

    def __post_init__(self) -> None:
        require_positive("optimization", learning_rate=self.learning_rate, encoder_rate=self.encoder_rate)
        require_positive("optimization", step_epochs=self.step_epochs, step_factor=self.step_factor)
        require_positive("optimization", grounding_rate=self.grounding_rate)
        require_fraction("optimization", warmup=self.warmup)
        if self.weight_decay < 0:
            raise UserError(f"optimization.weight_decay must be at least 0, but is {self.weight_decay}.")

    @property
    def kind(self) -> str:
        """What a checkpoint's optimiser state depends on."""
        return f"{self.optimizer} with a {self.schedule} schedule"

    def configure(self, module: LightningModule, second: SecondStage | None = None) -> OptimizerLRSchedulerConfig:
        trainer = module.trainer
        require_last_step(trainer)
        steps = trainer.estimated_stepping_batches

        def factor(step: int) -> float:
            if second and step >= second.first_step:
                fall = _warm_cosine(step - second.first_step, steps - second.first_step, self.warmup)
                return fall * second.learning_rate / self.learning_rate
            if self.schedule == "cosine":
                return _warm_cosine(step, second.first_step if second else steps, self.warmup)
            if self.schedule == "constant" or step == 0:  # Lightning may not have counted an epoch's batches yet
                return 1
            epoch = step // math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
            return self.step_factor ** (epoch // self.step_epochs)

        optimizer = self._optimizer(module)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": LambdaLR(optimizer, factor), "interval": "step"}}

    def _optimizer(self, module: LightningModule) -> Optimizer:
        decay = self.weight_decay if self.optimizer == "adamw" else 2 * self.weight_decay  # the gradient of a square
        shares = {"network.encoder.": self.encoder_rate, "network.decoder.grounding.project": self.grounding_rate}
        weights: dict[tuple[float, float], list[Any]] = {}
        for name, weight in module.named_parameters():
            share = next((share for start, share in shares.items() if name.startswith(start)), 1)
            weights.setdefault((share * self.learning_rate, decay if weight.ndim > 1 else 0), []).append(weight)
        groups = [{"params": group, "lr": rate, "weight_decay": decay} for (rate, decay), group in weights.items()]
        if self.optimizer == "adadelta":
            return Adadelta(groups, rho=0.95)
        if self.optimizer == "rmsprop":
            return RMSprop(groups, alpha=0.99)
        # Lightning refuses to clip the gradients of a fused optimiser.
        fused = not module.trainer.gradient_clip_val
        return Adam(groups, fused=fused, decoupled_weight_decay=self.optimizer == "adamw")


def _warm_cosine(step: int, steps: float, warmup: float) -> float:
    rising = min(1, (step + 1) / max(1, warmup * steps))
    return rising * (1 + math.cos(math.pi * step / max(1, steps))) / 2


def require_last_step(trainer: Trainer) -> None:
    if trainer.max_epochs == -1 and trainer.max_steps == -1:
        raise UserError("The learning rate's schedule needs an end. Set trainer.max_epochs or trainer.max_steps.")
