"""Writing and reading checkpoint files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from lightning_app.output.saving import replacing
from lightning_app.training.measured import Measured, score_entries
from vqa_enrich.checkpoints.checkpoint import read_entries
from vqa_enrich.checkpoints.exported import MANIFEST_KEY


class WholeCheckpoints(TorchCheckpointIO):
    """Lightning's own writer goes through the system's temporary folder, and copies if that is on another disk."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with replacing(Path(path)) as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # torch buries a failed write under an error of its own
                raise error.__context__ or error from None

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        return read_entries(Path(path), mapped=False)


def save_with_scores(source: Path, target: Path, by_split: Mapping[str, Measured]) -> None:
    checkpoint = read_entries(source, mapped=False)
    checkpoint[MANIFEST_KEY] |= score_entries(by_split)
    WholeCheckpoints().save_checkpoint(checkpoint, target)
