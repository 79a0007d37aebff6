"""Where in its training a checkpoint goes on.

Lightning's counters depend on the hook that saved them and on the batch size. We reduce them to an epoch and the
batches done in it, and write that back in one form, so any checkpoint goes on with the very next batch.
"""

from pathlib import Path
from typing import Any

import torch
from lightning import Trainer

from lightning_app.length import batches_an_epoch, images_a_batch, steps_an_epoch

_KEY = "step_size"


def note_step_size(checkpoint: dict[str, Any], trainer: Trainer) -> None:
    checkpoint[_KEY] = [images_a_batch(trainer), trainer.accumulate_grad_batches]


def stored_position(path: Path) -> tuple[int, int]:
    """The epoch and the step that come next."""
    checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    return _epoch_and_batches(checkpoint["loops"]["fit_loop"])[0], checkpoint["global_step"]


def set_position(checkpoint: dict[str, Any], trainer: Trainer) -> None:
    """Rewrites the checkpoint's counters for this trainer, whose devices and batch size may be others."""
    loop, (images, accumulated) = checkpoint["loops"]["fit_loop"], checkpoint[_KEY]
    epochs, batches = loop["epoch_progress"], loop["epoch_loop.batch_progress"]
    steps = loop["epoch_loop.automatic_optimization.optim_progress"]["optimizer"]["step"]

    epoch, done = _epoch_and_batches(loop)
    done = (done - done % accumulated) * images // images_a_batch(trainer)  # gradients are not stored
    done -= done % trainer.accumulate_grad_batches
    if done >= batches_an_epoch(trainer):
        epoch, done = epoch + 1, 0
    step = steps["total"]["completed"]
    if trainer.max_steps == -1:  # the schedule goes on from the same share of the epochs
        step = epoch * steps_an_epoch(trainer) + done // trainer.accumulate_grad_batches

    _set(epochs, epoch, epoch)
    for counts in (epochs["total"], epochs["current"]):
        counts["ready"] += done > 0  # Lightning then keeps the batch count, and calls the epoch's first hooks
    _set(batches, epoch * batches_an_epoch(trainer) + done, done)
    batches["is_last_batch"] = False
    _set(steps, step, done // trainer.accumulate_grad_batches)
    # This is the loggers' step. With max_steps, Lightning counts one for passing over the last validation.
    validates = trainer.enable_validation and (epoch + 1) % (trainer.check_val_every_n_epoch or 1) == 0
    loop["epoch_loop.state_dict"]["_batches_that_stepped"] = step - (validates and not done and trainer.max_steps != -1)


def _epoch_and_batches(loop: dict[str, Any]) -> tuple[int, int]:
    epochs, batches = loop["epoch_progress"]["total"], loop["epoch_loop.batch_progress"]
    if batches["is_last_batch"]:
        return epochs["started"], 0
    done = batches["current"]["processed"]
    return epochs["ready"] - 1 if done else epochs["processed"], done


def _set(progress: dict[str, Any], total: int, current: int) -> None:
    progress["total"] = dict.fromkeys(progress["total"], total)
    progress["current"] = dict.fromkeys(progress["current"], current)
