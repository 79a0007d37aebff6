import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_modules.batches import ByImage
from data_modules.features import NoFeatures
from data_modules.steps import StepSampler, TrainingSteps


class Positions(ByImage):
    def __init__(self, counts):
        super().__init__(NoFeatures(), np.array(counts))
        self.loss_terms = np.array(counts)

    def batch(self, images):
        return images.tolist()


@given(st.lists(st.integers(1, 9), min_size=1, max_size=30), st.integers(1, 4), st.integers(1, 5), st.integers(0, 3))
def test_ranks_share_each_step_of_one_process(counts, batch_size, ranks, epoch):
    alone = TrainingSteps(Positions(counts), batch_size * ranks, 0, 1, seed=1)
    shared = [TrainingSteps(Positions(counts), batch_size, rank, ranks, seed=1) for rank in range(ranks)]
    numbers = list(StepSampler(alone, epoch, 0))
    assert sorted(image for number in numbers for image in alone[number].batch) == list(range(len(counts)))
    for number in numbers:
        shares = [steps[number] for steps in shared]
        assert all(share.batch for share in shares) and sum(share.weight for share in shares) == pytest.approx(ranks)
        assert sorted(image for batch, weight in shares if weight for image in batch) == sorted(alone[number].batch)


def test_a_sampler_skips_in_its_first_epoch_only_and_epochs_differ():
    steps = TrainingSteps(Positions([1] * 40), 10, 0, 1, seed=0)
    sampler = StepSampler(steps, 2, 3)
    assert list(sampler) == [11]
    sampler.set_epoch(3)
    assert list(sampler) == [12, 13, 14, 15] and steps[8].batch != steps[12].batch
