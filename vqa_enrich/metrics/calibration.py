"""Do confidences match how often the answers are right?"""

import numpy as np
from numpy.typing import ArrayLike

_BINS = 10


def expected_calibration_error(confidences: ArrayLike, credits: ArrayLike) -> float:
    """From 0 to 1: the gap between mean confidence and mean credit in ten equal bins, weighted by their questions."""
    confidences = np.asarray(confidences, float)
    bins = np.minimum(confidences * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidences - np.asarray(credits, float))).sum() / len(bins))
