"""A score with its count and its 95% interval.

An interval covers the choice of photos, not the seed of training. The questions on one photo are not independent, and
neither are the photos of one patient, so each item names its group.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from math import fsum, sqrt
from typing import NamedTuple

_Z = 1.96
_PARTS = ("low", "high", "count")


class Estimate(NamedTuple):
    """Times 100."""

    value: float
    low: float
    high: float
    count: int  # type: ignore[assignment]  # the questions or photos behind it


def mean_credit(credits: Sequence[float], groups: Sequence[Hashable]) -> Estimate:
    """Wilson's interval, for as many independent questions as would vary as much (Korn and Graubard, 1998).

    A bootstrap would call four right answers of four "100 to 100".
    """
    count, mean = len(credits), fsum(credits) / len(credits)
    residuals: defaultdict[Hashable, float] = defaultdict(float)
    for credit, group in zip(credits, groups, strict=True):
        residuals[group] += credit - mean
    size: float = len(residuals)  # if each group's questions all went together
    if size > 1 and 0 < mean < 1:
        variance = fsum(residual**2 for residual in residuals.values()) * size / (size - 1) / count**2
        seen = max(1 / count, variance / (mean * (1 - mean)))
        # A few groups can hide how far their questions go together, so two more are taken to do so fully.
        size = (size + 2) / (size * seen + 2 / size) * (_Z / t_quantile(len(residuals) - 1)) ** 2
    pull = _Z**2 / size
    centre, margin = mean + pull / 2, sqrt(pull * mean * (1 - mean) + pull**2 / 4)
    low, high = max(0, centre - margin) / (1 + pull), min(1, (centre + margin) / (1 + pull))
    return Estimate(100 * mean, 100 * low, 100 * high, count)


def t_quantile(degrees: int) -> float:
    """Student's, at 97.5%. Fisher's series spares `score` the import of SciPy."""
    return 12.71 if degrees == 1 else _Z + 2.372 / degrees + 2.823 / degrees**2 + 2.556 / degrees**3 + 1.59 / degrees**4


def flat(estimates: Mapping[str, Estimate]) -> dict[str, float]:
    """As files have them: `cider`, then `low/cider`, `high/cider` and `count/cider`."""
    values = {name: estimate.value for name, estimate in estimates.items()}
    return values | {f"{part}/{name}": getattr(e, part) for name, e in estimates.items() for part in _PARTS}


def headline(scores: Mapping[str, float]) -> dict[str, float]:
    """Flat scores without those by question type, whose 65 rows would bury the others."""
    return {name: value for name, value in scores.items() if "question_type/" not in name}


def values_of(scores: Mapping[str, float]) -> dict[str, float]:
    """Flat scores without their intervals and counts."""
    return {name: value for name, value in scores.items() if not name.startswith(tuple(f"{p}/" for p in _PARTS))}


def cells_of(scores: Mapping[str, float], name: str) -> list[str]:
    """One of some flat scores as text: its value, its interval and its count. An old checkpoint has the first alone."""
    if f"count/{name}" not in scores:
        return [f"{scores[name]:.2f}", "", ""]
    low, high, count = (scores[f"{part}/{name}"] for part in _PARTS)
    return [f"{scores[name]:.2f}", f"{low:.1f} to {high:.1f}", f"{count:,.0f}"]
