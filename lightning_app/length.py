"""How long to train, whatever the size of the data."""

import logging
import math

from lightning import Callback, LightningModule, Trainer

from data_modules.batches import in_parts
from vqa_enrich.errors import UserError, require_positive

log = logging.getLogger(__name__)


class TrainingLength(Callback):
    """Sets the epochs of a fit that has neither `trainer.max_epochs` nor `trainer.max_steps`.

    Args:
        epochs: For data that fills `usual_steps` an epoch, or more.
        usual_steps: Smaller data gets more epochs: twice as many for a quarter of these steps. With 1, none does.
    """

    def __init__(self, epochs: int = 10, usual_steps: int = 1) -> None:
        require_positive("length", epochs=epochs, usual_steps=usual_steps)
        self.epochs, self.usual_steps = epochs, usual_steps

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage != "fit":
            return
        steps = _steps_over_all_images(trainer)
        trainer.fit_loop.max_epochs = self._epochs_of(steps)
        log.info("Training for %s epochs of %s steps", trainer.max_epochs, f"{steps:,}")

    def was_cut_short(self, trainer: Trainer) -> bool:
        """Whether a limit on steps, batches or time ended the fit before its epochs over all the images."""
        steps = _steps_over_all_images(trainer)
        epochs = self._epochs_of(steps) if trainer.max_epochs in (None, -1, 0) else trainer.max_epochs or 0
        return trainer.global_step < epochs * steps and not _stopped_early(trainer)

    def _epochs_of(self, steps: int) -> int:
        return round(self.epochs * max(1, self.usual_steps / steps) ** 0.5)


def was_interrupted(trainer: Trainer) -> bool:
    """Whether the fit ended before its own last step, as `max_time` has it do."""
    return trainer.global_step < total_steps(trainer) and not _stopped_early(trainer)


def require_last_step(trainer: Trainer) -> None:
    if trainer.max_epochs == -1 and trainer.max_steps == -1:
        raise UserError("The learning rate's schedule needs an end. Set trainer.max_epochs or trainer.max_steps.")


def images_a_batch(trainer: Trainer) -> int:
    """On all devices together."""
    return trainer.datamodule.batch_size * trainer.world_size  # type: ignore[attr-defined]


def batches_an_epoch(trainer: Trainer) -> int:
    limit, batches = trainer.limit_train_batches, _batches_over_all_images(trainer)
    return max(1, min(limit, batches) if isinstance(limit, int) else int(limit * batches))


def steps_an_epoch(trainer: Trainer) -> int:
    return math.ceil(batches_an_epoch(trainer) / trainer.accumulate_grad_batches)


def total_steps(trainer: Trainer) -> int:
    """Lightning's own estimate starts the loader, before a checkpoint has said where in the epoch it should start."""
    require_last_step(trainer)
    assert trainer.max_epochs is not None
    by_epochs = -1 if trainer.max_epochs == -1 else trainer.max_epochs * steps_an_epoch(trainer)
    return min(limit for limit in (by_epochs, trainer.max_steps) if limit != -1)


def _stopped_early(trainer: Trainer) -> bool:
    """Because the score had stalled."""
    return any(
        stop.stopped_epoch or stop.wait_count >= max(1, stop.patience) for stop in trainer.early_stopping_callbacks
    )


def _steps_over_all_images(trainer: Trainer) -> int:
    return math.ceil(_batches_over_all_images(trainer) / trainer.accumulate_grad_batches)


def _batches_over_all_images(trainer: Trainer) -> int:
    data = trainer.datamodule  # type: ignore[attr-defined]
    counts = data.split("train").counts
    return math.ceil(len(in_parts(counts)[1] if data.task == "vqa" else counts) / images_a_batch(trainer))
