from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_modules.loading.steps import StepSampler, TrainingLoader, TrainingSteps
from vqa_enrich.inputs.photos import NoFeatures
from vqa_enrich.preprocessing.batches import ByImage


class Positions(ByImage):
    def __init__(self, counts):
        super().__init__(NoFeatures(), np.array(counts))
        self.loss_terms = np.array(counts)

    def collate(self, images):
        return SimpleNamespace(images=images.tolist())


def loader(counts, batch_size, rank=0, ranks=1):
    steps = TrainingSteps(Positions(counts), batch_size, rank, ranks, seed=1)
    return TrainingLoader(steps, batch_size=None, sampler=StepSampler(steps))


def images(batches):
    return [image for batch in batches for image in batch.images]


@given(st.lists(st.integers(1, 9), min_size=1, max_size=30), st.integers(1, 4), st.integers(1, 5))
def test_ranks_share_each_step_of_one_process(counts, batch_size, ranks):
    alone = list(loader(counts, batch_size * ranks))
    assert sorted(images(alone)) == list(range(len(counts)))
    for whole, *shares in zip(alone, *(loader(counts, batch_size, rank, ranks) for rank in range(ranks)), strict=True):
        assert all(share.images for share in shares) and sum(share.weight for share in shares) == pytest.approx(ranks)
        assert sorted(images(share for share in shares if share.weight)) == sorted(whole.images)


@given(st.integers(1, 7), st.integers(1, 7), st.integers(1, 5))
def test_a_loader_goes_on_from_the_same_image_at_any_batch_size(before, after, steps):
    unbroken, stopped, resumed = (loader([1] * 40, size) for size in (before, before, after))
    first, second, third = (images(unbroken) for _ in range(3))
    assert images(stopped) == first != second
    batches = iter(stopped)
    done = images(next(batches) for _ in range(steps))

    resumed.load_state_dict(stopped.state_dict())
    length, rest = len(resumed), list(resumed)
    assert done + images(rest) == second and length == steps + len(rest)
    assert images(resumed) == third and len(resumed) == -(-40 // after)
