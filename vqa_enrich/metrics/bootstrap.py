"""How sure is it that one model beats another on the same questions?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_RESAMPLES = 10_000


class Difference(NamedTuple):
    """In points of accuracy, with a 95% interval."""

    difference: float
    low: float
    high: float


def paired_bootstrap(gains: Sequence[float], questions: Sequence[int]) -> Difference:
    """For each image: one model's summed credit minus the other's, and its number of questions.

    Whole images are resampled, since the questions on one are not independent. The interval covers the choice
    of images, not the seeds of training.
    """
    # Images of one kind can be drawn as a count, so the time doesn't grow with the images.
    kinds, images = np.unique(np.column_stack([np.round(gains, 9), questions]), axis=0, return_counts=True)
    rng, shares = np.random.default_rng(0), images / images.sum()
    totals = np.concatenate([rng.multinomial(images.sum(), shares, 100) @ kinds for _ in range(_RESAMPLES // 100)])
    low, high = np.percentile(100 * totals[:, 0] / totals[:, 1], [2.5, 97.5]).tolist()
    return Difference(100 * sum(gains) / sum(questions), low, high)
