import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vqa_enrich.metrics.bootstrap import paired_bootstrap


def test_the_interval_is_that_of_resampling_images_one_by_one():
    rng = np.random.default_rng(1)
    questions = rng.integers(1, 6, 400)
    gains = rng.choice([-1, 0, 1], 400, p=[0.1, 0.7, 0.2]) * questions  # an image's questions move together
    drawn = rng.integers(400, size=(20_000, 400))
    expected = np.percentile(100 * gains[drawn].sum(1) / questions[drawn].sum(1), [2.5, 97.5])
    assert paired_bootstrap(gains.tolist(), questions.tolist())[1:] == pytest.approx(expected, abs=0.3)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.floats(-1, 1), st.integers(1, 5)), min_size=1, max_size=20))
def test_the_interval_lies_within_the_images_own_gains(images):
    difference, low, high = paired_bootstrap([gain * count for gain, count in images], [count for _, count in images])
    gains = [100 * gain for gain, _ in images]
    assert min(gains) - 1e-6 <= min(low, difference) and low <= high and max(high, difference) <= max(gains) + 1e-6
