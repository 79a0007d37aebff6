"""What both tasks' data sets and batches share.

A batch is a set of images with all their captions or questions, so each image's features are read and projected
once. A data set builds a whole batch at a time, from arrays.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from vqa_enrich.inputs.photos import ImageTensors
from vqa_enrich.inputs.provenance import TrainingImages
from vqa_enrich.inputs.records import Split


class ScoredData(NamedTuple):
    """The split that a score is of."""

    description: str
    fingerprint: str
    as_typed: bool

    @classmethod
    def of(cls, split: Split[Any], trained_on: TrainingImages, unchecked: Sequence[str]) -> Self:
        seen = sum(trained_on.among(split.identities)) if split.may_share_photos else 0
        shared = f", with {seen:,} of its images shared with training" if seen else ""
        return cls(split.describe() + shared + caveat(unchecked), split.fingerprint, split.origin.as_typed)


def caveat(unchecked: Sequence[str]) -> str:
    """What follows the description of a score that these models had a part in."""
    return f", which {' and '.join(unchecked)} may have seen (training data unknown)" if unchecked else ""


@dataclass(kw_only=True)
class Batch(ABC):
    """Moves its own tensors, so that neither Lightning nor a DataLoader searches its records for more."""

    data: ScoredData | None = None  # unless it is for training
    # Ranks get different numbers of words or questions. With this factor on each one's mean loss, the mean of their
    # gradients is that of the whole step.
    weight: float = 1.0

    def to(self, device: torch.device | str) -> Self:
        on_gpu = torch.device(device).type == "cuda"
        return self._with_tensors(lambda tensor: tensor.to(device, non_blocking=on_gpu))

    def pin_memory(self) -> Self:
        return self._with_tensors(Tensor.pin_memory)

    @abstractmethod
    def _with_tensors(self, change: Callable[[Tensor], Tensor]) -> Self: ...


class ByImage[AnyBatch: Batch](Dataset[int], ABC):
    """An item is an image's number, and `collate` makes the batch: `DataLoader(data, 32, collate_fn=data.collate)`."""

    loss_terms: np.ndarray  # [images]: how many words or questions each adds to the mean loss

    def __init__(self, features: ImageTensors, counts: np.ndarray) -> None:
        self._features, self._counts = features, counts
        self._starts = counts.cumsum() - counts

    def __len__(self) -> int:
        return len(self._counts)

    def __getitem__(self, image: int) -> int:
        return range(len(self))[image]

    @abstractmethod
    def collate(self, images: Sequence[int] | np.ndarray) -> AnyBatch: ...

    def _items_of(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each item of these images: its position in the split, its image's in the batch, its own in that."""
        counts = self._counts[images]
        image, turn = np.nonzero(np.arange(counts.max()) < counts[:, None])
        return self._starts[images][image] + turn, image, turn
