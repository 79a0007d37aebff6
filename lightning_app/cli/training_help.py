"""The `--help` of `fit` and its kin. Lightning's own parser takes seconds to build, and lists hundreds of options."""

import argparse
import ast
from importlib.util import find_spec
from pathlib import Path

import docstring_parser

from lightning_app.recipes import dataset_names

_DATA_MODULES = {
    "any data": "data_modules.base.PhotoDataModule",
    "a table of your own": "data_modules.own.OwnDataModule",
    "vqa1, vqa2 and okvqa": "data_modules.vqa.VQADataModule",
}
DESCRIBED_IN_FULL = (
    "--help",
    "--model.help=lightning_app.captioner.CaptionerModule",
    "--model.help=lightning_app.vqa.VQAModule",
    "--data.help=data_modules.own.OwnDataModule",
    "--data.help=data_modules.vqa.VQADataModule",
)


def describe_training(parser: argparse.ArgumentParser, fits: bool) -> None:
    parser.add_argument("--config", metavar="RECIPE", help="a YAML file, or a shipped one such as captioner/default")
    parser.add_argument("--dataset", metavar="NAME_OR_TABLE", help=f"{', '.join(dataset_names())}, or your own file")
    parser.add_argument("--ckpt_path", metavar="FILE", help="a checkpoint")
    if fits:
        parser.add_argument("--start_from", metavar="MODEL", help="train a checkpoint or an export on new data")
        parser.add_argument("--resume", metavar="FOLDER", help="go on with a run that was stopped")
    parser.add_argument("--plugin", metavar="FILE.py", help="classes of your own, such as a text source or a data set")
    parser.add_argument("--SECTION.SETTING", metavar="VALUE", help="such as --trainer.max_epochs=3 or --data.root=data")
    parser.add_argument("--print_config", action="store_true", help="list every setting with its value")
    parser.add_argument(
        "--help-all", action="store_true", help="describe every option, the models' and the trainer's too"
    )
    for title, class_path in _DATA_MODULES.items():
        group = parser.add_argument_group(f"options for {title}")
        for setting in docstring_parser.parse(_docstring_of(class_path)).params:
            group.add_argument(f"--data.{setting.arg_name}", metavar="VALUE", help=setting.description)


def _docstring_of(class_path: str) -> str:
    """From its source, since importing it would import torch."""
    module, _, name = class_path.rpartition(".")
    spec = find_spec(module)
    assert spec and spec.origin
    classes = (node for node in ast.parse(Path(spec.origin).read_bytes()).body if isinstance(node, ast.ClassDef))
    return ast.get_docstring(next(node for node in classes if node.name == name)) or ""
