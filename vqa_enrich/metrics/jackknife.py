"""Intervals for scores that are no plain mean, such as BLEU: how far does each move when some photos are left out?"""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from vqa_enrich.metrics.intervals import Estimate, t_quantile

_MOST_BLOCKS = 200
_UNSEEN_GROUPS = 3.7  # where all groups score alike, as many more might yet have differed (-ln 0.025)


def jackknife(
    score: Callable[[np.ndarray], dict[str, float]],
    statistics: np.ndarray,
    groups: ArrayLike,
    highest: Mapping[str, float] = {},
) -> dict[str, Estimate]:
    """`score` takes the sum of some rows of `statistics` [items, columns], and gives 0 to 100, or to `highest`."""
    distinct, group = np.unique(groups, return_inverse=True)
    sums = np.stack([np.bincount(group % _MOST_BLOCKS, column) for column in statistics.T], 1)
    total, blocks = statistics.sum(0), len(sums)
    without_each = [score(total - left_out) for left_out in sums] if blocks > 1 else []
    estimates = {}
    for name, value in score(total).items():
        top, spread = highest.get(name, 100), float(np.std([scores[name] for scores in without_each] or 0))
        if spread > 1e-9:
            margin = t_quantile(blocks - 1) * spread * (blocks - 1) ** 0.5
        else:
            margin = top * _UNSEEN_GROUPS / len(distinct)
        estimates[name] = Estimate(value, max(0, value - margin), min(top, value + margin), len(group))
    return estimates
