"""The models and all that a trained one needs, in plain PyTorch. Start at `load`."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

from vqa_enrich.errors import UserError
from vqa_enrich.folders import photos_in

if TYPE_CHECKING:
    from vqa_enrich.inference.model import TrainedModel

__all__ = ["UserError", "load", "photos_in"]


def load(
    path: str | PathLike[str], device: str | None = None, index: str | PathLike[str] | None = None
) -> TrainedModel:
    """Open a checkpoint or an export for `caption` and `ask`, on the GPU if there is one.

    `index` is the model's knowledge index, if it has one and that has moved.
    """
    from vqa_enrich.inference.model import TrainedModel  # here, so that importing the package doesn't import torch

    return TrainedModel(path, device, index)
