"""Which images each rank reads at each step.

An epoch's order follows from the seed and the epoch alone. So a loader's whole state is how far it has come, and two
ranks with a batch of 16 train on what one does with a batch of 32.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from vqa_enrich.preprocessing.batches import Batch, ByImage

Step = tuple[int, int]  # its epoch, and how many of that epoch's images come before it


class TrainingSteps(Dataset[Batch]):
    """Gives one rank's share of a step."""

    def __init__(self, images: ByImage[Any], batch_size: int, rank: int, ranks: int, seed: int) -> None:
        self.images, self.step_size = images, batch_size * ranks
        self.rank, self.ranks, self._seed = rank, ranks, seed
        self._epoch, self._order = -1, np.empty(0, int)

    def __len__(self) -> int:
        return math.ceil(len(self.images) / self.step_size)

    def __getitem__(self, step: Step) -> Batch:
        epoch, start = step
        if epoch != self._epoch:
            self._epoch, self._order = epoch, np.random.default_rng([self._seed, epoch]).permutation(len(self.images))
        everyone = self._order[start : start + self.step_size]
        ours, terms = everyone[self.rank :: self.ranks], self.images.loss_terms
        # A rank with no image must still take the step, and its weight is zero.
        batch: Batch = self.images.collate(ours if len(ours) else everyone[:1])
        batch.weight = float(self.ranks * terms[ours].sum() / terms[everyone].sum())
        return batch


class StepSampler(DistributedSampler[Step]):
    """The steps that are left of an epoch. Lightning would replace any other kind of sampler."""

    def __init__(self, steps: TrainingSteps) -> None:
        super().__init__(steps, steps.ranks, steps.rank, shuffle=False)
        self._steps = steps
        self.images_done = self.batches_done = 0

    def set_epoch(self, epoch: int) -> None:
        if epoch != self.epoch:
            self.epoch, self.images_done, self.batches_done = epoch, 0, 0

    def __iter__(self) -> Iterator[Step]:
        return iter([(self.epoch, start) for start in self._starts()])

    def __len__(self) -> int:
        """Of the whole epoch, whose earlier batches may have had another size."""
        return self.batches_done + len(self._starts()) if self._starts() else len(self._steps)

    def _starts(self) -> range:
        return range(self.images_done, len(self._steps.images), self._steps.step_size)


class TrainingLoader(DataLoader[Batch]):
    """A stateful loader: Lightning stores its position in each checkpoint. Each new pass is the next epoch.

    torchdata's StatefulDataLoader counts batches, so it can't go on with other devices or another batch size.
    """

    dataset: TrainingSteps
    sampler: StepSampler
    _is_resuming = False

    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        sampler = self.sampler
        if sampler.batches_done and not self._is_resuming:
            sampler.set_epoch(sampler.epoch + 1)
        self._is_resuming = False
        for batch in super().__iter__():  # counted here, since workers read ahead
            sampler.images_done += self.dataset.step_size
            sampler.batches_done += 1
            yield batch

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.sampler.epoch, "images": self.sampler.images_done, "batches": self.sampler.batches_done}

    def load_state_dict(self, state: dict[str, int]) -> None:
        sampler, self._is_resuming = self.sampler, True
        sampler.epoch, sampler.images_done, sampler.batches_done = state["epoch"], state["images"], state["batches"]


class WholeBatches(Dataset[Batch]):
    """A split's batches in order. Ranks share out whole ones, so even the rounding is that of one process."""

    def __init__(self, images: ByImage[Any], batch_size: int) -> None:
        self._images, self._batch_size = images, batch_size

    def __len__(self) -> int:
        return math.ceil(len(self._images) / self._batch_size)

    def __getitem__(self, number: int) -> Batch:
        start = number * self._batch_size
        return self._images.collate(np.arange(start, min(start + self._batch_size, len(self._images))))
