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
from lightning import Trainer
from lightning.pytorch.callbacks import Callback, EarlyStopping, ModelCheckpoint
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import Logger

from data_modules.base import PhotoDataModule
from lightning_app.arguments import parse_command
from lightning_app.default_captioner import default_captioner
from lightning_app.default_index import default_index
from lightning_app.last_checkpoint import LAST, LastCheckpoint, WholeCheckpoints, add_scores
from lightning_app.length import TrainingLength, require_last_step
from lightning_app.metrics_file import MetricsFile
from lightning_app.position import stored_position
from lightning_app.ranks import is_first_process, stop_other_ranks
from lightning_app.report import Gallery, write_report
from lightning_app.runs import (
    SCORES,
    RunSettings,
    claim_folder,
    locked_folder,
    point_link,
    remove_if_unused,
    save_config,
)
from lightning_app.saving import replace_file
from lightning_app.submissions import write_results
from lightning_app.tables import score_table
from lightning_app.task import TaskModule, scores_all
from lightning_app.tracking import Tracking
from lightning_app.trainer_options import BestCheckpoint, RunStart, keep_in, trainer_options
from lightning_app.vqa import VQAModule
from vqa_enrich.checkpoint import Checkpoint
from vqa_enrich.errors import UserError
from vqa_enrich.metrics.accumulators import headline

log = logging.getLogger(__name__)

_PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")  # those that keep the weights in float32


class TrainingCLI(LightningCLI):
    model: TaskModule[Any, Any]
    datamodule: PhotoDataModule[Any]

    def __init__(self, args: Sequence[str]) -> None:
        self.folder: Path | None = None
        self.scores: dict[str, dict[str, float]] = {}
        self._tracking: Tracking | None = None
        self._command, self._gallery = args[0], Gallery()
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
        if config.start_from:  # also when that run is resumed
            self.model.optimization = self.model.optimization.for_trained_weights()
        self.model.require_suitable(self.datamodule, [config.checkpoint.monitor, config.early_stopping.monitor])

        folder = self._open_folder(config.resume)
        resumed = bool(self._set_aside)

        self._keeper: ModelCheckpoint = config.checkpoint
        keep_in(folder, self._keeper, validated=not self.datamodule.train_on_val)
        config.last.same_run = resumed
        if self.subcommand != "fit" or config.trainer.enable_checkpointing is False or config.trainer.fast_dev_run:
            config.checkpoint, config.last, options["enable_checkpointing"] = Callback(), Callback(), False
        if config.trainer.max_epochs is None and config.trainer.max_steps == -1 and not config.trainer.fast_dev_run:
            options["max_epochs"] = config.length.epochs
        else:
            config.length = Callback()

        loggers: list[Logger] = [MetricsFile(folder, stored_position(folder / LAST) if resumed else (0, 0))]
        callbacks: list[Callback] = [] if config.trainer.fast_dev_run else [RunStart(self._save_config), self._gallery]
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
        save_config(self.folder, text)
        if self._tracking:
            self._tracking.log_config(yaml.safe_load(text))

    def after_instantiate_classes(self) -> None:
        if self.trainer.precision not in _PRECISIONS:
            raise UserError(f"trainer.precision={self.trainer.precision} is not supported. Choose from {_PRECISIONS}.")

    def before_fit(self) -> None:
        require_last_step(self.trainer)
        if not isinstance(self.model, VQAModule):
            return
        settings = self.model.settings
        if settings.use_knowledge and settings.knowledge.index is None:
            folder = str(default_index(self.runs, self.datamodule))
            self.model.settings = replace(settings, knowledge=replace(settings.knowledge, index=folder))
            self.config.fit.model.init_args.network.knowledge.index = folder
        if self.model.lacks_captions:
            path = default_captioner(self.runs, self.datamodule, self.run.captioner_recipe, self.trainer)
            self.model.use_captioner(Checkpoint.read(path, "captioner"))
            self.config.fit.model.init_args.captioner = str(path)

    def fit(self, **arguments: Any) -> None:
        with redirect_stdout(sys.stderr):  # Lightning draws its bars on standard output
            self.trainer.fit(**arguments)
        if self.config.fit.trainer.fast_dev_run or not self.trainer.checkpoint_callback:
            return
        best = self._keeper.best_model_path
        if self._keeper.best_model_score is None:  # nothing was validated, and the work must not be lost
            best = self.trainer.strategy.broadcast(f"{self._keeper.dirpath}/final.ckpt")
            self.trainer.save_checkpoint(best, weights_only=False)
        for split in self.datamodule.splits_for("fit")[1:]:
            self._score(split, model=self.model, datamodule=self.datamodule, ckpt_path=best)
        if "test" in self.scores and self.trainer.is_global_zero and scores_all(self.trainer.limit_test_batches):
            add_scores(Path(best), self.datamodule.describe("test"), headline(self.scores["test"]))
        if self.run.link and self.trainer.is_global_zero:
            point_link(self.runs / self.run.link, Path(best))
        self._report(f"Best checkpoint: {best}")

    def validate(self, **arguments: Any) -> None:
        self._score("val", **arguments)
        self._report()

    def test(self, **arguments: Any) -> None:
        self._score("test", **arguments)
        self._report()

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

    def _score(self, split: str, **arguments: Any) -> None:
        run = self.trainer.validate if split == "val" else self.trainer.test
        arguments.update(verbose=False, weights_only=True)
        self.model.scores = {}
        with redirect_stdout(sys.stderr):
            run(**arguments)
        self.scores[split] = self.model.scores

    def _report(self, *notes: str) -> None:
        if self.folder:
            replace_file(self.folder / SCORES, json.dumps(self.scores, indent=2).encode())
            log.info("The run's report is %s", write_report(self.folder, self.model, self.scores, self._gallery))
            shown = {split: headline(scores) for split, scores in self.scores.items()}
            print(*([score_table(shown)] if shown else []), *notes, sep="\n")
