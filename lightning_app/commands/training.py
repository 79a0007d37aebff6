"""`fit`, `validate`, `test`, `predict` and `sweep`."""

import logging
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from lightning_app.output.terminal import show_logs
from vqa_enrich.errors import Stopped, UserError, first_line

if TYPE_CHECKING:
    from lightning_app.runs.run import Run

# Lightning's advice on what we do on purpose.
_EXPECTED_WARNINGS = (
    ".*does not have many workers",
    ".*is smaller than the logging interval",
    "Checkpoint directory .* exists and is not empty",
    "The dirpath has changed",
    "Using `DistributedSampler`",  # our metrics count a repeated item once
    "Be aware that when using `ckpt_path`",
    "Total length of `list` across ranks is zero",  # no validation with train_on_val
    "You requested to overfit",  # that loader is in order already
    ".*LeafSpec",
    r"\s*Changing class_path",  # a recipe's batch size stays when --dataset names other data
    r"\s*By default only one JsonargparseDeprecationWarning",
)


def train(args: list[str]) -> "Run":
    """Runs `fit`, `validate`, `test` or `predict`, which is the first of the arguments."""
    from lightning.fabric.utilities.exceptions import MisconfigurationException

    from lightning_app.cli.training import TrainingCLI
    from lightning_app.runs.fit import Fit
    from lightning_app.runs.run import Run
    from lightning_app.training.ranks import is_first_process

    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
    if not is_first_process():  # every rank would say the same
        show_logs(logging.WARNING)
    with warnings.catch_warnings():
        for message in _EXPECTED_WARNINGS:
            warnings.filterwarnings("ignore", message)
        try:
            run = (Fit if args[0] == "fit" else Run)(TrainingCLI(args[0], args[1:]).request)
            run.execute()
        except MisconfigurationException as error:
            raise UserError(f"Check the trainer's settings: {first_line(error)}") from error
        except Stopped:
            if is_first_process():  # the others end quietly, or their launcher would kill this one in mid-message
                raise
    return run


def sweep(file: Path, *options: str, trials: int | None = None, folder: Path | None = None) -> None:
    """Search over settings on this machine, and rank the trials. The same command goes on after a stop.

    Any other option, such as --data.root=data, goes to each trial's `fit`.

    Args:
        file: Such as sweeps/vqa, which is shipped.
        trials: In all. By default the file's run_cap, its whole grid, or 20.
        folder: By default runs/sweep-NAME.
    """
    from lightning_app.recipes import find_config
    from lightning_app.sweeps.search import run_sweep

    run_sweep(find_config(str(file)), folder, trials, options)
