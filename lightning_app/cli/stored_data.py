"""The data of a checkpoint's own training, for a command that names no other."""

import logging
import sys
from pathlib import Path
from typing import Any

from data_modules.coco import CocoDataModule
from data_modules.flickr8k import Flickr8kDataModule
from data_modules.own import OwnDataModule
from data_modules.public import PublicDataModule
from data_modules.vqa import VQADataModule
from lightning_app.recipes import names_own_data
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.errors import UserError

log = logging.getLogger(__name__)

_OURS = (CocoDataModule, Flickr8kDataModule, OwnDataModule, VQADataModule)
_NAMING = ("--dataset", "--data", "--data.class_path", "--data.dataset", "--data.init_args.dataset")


def names_data(options: list[str]) -> bool:
    pairs = (option.partition("=")[::2] for option in options)
    return any(name in _NAMING or (name == "--config" and names_own_data(value)) for name, value in pairs)


def stored_data(checkpoint: Checkpoint) -> dict[str, Any]:
    """A config's `data` section. Nothing is downloaded unless the data root of that training is still there."""
    if not (stored := checkpoint.manifest.data):
        log.info("%s doesn't name its data, so the recipe's is used if it is here. Or add --dataset", checkpoint.source)
        default = VQADataModule if checkpoint.manifest.task == "vqa" else Flickr8kDataModule
        return {"data": {"class_path": _path_of(default), "init_args": {"download": False}}}
    module, _, name = stored.class_path.rpartition(".")
    known = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if not (known in _OURS or (isinstance(known, type) and issubclass(known, PublicDataModule))):
        raise UserError(
            f"{checkpoint.source} was trained on {stored.class_path}. Add --plugin FILE.py with the file that has that "
            "class, or name other data with --dataset."
        )
    arguments = dict(stored.init_args)
    if not Path(str(arguments.get("root", "data"))).is_dir():  # as on another machine
        arguments |= {"root": "data", "download": False}
    return {"data": {"class_path": stored.class_path, "init_args": arguments}}


def _path_of(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"
