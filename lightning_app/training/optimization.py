"""Optimisers and learning rate schedules."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal, NamedTuple

from lightning import LightningModule
from torch import Tensor
from torch.optim import Adadelta, Adam, Optimizer, RMSprop

from lightning_app.training.length import Length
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

    def optimizer_for(self, module: LightningModule, was_trained: bool) -> Optimizer:
        """If the network `was_trained` before this run, both stages take `start_rate` of their rates."""
        rate = self.learning_rate * (self.start_rate if was_trained else 1)
        decay = self.weight_decay if self.optimizer == "adamw" else 2 * self.weight_decay  # the gradient of a square
        weights = dict(module.named_parameters())
        groups = [
            {"params": [weights[name] for name in names], "weight_decay": decay * is_matrix}
            | dict.fromkeys(("lr", "initial_lr"), self._rate_shares.get(part, 1) * rate)
            for (part, is_matrix), names in self._groups(weights, weights).items()
        ]
        if self.optimizer in ("adam", "adamw"):
            fused = not module.trainer.gradient_clip_val  # Lightning refuses to clip a fused optimiser's gradients
            optimizer: Optimizer = Adam(groups, fused=fused, decoupled_weight_decay=self.optimizer == "adamw")
        else:
            optimizer = Adadelta(groups, rho=0.95) if self.optimizer == "adadelta" else RMSprop(groups, alpha=0.99)
        optimizer.register_load_state_dict_pre_hook(_with_own_settings)
        return optimizer

    def rate_factor(self, step: int, length: Length, second: SecondStage | None) -> float:
        """A function of the step, and no scheduler with a state, so a resumed run can change its rate or length."""
        if second and step >= second.first_step:
            fall = _warm_cosine(step - second.first_step, length.total - second.first_step, self.warmup)
            return fall * second.learning_rate / self.learning_rate
        if self.schedule == "cosine":
            return _warm_cosine(step, second.first_step if second else length.total, self.warmup)
        return 1 if self.schedule == "constant" else self.step_factor ** (step // length.an_epoch // self.step_epochs)

    def renumber_state(self, stored: dict[str, Any], names: Iterable[str], module: LightningModule) -> None:
        """An optimiser knows weights by their order. `names` has that of the checkpoint, which may be another."""
        weights = dict(module.named_parameters())
        theirs, ours = (list(chain(*self._groups(order, weights).values())) for order in (names, weights))
        stored["state"] = {ours.index(theirs[number]): moments for number, moments in stored["state"].items()}

    @property
    def _rate_shares(self) -> dict[str, float]:
        return {"network.encoder.": self.encoder_rate, "network.decoder.grounding.project": self.grounding_rate}

    def _groups(self, names: Iterable[str], weights: Mapping[str, Tensor]) -> dict[tuple[str, bool], list[str]]:
        """By the part of the network that has a rate of its own, and by whether they are matrices."""
        groups: dict[tuple[str, bool], list[str]] = {}
        for name in filter(weights.__contains__, names):
            part = next(filter(name.startswith, self._rate_shares), "")
            groups.setdefault((part, weights[name].ndim > 1), []).append(name)
        return groups


def _with_own_settings(optimizer: Optimizer, stored: dict[str, Any]) -> dict[str, Any]:
    """Only the moments come from a checkpoint, so that a rate or decay on the command line wins."""
    return stored | {"param_groups": optimizer.state_dict()["param_groups"]}


def _warm_cosine(step: int, steps: float, warmup: float) -> float:
    rising = min(1, (step + 1) / max(1, warmup * steps))
    return rising * (1 + math.cos(math.pi * step / max(1, steps))) / 2
