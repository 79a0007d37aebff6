"""How long to train, whatever the size of the data."""

import logging
import math
from typing import Any

from lightning import Callback, LightningModule, Trainer

from vqa_enrich.errors import require_positive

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
        data: Any = pl_module.data
        images_a_step = data.batch_size * trainer.world_size * trainer.accumulate_grad_batches
        steps = math.ceil(len(data.split("train").examples) / images_a_step)
        trainer.fit_loop.max_epochs = round(self.epochs * max(1, self.usual_steps / steps) ** 0.5)
        log.info("Training for %s epochs of %s steps", trainer.max_epochs, f"{steps:,}")
