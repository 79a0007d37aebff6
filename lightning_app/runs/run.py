"""One run: its model and data, checked; its folder and loggers; and its report. `fit.py` adds what a fit needs."""

import json
import logging
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any

import torch
import yaml
from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger

from data_modules.base import PhotoDataModule
from lightning_app.output.saving import replace_file
from lightning_app.output.terminal import score_table
from lightning_app.reporting.report import write_report
from lightning_app.runs.folders import SCORES, RunSettings, claim_folder, locked_folder, remove_if_unused, save_config
from lightning_app.runs.metrics_file import MetricsFile
from lightning_app.runs.request import Request
from lightning_app.runs.results import write_predictions, write_results
from lightning_app.runs.tracking import Tracking
from lightning_app.runs.trainers import Trainers
from lightning_app.training.measured import Measured
from lightning_app.training.ranks import is_first_process, stop_other_ranks
from lightning_app.training.task import TaskModule
from vqa_enrich.errors import Stopped, UserError
from vqa_enrich.inputs.records import SplitName
from vqa_enrich.metrics.intervals import headline

log = logging.getLogger(__name__)


class Run:
    """`validate`, `test` or `predict`. Only the first process has a `folder`, and writes."""

    trainer: Trainer

    def __init__(self, request: Request) -> None:
        self.request, self.config = request, request.config
        self.model: TaskModule = request.objects.model
        self.data: PhotoDataModule[Any] = request.objects.data
        self.settings: RunSettings = request.objects.run
        self.runs = Path(self.config.trainer.default_root_dir or "runs").expanduser()
        self.trainers = Trainers(request)
        self.folder: Path | None = None
        self.scores: dict[str, dict[str, float]] = {}
        self._tracking: Tracking | None = None
        self._cleanups = ExitStack()

    def execute(self) -> None:
        with self._cleanups:
            self.prepare_model()
            self.model.preprocessor.to(self.trainers.device)
            self.model.preprocessor.pinned_settings()  # refuses an unknown encoder, index or plugin
            self.data.use(self.model.preprocessor)
            folder = self._open_folder()
            self.check_data()
            self.trainer = self.make_trainer(folder)
            device = self.trainers.device
            name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper()
            log.info("Running on %s x %s, at precision %s", self.trainers.world_size, name, self.trainer.precision)
            self._cleanups.push(lambda error, *_: stop_other_ranks(self.trainer) if error is UserError else None)
            if self.folder and not self.config.trainer.fast_dev_run:
                self.record(self.folder)
            self.work()

    def prepare_model(self) -> None:
        assert self.request.checkpoint
        self.model.restore(self.request.checkpoint)

    def check_data(self) -> None:
        if not self._stored_scores():
            self.data.check(self.request.command)

    def make_trainer(self, folder: Path) -> Trainer:
        return self._logging_trainer(folder, [_StopPredicting()], enable_checkpointing=False)

    def _logging_trainer(
        self, folder: Path, callbacks: Sequence[Callback] = (), step: int = 0, **options: Any
    ) -> Trainer:
        """`step` is where the run goes on."""
        loggers: list[Logger] = [MetricsFile(folder, step)]
        if self.settings.wandb and not self.config.trainer.fast_dev_run:
            self._tracking = tracking = Tracking(folder)
            self._cleanups.push(lambda error, *_: tracking.finish(failed=error is not None))
            loggers.append(tracking.logger)
        return self.trainers.main(folder, loggers, callbacks, **options)

    def record(self, folder: Path) -> None:
        """After the checks, and before the cache is filled."""
        text = self.request.dump(self.config)
        save_config(folder, text)
        if self._tracking:
            self._tracking.log_config(yaml.safe_load(text))

    def work(self) -> None:
        if self.request.command == "predict":
            self._predict()
        elif stored := self._stored_scores():
            log.info("The model learnt all of %s. These are its fit's scores, which no option changes", self.data.title)
            self.report({"val": stored})
        else:
            name: SplitName = "val" if self.request.command == "validate" else "test"
            self.report({name: self.score(name)})

    def score(self, name: SplitName, checkpoint: Path | None = None) -> Measured:
        """The model's weights, or else the checkpoint's."""
        run, self.model.measured = (
            self.trainer.validate if name == "val" else self.trainer.test,
            Measured("nothing", {}),
        )
        with redirect_stdout(sys.stderr):  # Lightning draws its bars on standard output
            run(self.model, datamodule=self.data, ckpt_path=checkpoint, verbose=False, weights_only=True)
        return self.model.measured

    def report(self, measured: dict[str, Measured], *notes: str, steps: int = 0) -> None:
        self.scores = {split: found.scores for split, found in measured.items()}
        if not self.folder:
            return
        replace_file(self.folder / SCORES, json.dumps(self.scores, indent=2).encode())
        log.info("The run's report is %s", write_report(self.folder, self.model, measured, steps))
        for split, found in measured.items():
            log.info("`%s` is %s", split, found.data)
            if found.predictions:
                log.info("Its predictions are in %s", write_predictions(self.folder, split, found.predictions))
                if self._tracking:
                    self._tracking.log_samples(split, found.predictions)
        shown = {split: headline(scores) for split, scores in self.scores.items()}
        print(*([score_table(shown)] if shown else []), *notes, sep="\n")

    def _stored_scores(self) -> Measured | None:
        """A model that was cross-validated has learnt all of its table, and can't be validated on that again."""
        if self.request.command != "validate" or not self.request.checkpoint or self.data.validates:
            return None
        stored = self.request.checkpoint.manifest
        is_same = stored.validated_on and stored.validated_on == self.data.split("train").fingerprint
        return Measured(*next(iter(stored.scores.items()))) if is_same else None

    def _predict(self) -> None:
        with redirect_stdout(sys.stderr):
            batches: Any = self.trainer.predict(self.model, datamodule=self.data, return_predictions=True)
        ranks = [batches] * self.trainer.world_size
        if self.trainer.world_size > 1:
            torch.distributed.all_gather_object(ranks, batches)
        if self.folder:
            rows = (row for batches in ranks for batch in batches for row in batch)
            print(write_results(self.folder, self.data, rows))

    def _open_folder(self) -> Path:
        resume = self.request.objects.resume
        if not is_first_process():
            return Path(resume or self.runs).expanduser()
        label = "-".join([self.model.preprocessor.task, self.data.dataset, self.request.command]).removesuffix("-fit")
        self.folder = Path(resume).expanduser() if resume else claim_folder(self.runs, self.settings.name, label)
        self._cleanups.enter_context(locked_folder(self.folder))
        self._cleanups.callback(remove_if_unused, self.folder)
        return self.folder


class _StopPredicting(Callback):
    """Lightning notes a SIGTERM, and heeds it in every loop but this one."""

    def on_predict_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.received_sigterm:
            raise Stopped("Stopped, with no results written. The cache keeps its work.", signal.SIGTERM)
