"""The parser of `fit`, `validate`, `test` and `predict`: LightningCLI, with a run's own sections."""

from collections.abc import Sequence
from typing import Any

from jsonargparse import Namespace
from lightning import Trainer
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from data_modules.base import PhotoDataModule
from lightning_app.cli.arguments import parse_command
from lightning_app.runs.folders import RunSettings
from lightning_app.runs.request import Request
from lightning_app.training.best_checkpoint import BestCheckpoint
from lightning_app.training.last_checkpoint import LastCheckpoint
from lightning_app.training.length import TrainingLength
from lightning_app.training.task import TaskModule
from vqa_enrich.errors import UserError, root_cause


class TrainingCLI(LightningCLI):
    """Parses, seeds and instantiates. The run makes the Trainer, whose epochs and callbacks depend on the data."""

    request: Request

    def __init__(self, command: str, options: Sequence[str]) -> None:
        self._command = command
        super().__init__(
            TaskModule,
            PhotoDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            seed_everything_default=0,
            parser_kwargs={"prog": f"vqa-enrich {command}", "exit_on_error": False, "allow_abbrev": False},
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,  # a checkpoint's manifest has its settings
            run=False,  # with subcommands, Lightning would import any class that a checkpoint's `hyper_parameters` name
            args=list(options),
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_method_arguments(Trainer, self._command, skip=set(self.subcommands()[self._command]))
        parser.add_argument("--base", type=str | None, help="In a config file: another one, which is read first.")
        parser.add_argument("--dataset", type=str | None, help="A data set's name, such as coco, or your own table.")
        parser.add_argument("--start_from", type=str | None, help="A checkpoint or export: train it on new data.")
        parser.add_argument("--resume", type=str | None, help="A run's folder: go on from its last checkpoint.")
        parser.add_argument("--plugin", type=list[str] | str | None, help="A .py file with classes of your own.")
        parser.add_argument("--run", type=RunSettings, default=RunSettings())
        parser.add_argument("--length", type=TrainingLength, default=TrainingLength())
        # These have sections of their own, so that --trainer.callbacks adds to them. conf/trainer/ has their values.
        parser.add_class_arguments(BestCheckpoint, "checkpoint", instantiate=False)
        parser.add_class_arguments(EarlyStopping, "early_stopping")
        parser.add_class_arguments(LastCheckpoint, "last")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self._parsed = parse_command(parser, self._command, args)
        self.config = self._parsed.config

    def instantiate_classes(self) -> None:
        objects, (config, checkpoint, is_resumed, saved) = self._instantiate(self.config), self._parsed
        for name, value in saved.items():
            config[name] = value

        def dump(config: Namespace) -> str:
            return self.parser.dump(config, skip_unset=False, skip_validation=True)

        def trainer_options() -> dict[str, Any]:
            without_others = Namespace(vars(config) | {"model": None, "data": None})
            return vars(self._instantiate(without_others).trainer)

        self.request = Request(self._command, config, objects, checkpoint, is_resumed, dump, trainer_options)

    def _instantiate(self, config: Namespace) -> Namespace:
        try:
            return self.parser.instantiate(config)
        except ValueError as error:  # jsonargparse wraps what __init__ raises
            raise UserError(str(root_cause(error))) from error
