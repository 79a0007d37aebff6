"""A folder for each run, and the links to the latest best checkpoints."""

import os
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from lightning import LightningModule, Trainer
from lightning.pytorch.cli import SaveConfigCallback

from vqa_enrich.errors import UserError


@dataclass(frozen=True)
class RunSettings:
    """What happens in the folder of runs, `trainer.default_root_dir`.

    Args:
        name: This run's folder. By default, its task, data set and time.
        link: A link that is pointed at the best checkpoint when a fit finishes.
        captioner_recipe: The recipe of the captioner that is trained first if a VQA fit finds none.
    """

    name: str | None = None
    link: str | None = None
    captioner_recipe: str | None = None


def claim_folder(runs: Path, name: str | None, label: str) -> Path:
    """Make a folder that no other run has."""
    stem = f"{label}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in count(1):
        folder = runs / (name or (stem if attempt == 1 else f"{stem}-{attempt}"))
        try:
            folder.mkdir(parents=True)
            break
        except OSError as error:
            if not folder.exists():
                raise UserError(f"Cannot make {folder} ({error.strerror}). Set trainer.default_root_dir.") from error
            if name:
                raise UserError(f"{folder} exists, and no run overwrites another. Set another run.name.") from error
    return folder


def point_link(link: Path, checkpoint: Path) -> None:
    if link.exists() and not link.is_symlink():  # someone's own copy
        link.rename(claim_folder(link.parent, None, f"{link.stem}-replaced") / link.name)
    fresh = link.with_name(f".{link.name}.{os.getpid()}")
    fresh.symlink_to(os.path.relpath(checkpoint.resolve(), link.parent.resolve()))
    fresh.replace(link)


class SaveConfig(SaveConfigCallback):
    """Into the run's folder, whichever logger is used."""

    def save_config(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        (Path(trainer.default_root_dir) / self.config_filename).write_text(self.parser.dump(self.config), "utf-8")
