"""Keeps some predictions for people to look at, in the report and in W&B."""

from collections import defaultdict
from typing import Any

from lightning import Callback, Trainer

from lightning_app.training.task import Sample

_PHOTOS = 96


class KeepSamples(Callback):
    """The predictions for each split's first photos, from `validate` and `test` and not from a fit's epochs."""

    def __init__(self) -> None:
        self.by_split: defaultdict[str, list[Sample]] = defaultdict(list)
        self._photos = 0

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._photos = self._photos if batch_idx else 0
        if trainer.state.fn != "fit" and trainer.is_global_zero and self._photos < _PHOTOS:
            samples = pl_module.samples(batch, outputs)
            self.by_split["test" if trainer.testing else "val"] += samples
            self._photos += len({sample.photo for sample in samples})

    on_test_batch_end = on_validation_batch_end
