"""Intervals for scores that are no plain mean, such as BLEU: how far does each move when some photos are left out?"""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from vqa_enrich.metrics.intervals import Estimate, t_quantile

_MOST_BLOCKS = 200


def jackknife(
    score: Callable[[np.ndarray], dict[str, float]],
    statistics: np.ndarray,
    groups: ArrayLike,
    highest: Mapping[str, float] = {},
) -> dict[str, Estimate]:
    """`score` takes the sum of some rows of `statistics` [items, columns], and gives 0 to 100, or to `highest`."""
    block = np.unique(groups, return_inverse=True)[1] % _MOST_BLOCKS
    sums = np.stack([np.bincount(block, column) for column in statistics.T], 1)
    total, blocks = statistics.sum(0), len(sums)
    without_each = [score(total - left_out) for left_out in sums] if blocks > 1 else []
    estimates = {}
    for name, value in score(total).items():
        margin = np.inf
        if without_each:
            margin = (
                t_quantile(blocks - 1) * float(np.std([scores[name] for scores in without_each])) * (blocks - 1) ** 0.5
            )
        estimates[name] = Estimate(
            value, max(0, value - margin), min(highest.get(name, 100), value + margin), len(block)
        )
    return estimates
