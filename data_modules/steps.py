"""Which images each rank reads at each step.

A step's images follow from the seed, the epoch and the step alone. So a run can start again at any step, and two
ranks with a batch of 16 train on what one does with a batch of 32.
"""

import math
from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from torch.utils.data import Dataset, DistributedSampler

from data_modules.batches import ByImage

Batch = TypeVar("Batch")


class Share(NamedTuple, Generic[Batch]):
    """A rank's part of a training step."""

    batch: Batch
    # Ranks get different numbers of words or questions. With this factor on each one's mean loss, the mean of their
    # gradients is that of the whole step.
    weight: float


class TrainingSteps(Dataset[Share[Any]]):
    """Indexed by the number of the batch, counted over all epochs."""

    def __init__(self, images: ByImage, batch_size: int, rank: int, ranks: int, seed: int) -> None:
        self._images, self._step_size = images, batch_size * ranks
        self.rank, self.ranks, self._seed = rank, ranks, seed
        self._epoch, self._order = -1, np.empty(0, int)

    def __len__(self) -> int:
        return math.ceil(len(self._images) / self._step_size)

    def __getitem__(self, number: int) -> Share[Any]:
        epoch, step = divmod(number, len(self))
        if epoch != self._epoch:
            self._epoch, self._order = epoch, np.random.default_rng([self._seed, epoch]).permutation(len(self._images))
        everyone = self._order[step * self._step_size :][: self._step_size]
        ours, terms = everyone[self.rank :: self.ranks], self._images.loss_terms
        weight = self.ranks * terms[ours].sum() / terms[everyone].sum()
        # A rank with no image must still take the step, and its weight is zero.
        return Share(self._images.batch(ours if len(ours) else everyone[:1]), float(weight))


class StepSampler(DistributedSampler[int]):
    """Numbers an epoch's batches, leaving out those before `start`. Lightning replaces any other kind of sampler."""

    def __init__(self, steps: TrainingSteps, epoch: int, start: int) -> None:
        super().__init__(steps, steps.ranks, steps.rank, shuffle=False)
        self.epoch, self.num_samples = epoch, len(steps)
        self._first = epoch * len(steps) + start

    def __iter__(self) -> Iterator[int]:
        return iter(range(max(self._first, self.epoch * len(self)), (self.epoch + 1) * len(self)))


class WholeBatches(Dataset[Any]):
    """For scoring. Ranks share out whole batches, so even the rounding is that of one process."""

    def __init__(self, images: ByImage, batch_size: int) -> None:
        self._images, self._batch_size = images, batch_size

    def __len__(self) -> int:
        return math.ceil(len(self._images) / self._batch_size)

    def __getitem__(self, number: int) -> Any:
        start = number * self._batch_size
        return self._images.batch(np.arange(start, min(start + self._batch_size, len(self._images))))
