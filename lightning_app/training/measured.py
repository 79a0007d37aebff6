"""A model's scores on some data, and the form in which its checkpoint keeps them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lightning_app.training.predictions import Prediction
from vqa_enrich.metrics.intervals import headline


class Measured(NamedTuple):
    data: str  # for people: "the val split of coco: 1,500 images"
    scores: dict[str, float]  # flat, with their intervals and counts
    fingerprint: str = ""  # of the data. Two scores can be compared if they share it.
    predictions: Sequence[Prediction] = ()  # which no checkpoint keeps


def score_entries(by_split: Mapping[str, Measured]) -> dict[str, Any]:
    """For a manifest."""
    scores = {found.data: headline(found.scores) for found in by_split.values() if found.scores}
    return {"scores": scores, "validated_on": by_split["val"].fingerprint if "val" in by_split else ""}
