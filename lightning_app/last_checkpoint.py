"""Keeps last.ckpt, from which `fit --resume` goes on."""

import math
import signal
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint, Timer
from lightning.pytorch.plugins import TorchCheckpointIO

from lightning_app.measured import Measured, score_entries
from lightning_app.saving import replacing
from vqa_enrich.checkpoint import read_entries
from vqa_enrich.errors import Stopped, UserError
from vqa_enrich.exported import MANIFEST_KEY

LAST = Path("checkpoints/last.ckpt")  # in a run's folder
START = LAST.with_name("start.ckpt")  # a copy of the model that the run began with


class WholeCheckpoints(TorchCheckpointIO):
    """Lightning's own writer goes through the system's temporary folder, and copies if that is on another disk."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with replacing(Path(path)) as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # torch buries a failed write under an error of its own
                raise error.__context__ or error from None

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        return read_entries(Path(path), mapped=False)


def save_with_scores(source: Path, target: Path, by_split: Mapping[str, Measured]) -> None:
    checkpoint = read_entries(source, mapped=False)
    checkpoint[MANIFEST_KEY] |= score_entries(by_split)
    WholeCheckpoints().save_checkpoint(checkpoint, target)


class LastCheckpoint(Checkpoint):
    """Saves at intervals, at the end, and before Ctrl-C or SIGTERM stops the run.

    Args:
        every_seconds: The most training that a sudden kill can lose. 0 saves at every step.
    """

    def __init__(self, every_seconds: float = 120.0) -> None:
        if every_seconds < 0:
            raise UserError(f"last.every_seconds must be at least 0, but is {every_seconds}.")
        self.every_seconds = every_seconds
        self.same_run = False  # whether a checkpoint that is loaded comes from this run's own folder
        self._signal, self._signalled_at, self._saved_at = 0, 0.0, 0.0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._saved_at = time.monotonic()
        if threading.current_thread() is threading.main_thread():  # Lightning puts the former handlers back
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, self._note_signal)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        validation_is_next = (batch_idx + 1) % (trainer.val_check_batch or math.inf) == 0
        if not (validation_is_next or trainer.is_last_batch):  # a resumed run would leave it out
            self._save_after(self.every_seconds, trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        last_epoch, last_step = (
            trainer.current_epoch + 1 == trainer.max_epochs,
            trainer.global_step == trainer.max_steps,
        )
        ending = last_epoch or last_step or trainer.should_stop
        self._save_after(0 if ending else self.every_seconds, trainer)

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        """Lightning's callbacks would take their settings and paths from the checkpoint."""
        if trainer.state.fn != "fit":
            return
        states = checkpoint["callbacks"]
        states.pop(Timer.__qualname__, None)  # `max_time` counts from each start
        for stopper in trainer.early_stopping_callbacks:
            if state := states.get(stopper.state_key):
                state["patience"] = stopper.patience
                trainer.should_stop |= self.same_run and state["wait_count"] >= max(1, stopper.patience)
        for keeper in trainer.checkpoint_callbacks if self.same_run else ():
            if isinstance(keeper, ModelCheckpoint) and (state := states.get(keeper.state_key)):
                _follow_folder(state, str(keeper.dirpath))

    def _note_signal(self, number: int, _: object) -> None:
        if self._signal and number == signal.SIGINT and time.monotonic() > self._signalled_at + 1:
            raise KeyboardInterrupt  # a second Ctrl-C, and not the first one passed on by a launcher
        self._signal, self._signalled_at = number, time.monotonic()

    def _save_after(self, seconds: float, trainer: Trainer) -> None:
        due, stop = time.monotonic() >= self._saved_at + seconds, self._signal
        if trainer.world_size > 1:  # all ranks must decide alike
            votes = torch.tensor([due, stop], device=trainer.strategy.root_device)
            due, stop = trainer.strategy.reduce(votes, reduce_op="max").tolist()
        if due or stop:
            trainer.save_checkpoint(Path(trainer.default_root_dir) / LAST, weights_only=False)
            self._saved_at = time.monotonic()
        if stop:
            raise Stopped(f"Saved and stopped. Go on with: vqa-enrich fit --resume {trainer.default_root_dir}", stop)


def _follow_folder(state: dict[str, Any], folder: str) -> None:
    """So that a run that was moved still knows its best epoch."""

    def moved(path: str) -> str:
        return path.replace(state["dirpath"], folder, 1)

    state |= {name: moved(state[name]) for name in ("best_model_path", "kth_best_model_path")}
    state |= {"best_k_models": {moved(path): score for path, score in state["best_k_models"].items()}}
    state["dirpath"] = folder
