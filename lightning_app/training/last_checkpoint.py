"""Keeps last.ckpt, from which `fit --resume` goes on."""

import math
import signal
import threading
import time
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, Timer
from torch import distributed

from vqa_enrich.errors import Stopped, UserError

LAST = Path("checkpoints/last.ckpt")  # in a run's folder
START = LAST.with_name("start.ckpt")  # a copy of the model that the run began with


def last_step(path: Path) -> int:
    return torch.load(path, map_location="cpu", weights_only=True, mmap=True)["global_step"]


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
        self._saved_step, self._is_overdue = -1, False
        self._hosts: Any = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._saved_at = time.monotonic()
        if trainer.world_size > 1:  # a vote among the GPUs would have each host wait for its own at every step
            self._hosts = distributed.new_group(backend="gloo")
        if threading.current_thread() is threading.main_thread():  # Lightning puts the former handlers back
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, self._note_signal)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if not trainer.is_last_batch and (trainer.should_stop or trainer.global_step == trainer.max_steps):
            self._save_after(0, trainer)  # at the epoch's end, Lightning would count the whole of it as done
        elif trainer.is_last_batch or (batch_idx + 1) % trainer.accumulate_grad_batches == 0:  # no gradient is stored
            # A resumed run would leave out a validation that is next.
            validates = trainer.is_last_batch or (batch_idx + 1) % (trainer.val_check_batch or math.inf) == 0
            if self._is_overdue or not validates:
                self._save_after(self.every_seconds, trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        is_last = trainer.current_epoch + 1 == trainer.max_epochs or trainer.global_step == trainer.max_steps
        if is_last or trainer.should_stop:
            if trainer.is_last_batch or self._saved_step != trainer.global_step:
                self._save_after(0, trainer)
        elif trainer.max_steps == -1:
            self._save_after(self.every_seconds, trainer)
        else:  # with max_steps, Lightning skips an epoch when it goes on from this hook
            self._is_overdue = True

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

    def _note_signal(self, number: int, _: object) -> None:
        if self._signal and number == signal.SIGINT and time.monotonic() > self._signalled_at + 1:
            raise KeyboardInterrupt  # a second Ctrl-C, and not the first one passed on by a launcher
        self._signal, self._signalled_at = number, time.monotonic()

    def _save_after(self, seconds: float, trainer: Trainer) -> None:
        self._is_overdue = False
        due, stop = time.monotonic() >= self._saved_at + seconds, self._signal
        if trainer.world_size > 1:  # all ranks must decide alike
            distributed.all_reduce(votes := torch.tensor([due, stop]), distributed.ReduceOp.MAX, self._hosts)
            due, stop = votes.tolist()
        if due or stop:
            trainer.save_checkpoint(Path(trainer.default_root_dir) / LAST, weights_only=False)
            self._saved_at, self._saved_step = time.monotonic(), trainer.global_step
        if stop:
            raise Stopped(f"Saved and stopped. Go on with: vqa-enrich fit --resume {trainer.default_root_dir}", stop)
