"""`fit`, `validate`, `test` and `predict`: stock LightningCLI, with a folder and a report for each run."""

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import Callback, EarlyStopping, ModelCheckpoint, ProgressBar, TQDMProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.utilities import rank_zero_only

from data_modules.base import PhotoDataModule
from lightning_app.arguments import parse_over_checkpoint
from lightning_app.default_captioner import default_captioner
from lightning_app.default_index import default_index
from lightning_app.length import TrainingLength
from lightning_app.optimization import require_last_step
from lightning_app.runs import RunSettings, SaveConfig, claim_folder, point_link
from lightning_app.tables import score_table
from lightning_app.task import TaskModule
from lightning_app.vqa import VQAModule
from vqa_enrich.checkpoint import Checkpoint
from vqa_enrich.errors import UserError
from vqa_enrich.hardware import best_device, has_bfloat16
from vqa_enrich.metrics.accumulators import headline

_PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")  # those that keep the weights in float32


class TrainingCLI(LightningCLI):
    model: TaskModule[Any, Any]
    datamodule: PhotoDataModule[Any]

    def __init__(self, args: Sequence[str]) -> None:
        self.folder: Path | None = None
        self.scores: dict[str, dict[str, float]] = {}
        parsing = {"exit_on_error": False, "allow_abbrev": False}
        try:
            super().__init__(
                TaskModule,
                PhotoDataModule,
                subclass_mode_model=True,
                subclass_mode_data=True,
                save_config_callback=SaveConfig,
                save_config_kwargs={"save_to_log_dir": False},
                trainer_defaults={
                    "default_root_dir": "runs",
                    "devices": 1,
                    "num_sanity_val_steps": 0,
                    "enable_model_summary": False,
                    "log_every_n_steps": 10,
                },
                seed_everything_default=0,
                parser_kwargs={"prog": "vqa-enrich", **parsing, **{name: dict(parsing) for name in self.subcommands()}},
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,  # a checkpoint's manifest has its settings
                args=list(args),
            )
        finally:
            if self.folder:
                with suppress(OSError):  # only an empty folder goes: that of a run which never began
                    self.folder.rmdir()

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--base", type=str | None, help="In a config file: another one, which is read first.")
        parser.add_argument("--run", type=RunSettings, default=RunSettings())
        parser.add_lightning_class_args(TrainingLength, "length")
        parser.add_lightning_class_args(ModelCheckpoint, "checkpoint")
        parser.add_lightning_class_args(EarlyStopping, "early_stopping")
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
        self.config, self._checkpoint = parse_over_checkpoint(parser, args)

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
            self.model.restore(self._checkpoint)
        self.model.require_suitable(self.datamodule, [config.checkpoint.monitor, config.early_stopping.monitor])

        label = "-".join([self.model.task, self.datamodule.dataset, str(self.subcommand)]).removesuffix("-fit")
        self.folder = rank_zero_only(claim_folder)(self.runs, self.run.name, label)
        folder = self.folder or self.runs  # other ranks write nothing

        self._keeper: ModelCheckpoint = config.checkpoint
        self._keeper.dirpath = self._keeper.dirpath or str(folder.resolve() / "checkpoints")
        if self.datamodule.train_on_val:  # no score can choose, so each epoch replaces the last
            self._keeper.monitor, self._keeper.filename = None, "final"
        if self.subcommand != "fit" or config.trainer.enable_checkpointing is False:
            config.checkpoint, options["enable_checkpointing"] = Callback(), False
        if config.trainer.max_epochs is None and config.trainer.max_steps == -1 and not config.trainer.fast_dev_run:
            options["max_epochs"] = config.length.epochs
        else:
            config.length = Callback()
        return super().instantiate_trainer(**options, **_automatic_options(config.trainer, folder))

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
            path = default_captioner(self.runs, self.datamodule, self.run.captioner_recipe)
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
            rows = {next(iter(row.values())): row for batches in ranks for batch in batches for row in batch}
            path = self.folder / "results.json"
            path.write_text(json.dumps(list(rows.values())))
            print(path)

    def _score(self, split: str, **arguments: Any) -> None:
        run = self.trainer.validate if split == "val" else self.trainer.test
        arguments.update(verbose=False, weights_only=True)
        self.model.scores = {}
        with redirect_stdout(sys.stderr):
            run(**arguments)
        self.scores[split] = self.model.scores

    def _report(self, *notes: str) -> None:
        if self.folder:
            (self.folder / "scores.json").write_text(json.dumps(self.scores, indent=2))
            shown = {split: headline(scores) for split, scores in self.scores.items()}
            print(*([score_table(shown)] if shown else []), *notes, sep="\n")


def _automatic_options(given: Any, folder: Path) -> dict[str, Any]:
    """The trainer's options that depend on the run's folder or the machine, where the user left them open."""
    options: dict[str, Any] = {"default_root_dir": folder}
    if given.logger in (None, True):
        options["logger"] = CSVLogger(folder, name="", version="")
    callbacks = given.callbacks if isinstance(given.callbacks, list) else list(filter(None, [given.callbacks]))
    if given.enable_progress_bar is not False and not any(isinstance(c, ProgressBar) for c in callbacks):
        options["callbacks"] = [*callbacks, TQDMProgressBar()]
    if given.precision is None and has_bfloat16(torch.device("cpu") if given.accelerator == "cpu" else best_device()):
        options["precision"] = "bf16-mixed"
    return options
