"""A run of `fit`."""

import copy
import logging
import math
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from data_modules.own import OwnDataModule
from lightning_app.runs.conclusion import Conclusion
from lightning_app.runs.default_captioner import LINK, default_captioner
from lightning_app.runs.default_index import default_index
from lightning_app.runs.links import KeepLinkedModel, update_link
from lightning_app.runs.request import Request
from lightning_app.runs.run import Run
from lightning_app.runs.side_runs import SideRuns
from lightning_app.training.best_checkpoint import BestCheckpoint
from lightning_app.training.checkpoint_io import WholeCheckpoints
from lightning_app.training.last_checkpoint import LAST, START, last_step
from lightning_app.training.length import length_of, require_last_step, stopped_early
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.errors import UserError
from vqa_enrich.preprocessing.questions import QuestionPreprocessor

log = logging.getLogger(__name__)


class Fit(Run):
    """Trains, chooses and scores a model, and moves the link."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._ckpt_path = request.objects.ckpt_path
        self._start = None if self._ckpt_path else request.checkpoint  # the model that the run began with
        self._untrained = copy.deepcopy(self.model, {id(self.model.preprocessor): self.model.preprocessor})
        self._best: BestCheckpoint | None = None
        require_last_step(self.config.trainer.max_epochs, self.config.trainer.max_steps)
        logged = [f"val/{name}" for name in self.model.score_names]
        if unknown := {self.config.checkpoint.monitor, self.config.early_stopping.monitor} - {*logged, None}:
            raise UserError(f"There is no score {unknown.pop()} to monitor. Choose from: {', '.join(logged)}.")

    def prepare_model(self) -> None:
        if self.request.checkpoint:
            (self.model.restore if self._ckpt_path else self.model.start_from)(self.request.checkpoint)
        self.model.was_trained = bool(self.config.start_from)
        self.model.preprocessor.is_resumed = self.request.is_resumed

    def check_data(self) -> None:
        preprocessor = self.model.preprocessor
        if isinstance(preprocessor, QuestionPreprocessor):
            self._provide_text(preprocessor)
        # Folds begin as the run began, which for a branch from a checkpoint is unknown.
        self.data.may_cross_validate = not self.config.ckpt_path
        self.data.use(preprocessor).check("fit")
        if preprocessor.task == "captioner":  # a table's captions may have raised it
            self.config.model.init_args.network.search.max_words = preprocessor.settings.search.max_words

    def make_trainer(self, folder: Path) -> Trainer:
        options: dict[str, Any] = {}
        given, objects, is_resumed = self.config.trainer, self.request.objects, self.request.is_resumed
        if is_resumed and (folder / START).exists():
            self._start = Checkpoint.read(folder / START)
        ours: list[Callback] = [objects.early_stopping]
        if is_resumed and self.settings.link:
            ours.append(KeepLinkedModel(self.runs / self.settings.link))
        if given.enable_checkpointing is not False and not given.fast_dev_run:
            self._best, objects.last.same_run = self._best_checkpoint(folder), is_resumed
            ours += [self._best, objects.last]  # in this order, since the last one saves the others' states
        if given.max_epochs is None and given.max_steps == -1:
            options["max_epochs"] = objects.length.epochs_of(self._steps_over_all_images)
            log.info("Training for %s epochs of %s steps", options["max_epochs"], f"{self._steps_over_all_images:,}")
        step = last_step(folder / LAST) if is_resumed else 0
        return self._logging_trainer(folder, ours, step, enable_checkpointing=bool(self._best), **options)

    def record(self, folder: Path) -> None:
        if self._start and not self.request.is_resumed:  # its own file may have gone when the run ends
            WholeCheckpoints().save_checkpoint(self._start.entries(), folder / START)
        super().record(folder)

    def work(self) -> None:
        with redirect_stdout(sys.stderr):  # Lightning draws its bars on standard output
            self.trainer.fit(self.model, datamodule=self.data, ckpt_path=self._ckpt_path, weights_only=True)
        if not self._best:
            log.info("This run saves no checkpoint, so no link has moved.")
            return
        # Before any checkpoint is loaded for scoring, which sets the trainer's step back.
        length, steps, epochs = length_of(self.trainer), self.trainer.global_step, self.trainer.max_epochs
        if epochs is None or epochs < 1:
            epochs = self.request.objects.length.epochs_of(self._steps_over_all_images)
        is_cut_short = length.done < epochs * self._steps_over_all_images and not stopped_early(self.trainer)

        score = (self.config.checkpoint.monitor or self.model.score_names[0]).removeprefix("val/")
        conclusion = Conclusion(self, self._best, SideRuns(self._untrained, self.model, self.data, self.trainers))
        conclusion.reach(self._start, score, length)
        self.report(conclusion.measured, f"Best checkpoint: {conclusion.path}", steps=steps)
        if not self.settings.link:
            log.info("No link follows this run, since run.link is null.")
        elif self.trainer.is_global_zero:
            log.info("%s", update_link(self.runs / self.settings.link, conclusion.path, score, is_cut_short))

    @property
    def _steps_over_all_images(self) -> int:
        step_size = self.data.batch_size * self.trainers.world_size
        batches = math.ceil(self.model.preprocessor.rows_of(self.data.split("train")) / step_size)
        return math.ceil(batches / self.config.trainer.accumulate_grad_batches)

    def _provide_text(self, preprocessor: QuestionPreprocessor) -> None:
        """The default index and captioner, where the model needs one and names none."""
        settings, given = preprocessor.settings, self.config.model.init_args
        if settings.use_knowledge and settings.knowledge.index is None:
            given.network.knowledge.index = folder = str(default_index(self.runs, self.data))
            preprocessor.settings = replace(settings, knowledge=replace(settings.knowledge, index=folder))
        if not settings.use_caption or preprocessor.sources.captions:
            return
        may_do_without = isinstance(self.data, OwnDataModule) and not self.request.checkpoint
        if may_do_without and not (self.settings.captioner_recipe or (self.runs / LINK).exists()):
            log.info(
                "There is no %s, so the model reads no captions. To add them, name a CAPTIONER, or run "
                "`make train-captioner` first",
                self.runs / LINK,
            )
            given.network.use_caption, preprocessor.settings = False, replace(preprocessor.settings, use_caption=False)
        else:
            recipe, precision = self.settings.captioner_recipe, settings.encoder.precision
            path = default_captioner(self.runs, self.data, recipe, precision, self.trainers)
            given.captioner, preprocessor.sources = str(path), preprocessor.sources.with_captioner(path)

    def _best_checkpoint(self, folder: Path) -> BestCheckpoint:
        options = vars(self.config.checkpoint) | {"save_last": None}  # `LastCheckpoint` writes that file
        keeps_one = options["save_top_k"] == 1
        if options["dirpath"] is None:
            options["dirpath"] = str(folder.resolve() / "checkpoints")
            # A kill can leave a best.ckpt that last.ckpt doesn't know of. It is replaced, not joined by best-v1.ckpt.
            options["enable_version_counter"] &= not keeps_one
        if not self.data.validates:  # no score can choose, so each epoch replaces the last
            options |= {"monitor": None, "filename": "final", "save_top_k": min(1, options["save_top_k"])}
        elif self._start and options["filename"] == "best":  # the starting weights may yet be the best
            options["filename"] = "trained"
        if self.data.is_cross_validated and keeps_one:  # the model is saved once it is calibrated
            options["save_top_k"] = 0
        best = BestCheckpoint(**options)
        best.keeps_last, best.same_run = keeps_one and not self.data.chooses_an_epoch, self.request.is_resumed
        return best
