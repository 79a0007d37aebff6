"""How long a fit is, and how far it has come."""

import math
import sys
from dataclasses import dataclass
from typing import NamedTuple

from lightning import Trainer

from data_modules.loading.steps import TrainingLoader
from vqa_enrich.errors import UserError, require_positive


@dataclass(frozen=True)
class TrainingLength:
    """The epochs of a fit that has neither `trainer.max_epochs` nor `trainer.max_steps`.

    Args:
        epochs: For data that fills `usual_steps` an epoch, or more.
        usual_steps: Smaller data gets more epochs: twice as many for a quarter of these steps. With 1, none does.
    """

    epochs: int = 10
    usual_steps: int = 1

    def __post_init__(self) -> None:
        require_positive("length", epochs=self.epochs, usual_steps=self.usual_steps)

    def epochs_of(self, steps: int) -> int:
        """The epochs for data that has this many steps in one."""
        return round(self.epochs * max(1, self.usual_steps / steps) ** 0.5)


class Length(NamedTuple):
    """A fit's length and progress in optimiser steps, at the present batch size."""

    an_epoch: int
    total: int
    done: int


def length_of(trainer: Trainer) -> Length:
    """Needs the fit's loader. Lightning's own estimate would start that before a checkpoint has positioned it."""
    loader, accumulated, limit = trainer.train_dataloader, trainer.accumulate_grad_batches, trainer.limit_train_batches
    batches, done = trainer.num_training_batches, trainer.global_step
    if isinstance(loader, TrainingLoader):
        whole = len(loader.dataset)
        batches = max(1, min(limit, whole) if isinstance(limit, int) else int(limit * whole))
    an_epoch = math.ceil(min(batches, sys.maxsize) / accumulated)
    if isinstance(loader, TrainingLoader) and trainer.max_steps == -1:  # the same share of the epochs, at any size
        position = loader.state_dict()
        images, step_size = position["images"], loader.dataset.step_size
        is_over = images >= min(batches * step_size, len(loader.dataset.images))
        epoch = position["epoch"] if images else trainer.current_epoch  # a new loader has yet to be told its epoch
        done = epoch * an_epoch + (an_epoch if is_over else images // step_size // accumulated)
    require_last_step(-1 if math.isinf(batches) else trainer.max_epochs, trainer.max_steps)
    by_epochs = (trainer.max_epochs or 0) * an_epoch if trainer.max_epochs != -1 else sys.maxsize
    return Length(an_epoch, by_epochs if trainer.max_steps == -1 else min(by_epochs, trainer.max_steps), done)


def require_last_step(max_epochs: int | None, max_steps: int) -> None:
    if max_epochs == -1 and max_steps == -1:
        raise UserError("The learning rate's schedule needs an end. Set trainer.max_epochs or trainer.max_steps.")


def stopped_early(trainer: Trainer) -> bool:
    """Because the score had stalled."""
    return any(
        stop.stopped_epoch or stop.wait_count >= max(1, stop.patience) for stop in trainer.early_stopping_callbacks
    )
