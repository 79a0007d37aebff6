"""Optimisers and learning rate schedules."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from lightning import LightningModule, Trainer
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch.optim import Adadelta, Adam, Optimizer, RMSprop
from torch.optim.lr_scheduler import LambdaLR

from lightning_app.length import steps_an_epoch, total_steps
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
        start_rate: The same for all weights and stages, with --start_from. At the full rate, a model forgets more
            than a small table can teach it.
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
    start_rate: float = 0.2

    def __post_init__(self) -> None:
        require_positive("optimization", learning_rate=self.learning_rate, encoder_rate=self.encoder_rate)
        require_positive("optimization", step_epochs=self.step_epochs, step_factor=self.step_factor)
        require_positive("optimization", grounding_rate=self.grounding_rate, start_rate=self.start_rate)
        require_fraction("optimization", warmup=self.warmup)
        if self.weight_decay < 0:
            raise UserError(f"optimization.weight_decay must be at least 0, but is {self.weight_decay}.")

    def configure(
        self, module: LightningModule, was_trained: bool, second: SecondStage | None = None
    ) -> OptimizerLRSchedulerConfig:
        """If the network `was_trained` before this run, both stages take `start_rate` of their rates."""
        trainer = module.trainer
        steps = total_steps(trainer)

        def factor(step: int) -> float:
            if second and step >= second.first_step:
                fall = _warm_cosine(step - second.first_step, steps - second.first_step, self.warmup)
                return fall * second.learning_rate / self.learning_rate
            if self.schedule == "cosine":
                return _warm_cosine(step, second.first_step if second else steps, self.warmup)
            if self.schedule == "constant":
                return 1
            epoch = step // steps_an_epoch(trainer)
            return self.step_factor ** (epoch // self.step_epochs)

        optimizer = self._optimizer(module, self.learning_rate * (self.start_rate if was_trained else 1))
        optimizer.register_load_state_dict_pre_hook(_with_own_settings)
        schedule = _Schedule(optimizer, factor, trainer)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _optimizer(self, module: LightningModule, rate: float) -> Optimizer:
        decay = self.weight_decay if self.optimizer == "adamw" else 2 * self.weight_decay  # the gradient of a square
        shares = {"network.encoder.": self.encoder_rate, "network.decoder.grounding.project": self.grounding_rate}
        weights: dict[tuple[str, bool], list[Any]] = {}
        for name, weight in module.named_parameters():
            part = next(filter(name.startswith, shares), "")
            weights.setdefault((part, weight.ndim > 1), []).append(weight)
        groups = [
            {"params": group, "lr": shares.get(part, 1) * rate, "weight_decay": decay * is_matrix}
            for (part, is_matrix), group in weights.items()
        ]
        if self.optimizer == "adadelta":
            return Adadelta(groups, rho=0.95)
        if self.optimizer == "rmsprop":
            return RMSprop(groups, alpha=0.99)
        # Lightning refuses to clip the gradients of a fused optimiser.
        fused = not module.trainer.gradient_clip_val
        return Adam(groups, fused=fused, decoupled_weight_decay=self.optimizer == "adamw")


class _Schedule(LambdaLR):
    """Follows from the settings and the step, so a resumed run takes nothing of it from its checkpoint."""

    def __init__(self, optimizer: Optimizer, factor: Callable[[int], float], trainer: Trainer) -> None:
        super().__init__(optimizer, factor)
        self._trainer = trainer

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.last_epoch = step = self._trainer.global_step
        for group, factor in zip(self.optimizer.param_groups, self.lr_lambdas, strict=True):
            group["lr"] = group["initial_lr"] * factor(step)


def _with_own_settings(optimizer: Optimizer, stored: dict[str, Any]) -> dict[str, Any]:
    """Only the moments come from a checkpoint, so that a rate or decay on the command line wins."""
    return stored | {"param_groups": optimizer.state_dict()["param_groups"]}


def _warm_cosine(step: int, steps: float, warmup: float) -> float:
    rising = min(1, (step + 1) / max(1, warmup * steps))
    return rising * (1 + math.cos(math.pi * step / max(1, steps))) / 2
