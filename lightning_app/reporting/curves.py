"""A run's learning curves, and what they say of its training."""

import csv
from collections.abc import Mapping
from math import isfinite
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from vqa_enrich.streams import in_batches

_MOST_POINTS = 200


class Curve(NamedTuple):
    steps: list[int]
    epochs: list[int]
    values: list[float]

    @property
    def points(self) -> list[tuple[float, float]]:
        """Each coordinate from 0 to 1."""
        low, span = min(self.values), max(self.values) - min(self.values)
        pairs = zip(self.steps, self.values, strict=True)
        return [(step / self.steps[-1], (value - low) / span if span else 0.5) for step, value in pairs]


def read_curves(metrics: Path, steps: int) -> dict[str, Curve]:
    """By their logged names, over a fit of so many steps."""
    if not metrics.exists():
        return {}
    with metrics.open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if int(row["step"]) < steps]  # the chosen model's scores come after
    curves = {}
    for name in (name for name in (rows[0] if rows else ()) if "/" in name and not name.startswith("test/")):
        logged = [row for row in rows if row[name] and isfinite(float(row[name]))]
        if groups := list(in_batches(logged, max(1, -(-len(logged) // _MOST_POINTS)))):
            ends = ([int(group[-1].get(key) or 0) + 1 for group in groups] for key in ("step", "epoch"))
            curves[name] = Curve(next(ends), next(ends), [fmean(float(row[name]) for row in group) for group in groups])
    return curves


def how_it_went(curves: Mapping[str, Curve], score: str, noise: float) -> str:
    """The best epoch, and whether the run overfit. A fall of under `noise` says nothing."""
    curve, loss = curves.get(f"val/{score}"), curves.get("train/loss")
    if not curve or len(curve.values) < 2:
        return "No two epochs were validated, so it is unknown which was best and whether the run overfit."
    best, last = max(curve.values), curve.values[-1]
    place = max(place for place, value in enumerate(curve.values) if value == best)
    told = f"The best epoch was number {curve.epochs[place]} of {curve.epochs[-1]}."
    if best - last <= noise:
        return f"{told} There is no sign of overfitting."
    fall = f"validation then fell from {best:.1f} to {last:.1f}"
    early = (
        [value for step, value in zip(loss.steps, loss.values, strict=True) if step <= curve.steps[place]]
        if loss
        else []
    )
    if loss and early and fmean(loss.values[-5:]) >= fmean(early[-5:]):
        return f"{told} Training was unstable: {fall}, and the loss did not fall. Try a lower learning rate."
    return f"{told} The run overfit: {fall}. Try fewer epochs, or more photos."
