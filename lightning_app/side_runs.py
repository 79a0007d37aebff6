"""Modules and trainers with a run's own settings, for the work beside it: its folds, and its starting model."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from jsonargparse import Namespace
from lightning import Callback, Trainer

from lightning_app.last_checkpoint import WholeCheckpoints
from lightning_app.ranks import launched_shape
from lightning_app.task import TaskModule
from vqa_enrich.errors import Stopped

_SILENT = {"logger": False, "profiler": None, "enable_checkpointing": False, "enable_progress_bar": False}
_BY_STEPS = {"max_epochs": -1} | dict.fromkeys(("min_epochs", "min_steps", "max_time", "val_check_interval"))


class SideRuns:
    def __init__(
        self, instantiate: Callable[[], Namespace], model: TaskModule[Any, Any], callbacks: Sequence[Callback]
    ) -> None:
        """`instantiate` makes the objects of the run's config anew."""
        self._instantiate, self._model, self._main, self._callbacks = instantiate, model, model.trainer, callbacks

    def module(self, with_captions: bool) -> TaskModule[Any, Any]:
        """With no network yet."""
        module = self._instantiate().model
        module.follow(self._model, with_captions)
        return module

    @contextmanager
    def trainer(self, **options: Any) -> Iterator[Trainer]:
        """On the run's devices. It logs and saves nothing, so a stop loses its work alone."""
        ours = {"precision": self._main.precision, "callbacks": list(self._callbacks), **options}
        trainer = Trainer(**vars(self._instantiate().trainer) | _SILENT | _BY_STEPS | ours | launched_shape())
        trainer.strategy.checkpoint_io = WholeCheckpoints()
        with suppress(SystemExit):  # Lightning's answer to both signals
            yield trainer
        if trainer.received_sigterm or trainer.interrupted:
            resume = f"vqa-enrich fit --resume {self._main.default_root_dir}"
            message = f"Training is saved, and scoring has stopped. Go on with: {resume}"
            raise Stopped(message, signal.SIGTERM if trainer.received_sigterm else signal.SIGINT)
