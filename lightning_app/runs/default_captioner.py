"""The captioner of a VQA fit that names none."""

import logging
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from data_modules.base import PhotoDataModule
from data_modules.vqa import VQADataModule
from lightning_app.recipes import data_config, default_recipe
from lightning_app.runs.trainers import Trainers
from lightning_app.training.ranks import environment_of_a_new_run
from vqa_enrich.digests import digest
from vqa_enrich.errors import UserError
from vqa_enrich.locks import lock_of

log = logging.getLogger(__name__)

LINK = "captioner.ckpt"


def default_captioner(
    runs: Path, data: PhotoDataModule[Any], recipe: str | None, precision: str, trainers: Trainers
) -> Path:
    """The latest default captioner. If there is none, one is trained: on COCO for VQA, and else on Flickr8k.

    Its encoder then has the VQA model's `precision`, so that the two share their features.
    """
    link, dataset = runs / LINK, "coco" if isinstance(data, VQADataModule) else "flickr8k"
    if not link.exists():
        data.prepare("fit")  # a fault in the VQA files must not wait for the captioner
        with lock_of(runs / ".captioner.lock"):  # one of the ranks or agents trains it, and the others wait
            if not link.exists():
                log.info(
                    "There is no %s, so a captioner is trained on %s first",
                    link,
                    "COCO" if dataset == "coco" else "Flickr8k",
                )
                _train(link, dataset, data, recipe, precision, trainers)
    return link.resolve()


def _train(
    link: Path, dataset: str, data: PhotoDataModule[Any], recipe: str | None, precision: str, trainers: Trainers
) -> None:
    holdout = data.holdout if dataset == "coco" else None  # VQA's photos are COCO's
    shared = {
        "root": data.root,
        "holdout": holdout,
        "download": data.download,
        "mirror": data.mirror,
        "photos": data.photos,
    }
    arguments = [
        *("--config", recipe or default_recipe("captioner"), "--config", data_config(dataset)),
        *(f"--data.{name}={value}" for name, value in shared.items() if value is not None),
        *([] if precision == "auto" else [f"--model.network.encoder.precision={precision}"]),
    ]
    # The same command finds the same folder, so a kill loses none of this training either.
    folder = link.parent / f"captioner-{dataset}-{digest(map(os.fsencode, arguments))[:8]}"
    on_cpu = trainers.device.type == "cpu"
    arguments += [
        f"--trainer.accelerator={'cpu' if on_cpu else 'auto'}",
        f"--trainer.devices={trainers.devices_of_this_node}",
        f"--trainer.default_root_dir={link.parent}",
        f"--run.link={link.name}",
        f"--resume={folder}",
    ]
    # A process of its own has its own ranks and seed. Its table goes among this run's logs.
    command = [sys.executable, "-m", "lightning_app", "fit", *arguments]
    if subprocess.run(command, stdout=2, env=environment_of_a_new_run()).returncode:
        raise UserError("Training the captioner failed. Fix the fault above, or name a CAPTIONER.")
