"""Do confidences match how often the answers are right?"""

import numpy as np
from numpy.typing import ArrayLike

from vqa_enrich.metrics.intervals import Estimate
from vqa_enrich.metrics.jackknife import jackknife

_BINS = 10


def expected_calibration_error(confidences: ArrayLike, credits: ArrayLike, groups: ArrayLike) -> Estimate:
    """The gap between mean confidence and mean credit in ten equal bins, weighted by their questions."""
    confidences = np.asarray(confidences, float)
    bins = np.minimum(confidences * _BINS, _BINS - 1).astype(int)
    gaps = np.eye(_BINS)[bins] * (confidences - np.asarray(credits, float))[:, None]
    statistics = np.column_stack([np.ones(len(bins)), gaps])
    return jackknife(lambda sums: {"error": 100 * float(np.abs(sums[1:]).sum() / sums[0])}, statistics, groups)["error"]
