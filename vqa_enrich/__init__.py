"""The models and all that a trained one needs, in plain PyTorch. Start at `load`."""

from __future__ import annotations

from collections.abc import Iterable
from os import PathLike
from typing import TYPE_CHECKING

from vqa_enrich.errors import UserError
from vqa_enrich.folders import photos_in
from vqa_enrich.plugins import import_plugins, register

if TYPE_CHECKING:
    from vqa_enrich.inference.model import TrainedModel

__all__ = ["UserError", "load", "photos_in", "register"]


def load(
    path: str | PathLike[str],
    device: str | None = None,
    index: str | PathLike[str] | None = None,
    plugins: Iterable[str | PathLike[str]] = (),
    replier: str | PathLike[str] | None = None,
) -> TrainedModel:
    """Open a checkpoint, or an export's folder or hub id, for `caption` and `ask`, on the GPU if there is one.

    `index` is the model's knowledge index, if it has one and that has moved. `plugins` are the .py files of any
    classes of your own that the model uses, unless you have imported them. `replier` is the hub id or folder of a
    transformers model, which is asked where the network is unsure.
    """
    from vqa_enrich.inference.model import TrainedModel  # here, so that importing the package doesn't import torch

    import_plugins(plugins)
    return TrainedModel(path, device, index, replier)
