"""The captioner of a VQA fit that names none."""

import logging
import subprocess
import sys
from pathlib import Path
from typing import Any

from data_modules.base import PhotoDataModule
from lightning_app.recipes import data_config, default_recipe
from vqa_enrich.errors import UserError

log = logging.getLogger(__name__)


def default_captioner(runs: Path, data: PhotoDataModule[Any], recipe: str | None) -> Path:
    """The latest default captioner. If there is none, one is trained on COCO with the VQA run's split."""
    link = runs / "captioner.ckpt"
    if not link.exists():
        data.prepare("fit")  # a fault in the VQA files must not wait for the captioner
        log.info("There is no %s, so a captioner is trained on COCO first", link)
        shared = {"root": data.root, "holdout": data.holdout, "download": data.download, "mirror": data.mirror}
        arguments = [
            *("--config", recipe or default_recipe("captioner"), "--config", data_config("coco")),
            *(f"--data.{name}={value}" for name, value in shared.items() if value is not None),
            f"--trainer.default_root_dir={runs}",
            f"--run.link={link.name}",
        ]
        # A process of its own has its own devices and seed. Its table goes among this run's logs.
        finished = subprocess.run([sys.executable, "-m", "lightning_app", "fit", *arguments], stdout=2)
        if finished.returncode:
            raise UserError("Training the captioner failed. Mend the fault above, or name a CAPTIONER.")
    return link.resolve()
