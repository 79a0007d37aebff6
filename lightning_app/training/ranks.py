"""What a process needs to know of the others in its run."""

import os
import re
import signal
from typing import Any

from lightning import Trainer
from torch import distributed

# What launchers and agents tell a process of its place. A command that we start must not take it for its own.
_ABOUT_THIS_RUN = re.compile(
    r"(\w+_)?(RANK|WORLD_SIZE)|(MASTER|TORCHELASTIC|SLURM)_\w+|VQA_ENRICH_OPTIONS|WANDB_SWEEP_ID"
)


def is_first_process() -> bool:
    """Known before there is a trainer."""
    names = ("RANK",) if "RANK" in os.environ else ("LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")
    return all(os.environ.get(name, "0") == "0" for name in names)


def launched_shape() -> dict[str, Any]:
    """The trainer's `devices` and `num_nodes`, where torchrun has started the processes."""
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        return {}
    devices = int(os.environ["LOCAL_WORLD_SIZE"])
    return {"devices": devices, "num_nodes": int(os.environ["WORLD_SIZE"]) // devices}


def environment_of_a_new_run() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _ABOUT_THIS_RUN.fullmatch(name)}


def stop_other_ranks(trainer: Trainer) -> None:
    """Those that Lightning has started from this process. They would bury its message in their lost connections."""
    if trainer.strategy.launcher and trainer.is_global_zero:
        trainer.strategy.launcher.kill(signal.SIGKILL)
