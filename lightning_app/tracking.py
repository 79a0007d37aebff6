"""Logging a run to Weights & Biases, which only `--run.wandb=true` switches on."""

import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.loggers import WandbLogger

from lightning_app.saving import replace_file
from vqa_enrich.errors import UserError, first_line
from vqa_enrich.vision.images import read_preview

_SAMPLES = 32
_PHOTO_SIDE = 224


class Tracking(Callback):
    """Starts the W&B run once the checks have passed, and logs a table of the final model's first predictions."""

    def __init__(self, folder: Path) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        self._id_file = folder / "wandb-id"  # a resumed run goes on in the same W&B run
        stored = self._id_file.read_text().strip() if self._id_file.exists() else uuid.uuid4().hex[:8]
        self._id = os.environ.get("WANDB_RUN_ID", stored)  # an agent sets it
        project, name = os.environ.get("WANDB_PROJECT", "vqa-enrich"), os.environ.get("WANDB_NAME", folder.name)
        self.logger = _Logger(name, folder, id=self._id, project=project)
        self._started = False
        self._sampled: set[str] = set()  # each fold would add a table

    def log_config(self, config: Mapping[str, Any]) -> None:
        self._started = True
        replace_file(self._id_file, self._id.encode())
        self.logger.experiment.config.update(config, allow_val_change=True)

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if batch_idx == 0 and trainer.state.fn == "validate" and trainer.is_global_zero:
            self._log_samples("val", pl_module, batch)

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if batch_idx == 0 and trainer.is_global_zero:
            self._log_samples("test", pl_module, batch)

    def finish(self, failed: bool) -> None:
        if self._started:
            self.logger.experiment.finish(exit_code=int(failed))

    def _log_samples(self, split: str, module: Any, batch: Any) -> None:
        import wandb

        if split in self._sampled:
            return
        self._sampled.add(split)
        samples = module.samples(batch, module.data.split(split))[:_SAMPLES]
        # Pixels alone are sent, so a photo's EXIF data stays here.
        rows = [[wandb.Image(read_preview(path, _PHOTO_SIDE)), *row.values(), merit] for path, row, merit in samples]
        self.logger.log_table(f"{split}/samples", ["photo", *samples[0].columns, module.merit_name], rows)


class _Logger(WandbLogger):
    @property
    def experiment(self) -> Any:
        import wandb

        try:
            return super().experiment
        except wandb.errors.Error as error:
            raise UserError(
                f"W&B did not start ({first_line(error)}). Run `wandb login`, or set WANDB_MODE=offline."
            ) from error
