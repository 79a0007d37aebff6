"""Lets a run that was stopped in checkpoint format 1 go on. Its loader stored no position."""

from typing import Any

from lightning import Trainer


def migrate_position(checkpoint: dict[str, Any], trainer: Trainer) -> None:
    """Reads the position from the counters that Lightning 2.6 wrote into those files."""
    if "step_size" not in checkpoint:
        return
    loop, (images_a_batch, _) = checkpoint["loops"]["fit_loop"], checkpoint.pop("step_size")
    epochs, batches = loop["epoch_progress"], loop["epoch_loop.batch_progress"]
    epoch, done = epochs["total"]["ready"] - 1, batches["current"]["processed"]
    if not batches["is_last_batch"]:  # a limit on time or steps had it saved as if the epoch had ended
        epochs["total"]["processed"] = epochs["current"]["processed"] = epoch
    position = {"epoch": epoch, "images": done * images_a_batch, "batches": done}
    checkpoint[type(getattr(trainer, "datamodule", None)).__qualname__] = position
