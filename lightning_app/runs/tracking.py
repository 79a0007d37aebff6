"""Logging a run to Weights & Biases, which only `--run.wandb=true` switches on."""

import os
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import WandbLogger

from lightning_app.output.saving import replace_file
from lightning_app.training.predictions import Prediction
from vqa_enrich.errors import UserError, first_line
from vqa_enrich.vision.images import read_preview

_SAMPLES = 32
_PHOTO_SIDE = 224


class Tracking:
    """Starts the W&B run once the checks have passed, and logs a table of the final model's first predictions."""

    def __init__(self, folder: Path) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        self._id_file = folder / "wandb-id"  # a resumed run goes on in the same W&B run
        stored = self._id_file.read_text().strip() if self._id_file.exists() else uuid.uuid4().hex[:8]
        self._id = os.environ.get("WANDB_RUN_ID", stored)  # an agent sets it
        project, name = os.environ.get("WANDB_PROJECT", "vqa-enrich"), os.environ.get("WANDB_NAME", folder.name)
        self.logger = _Logger(name, folder, id=self._id, project=project)
        self._started = False

    def log_config(self, config: Mapping[str, Any]) -> None:
        self._started = True
        replace_file(self._id_file, self._id.encode())
        self.logger.experiment.config.update(config, allow_val_change=True)

    def finish(self, failed: bool) -> None:
        if self._started:
            self.logger.experiment.finish(exit_code=int(failed))

    def log_samples(self, split: str, predictions: Sequence[Prediction]) -> None:
        import wandb

        # Pixels alone are sent, so a photo's EXIF data stays here. Ids may be numbers or texts, and W&B wants one type.
        kept = predictions[:_SAMPLES]
        names = [name for name in kept[0].columns() if not name.endswith("_id")]
        rows = [[wandb.Image(read_preview(row.photo, _PHOTO_SIDE)), *map(row.columns().get, names)] for row in kept]
        self.logger.log_table(f"{split}/samples", ["photo", *names], rows)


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
