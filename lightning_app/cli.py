"""`fit`, `validate`, `test` and `predict`: stock LightningCLI, with a folder and a report for each run."""

import json
import logging
import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import yaml
from jsonargparse import Namespace
from lightning import Trainer
from lightning.pytorch.callbacks import Callback, EarlyStopping
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import Logger

from data_modules.base import PhotoDataModule
from lightning_app.arguments import parse_command
from lightning_app.captioner import CaptionerModule
from lightning_app.conclusion import Conclusion, score_split
from lightning_app.default_captioner import default_captioner
from lightning_app.default_index import default_index
from lightning_app.last_checkpoint import LAST, START, LastCheckpoint, WholeCheckpoints
from lightning_app.length import TrainingLength, require_last_step
from lightning_app.links import KeepLinkedModel, update_link
from lightning_app.measured import Measured
from lightning_app.metrics_file import MetricsFile
from lightning_app.position import stored_position
from lightning_app.ranks import is_first_process, stop_other_ranks
from lightning_app.report import Gallery, write_report
from lightning_app.runs import (
    SCORES,
    RunSettings,
    claim_folder,
    locked_folder,
    remove_if_unused,
    save_config,
)
from lightning_app.saving import replace_file
from lightning_app.submissions import write_results
from lightning_app.tables import score_table
from lightning_app.task import TaskModule
from lightning_app.tracking import Tracking
from lightning_app.trainer_options import BestCheckpoint, RunStart, trainer_options
from lightning_app.vqa import VQAModule
from vqa_enrich.checkpoint import Checkpoint
from vqa_enrich.errors import UserError
from vqa_enrich.metrics.intervals import headline

log = logging.getLogger(__name__)

_PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")  # those that keep the weights in float32


class TrainingCLI(LightningCLI):
    model: TaskModule[Any, Any]
    datamodule: PhotoDataModule[Any]

    def __init__(self, args: Sequence[str]) -> None:
        self.folder: Path | None = None
        self.scores: dict[str, dict[str, float]] = {}
        self._tracking: Tracking | None = None
        self._command, self._gallery, self._steps = args[0], Gallery(), 0
        parsing = {"exit_on_error": False, "allow_abbrev": False}
        with ExitStack() as self._cleanups:
            super().__init__(
                TaskModule,
                PhotoDataModule,
                subclass_mode_model=True,
                subclass_mode_data=True,
                save_config_callback=None,
                trainer_defaults={
                    "default_root_dir": "runs",
                    "devices": 1,
                    "num_sanity_val_steps": 0,
                    "enable_model_summary": False,
                    "log_every_n_steps": 10,
                },
                seed_everything_default=0,
                parser_kwargs={"prog": "vqa-enrich", **parsing, self._command: dict(parsing)},
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,  # a checkpoint's manifest has its settings
                args=list(args),
            )

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        """Only the one in use, since each takes a tenth of a second to describe."""
        return {self._command: LightningCLI.subcommands()[self._command]}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--base", type=str | None, help="In a config file: another one, which is read first.")
        parser.add_argument("--dataset", type=str | None, help="A data set's name, such as coco, or your own table.")
        parser.add_argument("--start_from", type=str | None, help="A checkpoint or export: train it on new data.")
        parser.add_argument("--resume", type=str | None, help="A run's folder: go on from its last checkpoint.")
        parser.add_argument("--run", type=RunSettings, default=RunSettings())
        parser.add_lightning_class_args(TrainingLength, "length")
        parser.add_lightning_class_args(BestCheckpoint, "checkpoint")
        parser.add_lightning_class_args(EarlyStopping, "early_stopping")
        parser.add_lightning_class_args(LastCheckpoint, "last")  # after the two whose states it saves
        parser.set_defaults(
            {
                "checkpoint.mode": "max",
                "checkpoint.filename": "best",
                "early_stopping.mode": "max",
                "early_stopping.patience": 5,
                "early_stopping.strict": False,  # max_steps can end a run before any validation
            }
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config, self._checkpoint, self._set_aside = parse_command(parser, args)

    def instantiate_classes(self) -> None:
        try:
            super().instantiate_classes()
        except ValueError as error:
            cause: BaseException = error
            while cause.__cause__ and not isinstance(cause, UserError):  # jsonargparse wraps what __init__ raises
                cause = cause.__cause__
            raise UserError(str(cause)) from error

    def instantiate_trainer(self, **options: Any) -> Trainer:
        config = self.config_init[self.subcommand]
        self.run: RunSettings = config.run
        self.runs = Path(config.trainer.default_root_dir or "runs").expanduser()
        if self._checkpoint:
            (self.model.restore if config.ckpt_path else self.model.start_from)(self._checkpoint)
        resumed = bool(self._set_aside)
        self.model.was_trained, self.model.is_resumed = bool(config.start_from), resumed
        self.model.require_suitable(self.datamodule, [config.checkpoint.monitor, config.early_stopping.monitor])

        folder = self._open_folder(config.resume)
        self._start = None if config.ckpt_path else self._checkpoint
        if resumed and (folder / START).exists():
            self._start = Checkpoint.read(folder / START)

        self._keeper: BestCheckpoint = config.checkpoint
        self._length: TrainingLength = config.length
        self._score_name = (config.checkpoint.monitor or self.model.score_names[0]).removeprefix("val/")
        self._keeper.keep_in(folder)
        config.last.same_run = resumed
        if self.subcommand != "fit" or config.trainer.enable_checkpointing is False or config.trainer.fast_dev_run:
            config.checkpoint, config.last, options["enable_checkpointing"] = Callback(), Callback(), False
        if config.trainer.max_epochs is None and config.trainer.max_steps == -1 and not config.trainer.fast_dev_run:
            options["max_epochs"] = config.length.epochs
        else:
            config.length = Callback()

        loggers: list[Logger] = [MetricsFile(folder, stored_position(folder / LAST) if resumed else (0, 0))]
        callbacks: list[Callback] = [] if config.trainer.fast_dev_run else [RunStart(self._save_config), self._gallery]
        if resumed and self.run.link:
            callbacks.append(KeepLinkedModel(self.runs / self.run.link))
        if self.run.wandb and not config.trainer.fast_dev_run:
            self._tracking = tracking = Tracking(folder)
            self._cleanups.push(lambda error, *_: tracking.finish(failed=error is not None))
            loggers, callbacks = [*loggers, tracking.logger], [*callbacks, tracking]
        options |= trainer_options(config.trainer, folder, loggers, callbacks)
        trainer = super().instantiate_trainer(**options)
        trainer.strategy.checkpoint_io = WholeCheckpoints()
        self._cleanups.push(lambda error, *_: stop_other_ranks(trainer) if error is UserError else None)
        return trainer

    def _open_folder(self, resume: str | None) -> Path:
        if not is_first_process():  # the others write nothing
            return Path(resume or self.runs).expanduser()
        label = "-".join([self.model.task, self.datamodule.dataset, str(self.subcommand)]).removesuffix("-fit")
        self.folder = Path(resume).expanduser() if resume else claim_folder(self.runs, self.run.name, label)
        self._cleanups.enter_context(locked_folder(self.folder))
        self._cleanups.callback(remove_if_unused, self.folder)
        return self.folder

    def _save_config(self) -> None:
        assert self.folder
        config = self.config[self.subcommand].clone()
        for name, value in {"resume": None, **self._set_aside}.items():
            config[name] = value
        text = self._parser(self.subcommand).dump(config, skip_unset=False, skip_validation=True)
        if self._start and not self.model.is_resumed:  # its own file may have gone when the run ends
            WholeCheckpoints().save_checkpoint(self._start.entries(), self.folder / START)
        save_config(self.folder, text)
        if self._tracking:
            self._tracking.log_config(yaml.safe_load(text))

    def after_instantiate_classes(self) -> None:
        if self.trainer.precision not in _PRECISIONS:
            raise UserError(f"trainer.precision={self.trainer.precision} is not supported. Choose from {_PRECISIONS}.")
        self.datamodule.keep_apart(self.model.seen_images())

    def before_fit(self) -> None:
        require_last_step(self.trainer)
        if isinstance(self.model, VQAModule):
            self._provide_text(self.model)
        # Folds begin as the run began, which for a branch from a checkpoint is unknown.
        is_branch = self._set_aside.get("ckpt_path", self.config.fit.ckpt_path)
        self.datamodule.keep_apart(self.model.seen_images(), may_cross_validate=not is_branch)
        self._keeper.suit(self.datamodule, has_start=self._start is not None)
        if isinstance(self.model, CaptionerModule) and self.datamodule.dataset == "own":
            self.model.make_room_for(self.datamodule.split("train").items)
            self.config.fit.model.init_args.network.search.max_words = self.model.settings.search.max_words

    def _provide_text(self, model: VQAModule) -> None:
        settings = model.settings
        if settings.use_knowledge and settings.knowledge.index is None:
            folder = str(default_index(self.runs, self.datamodule))
            model.settings = replace(settings, knowledge=replace(settings.knowledge, index=folder))
            self.config.fit.model.init_args.network.knowledge.index = folder
        if model.lacks_captions:
            path = default_captioner(self.runs, self.datamodule, self.run.captioner_recipe, self.trainer)
            model.use_captioner(Checkpoint.read(path, "captioner"))
            self.config.fit.model.init_args.captioner = str(path)

    def fit(self, **arguments: Any) -> None:
        with redirect_stdout(sys.stderr):  # Lightning draws its bars on standard output
            self.trainer.fit(**arguments)
        if self.config.fit.trainer.fast_dev_run or not self.trainer.checkpoint_callback:
            log.info("This run saves no checkpoint, so no link has moved.")
            return
        # Before any checkpoint is loaded for scoring, which sets the trainer's step back.
        is_cut_short, self._steps = self._length.was_cut_short(self.trainer), self.trainer.global_step
        watchers = [self._tracking] if self._tracking else []
        conclusion = Conclusion(self.model, self._keeper, self._instantiate_again, self._gallery, watchers)
        conclusion.reach(self._start, self._score_name)
        self._report(conclusion.model, conclusion.measured, f"Best checkpoint: {conclusion.path}")
        if not self.run.link:
            log.info("No link follows this run, since run.link is null.")
        elif self.trainer.is_global_zero:
            log.info("%s", update_link(self.runs / self.run.link, conclusion.path, self._score_name, is_cut_short))

    def _instantiate_again(self) -> Namespace:
        config = self.config.clone()
        for source in ("captioner", "captions"):  # the run's module has read them, and shares them
            if source in config.fit.model.init_args:
                config.fit.model.init_args[source] = None
        return self.parser.instantiate(config).fit

    def validate(self, **arguments: Any) -> None:
        assert self._checkpoint
        data, stored = self.datamodule, self._checkpoint.manifest
        if stored.validated_on and not data.validates and stored.validated_on == data.split("train").fingerprint:
            log.info("The model learnt all of %s. These are its fit's scores, which no option changes", data.title)
            self._report(self.model, {"val": Measured(*next(iter(stored.scores.items())))})
        else:
            self._report(self.model, {"val": score_split(self.trainer, "val", **arguments)})

    def test(self, **arguments: Any) -> None:
        self._report(self.model, {"test": score_split(self.trainer, "test", **arguments)})

    def predict(self, **arguments: Any) -> None:
        arguments["return_predictions"] = True
        with redirect_stdout(sys.stderr):
            batches: Any = self.trainer.predict(**arguments)
        ranks = [batches] * self.trainer.world_size
        if self.trainer.world_size > 1:
            torch.distributed.all_gather_object(ranks, batches)
        if self.folder:
            rows = (row for batches in ranks for batch in batches for row in batch)
            print(write_results(self.folder, self.datamodule, rows))

    def _report(self, model: TaskModule[Any, Any], measured: dict[str, Measured], *notes: str) -> None:
        self.scores = {split: found.scores for split, found in measured.items()}
        if self.folder:
            replace_file(self.folder / SCORES, json.dumps(self.scores, indent=2).encode())
            log.info("The run's report is %s", write_report(self.folder, model, measured, self._gallery, self._steps))
            for split, found in measured.items():
                log.info("`%s` is %s", split, found.data)
            shown = {split: headline(scores) for split, scores in self.scores.items()}
            print(*([score_table(shown)] if shown else []), *notes, sep="\n")
