"""A run's Trainers: its own, and silent ones for the work beside it."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.loggers import Logger

from lightning_app.runs.request import Request
from lightning_app.training.checkpoint_io import WholeCheckpoints
from lightning_app.training.progress_bar import QuickProgressBar
from lightning_app.training.ranks import launched_shape
from vqa_enrich.errors import Stopped, UserError
from vqa_enrich.hardware import gpu_fault, has_bfloat16

_PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")  # those that keep the weights in float32
_SILENT = {"logger": False, "profiler": None, "enable_checkpointing": False, "enable_progress_bar": False}
_BY_STEPS = {"max_epochs": -1} | dict.fromkeys(("min_epochs", "min_steps", "max_time", "val_check_interval"))


class Trainers:
    """All are on the same devices. The precision is mixed bfloat16 where that is native, unless the user has set it."""

    def __init__(self, request: Request) -> None:
        self._options = request.trainer_options
        if request.config.trainer.accelerator in ("auto", "gpu", "cuda") and (fault := gpu_fault()):
            raise UserError(f"{fault} For the CPU, add --trainer.accelerator=cpu.")
        probe = self._make(_SILENT | {"callbacks": None})
        if probe.precision not in _PRECISIONS:
            raise UserError(f"trainer.precision={probe.precision} is not supported. Choose from {_PRECISIONS}.")
        self.device: torch.device = probe.strategy.root_device
        self.world_size = probe.num_devices * probe.num_nodes
        self.devices_of_this_node = probe.num_devices if self.device.type == "cpu" else probe.device_ids
        self._precision = request.config.trainer.precision or ("bf16-mixed" if has_bfloat16(self.device) else None)

    def main(self, folder: Path, loggers: Sequence[Logger], callbacks: Sequence[Callback], **options: Any) -> Trainer:
        """Our loggers and callbacks join the user's. `trainer.logger=false` leaves out the first."""
        given, self._folder = self._options(), folder
        callbacks = [*_as_list(given["callbacks"]), *callbacks, _SharedFolder()]
        if given["enable_progress_bar"] is not False and not any(isinstance(c, ProgressBar) for c in callbacks):
            callbacks.append(QuickProgressBar())
        loggers = loggers[1:] if given["logger"] is False else [*loggers, *_as_list(given["logger"])]
        ours = {"default_root_dir": folder, "logger": loggers or False, "callbacks": callbacks}
        return self._make(options | ours | {"precision": self._precision})

    @contextmanager
    def silent(self, **options: Any) -> Iterator[Trainer]:
        """It logs and saves nothing, so a stop loses its work alone."""
        trainer = self._make(_SILENT | _BY_STEPS | {"precision": self._precision, "callbacks": []} | options)
        with suppress(SystemExit):  # Lightning's answer to both signals
            yield trainer
        if trainer.received_sigterm or trainer.interrupted:
            message = f"Training is saved, and scoring has stopped. Go on with: vqa-enrich fit --resume {self._folder}"
            raise Stopped(message, signal.SIGTERM if trainer.received_sigterm else signal.SIGINT)

    def _make(self, options: dict[str, Any]) -> Trainer:
        try:
            trainer = Trainer(**self._options() | options | launched_shape())
        except ValueError as error:
            raise UserError(f"Check the trainer's settings: {error}") from error
        trainer.strategy.checkpoint_io = WholeCheckpoints()
        return trainer


class _SharedFolder(Callback):
    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        folder = trainer.strategy.broadcast(trainer.default_root_dir)
        if stage == "fit" and not trainer.strategy.reduce_boolean_decision(Path(folder).is_dir()):
            raise UserError(
                f"Not every node sees {folder}, from which all read checkpoints. "
                "Set trainer.default_root_dir to a folder that the nodes share."
            )


def _as_list(given: Any) -> list[Any]:
    return [] if given in (None, True) else list(given) if isinstance(given, list) else [given]
