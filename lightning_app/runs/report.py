"""A run's report.html: its scores, its learning curves, and some right and wrong predictions."""

import csv
from collections.abc import Iterator, Mapping
from math import isfinite
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from PIL import Image

from lightning_app.output.saving import replace_file
from lightning_app.training.measured import Measured
from lightning_app.training.samples import KeepSamples
from lightning_app.training.task import Sample, TaskModule
from vqa_enrich.metrics.intervals import cells_of, headline, values_of
from vqa_enrich.pages import render
from vqa_enrich.streams import in_batches
from vqa_enrich.vision.images import read_preview

_SHOWN = 12  # right ones, and as many wrong
_PHOTO_SIDE = 280
_MOST_POINTS = 200
_HEADINGS = {"vqa": ("Right answers", "Wrong answers"), "captioner": ("Best captions", "Worst captions")}


class Curve(NamedTuple):
    name: str
    steps: list[int]
    values: list[float]

    @property
    def points(self) -> list[tuple[float, float]]:
        """Each coordinate from 0 to 1."""
        low, span = min(self.values), max(self.values) - min(self.values)
        pairs = zip(self.steps, self.values, strict=True)
        return [(step / self.steps[-1], (value - low) / span if span else 0.5) for step, value in pairs]


class ScoredSplit(NamedTuple):
    name: str
    description: str
    tables: dict[str, dict[str, list[str]]]
    galleries: dict[str, list[tuple[Image.Image, dict[str, Any]]]]


def write_report(
    folder: Path, module: TaskModule, measured: Mapping[str, Measured], samples: KeepSamples, steps: int
) -> Path:
    assert module.preprocessor.trained_on
    splits = [
        ScoredSplit(split, data, _tables(scores), _galleries(module, samples.by_split[split]))
        for split, (data, scores, _) in measured.items()
    ]
    curves = list(_curves(folder / "metrics.csv", steps))
    page = render(
        "report.html",
        name=folder.name,
        trained_on=module.preprocessor.trained_on.description,
        splits=splits,
        curves=curves,
    )
    replace_file(folder / "report.html", page.encode())
    return folder / "report.html"


def _tables(scores: dict[str, float]) -> dict[str, dict[str, list[str]]]:
    main = {name: cells_of(scores, name) for name in values_of(headline(scores))}
    types = sorted(values_of(scores).keys() - main, key=lambda name: (-scores[f"count/{name}"], name))
    by_type = {name.partition("/")[2]: cells_of(scores, name) for name in types}
    return {"Score": main} | ({"Question type": by_type} if by_type else {})


def _galleries(module: TaskModule, samples: list[Sample]) -> dict[str, list[Any]]:
    if module.preprocessor.task == "vqa":
        groups = [sample for sample in samples if sample.score >= 0.5], [s for s in samples if s.score < 0.5]
    else:
        ranked, half = sorted(samples, key=lambda sample: -sample.score), (len(samples) + 1) // 2
        groups = ranked[:half], ranked[half:][::-1]
    galleries = {}
    for heading, group in zip(_HEADINGS[module.preprocessor.task], groups, strict=True):
        one_a_photo = list({sample.photo: sample for sample in group}.values())[:_SHOWN]
        galleries[heading] = [
            (read_preview(photo, _PHOTO_SIDE), columns | {module.sample_score: score})
            for photo, columns, score in one_a_photo
        ]
    return galleries


def _curves(metrics: Path, steps: int) -> Iterator[Curve]:
    if not metrics.exists():
        return
    with metrics.open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if int(row["step"]) < steps]  # the chosen model's scores come after
    for name in rows[0] if rows else ():
        logged = [(int(row["step"]) + 1, float(row[name])) for row in rows if row[name] and "/" in name]
        logged = [pair for pair in logged if isfinite(pair[1])]
        if logged and not name.startswith("test/"):
            groups = list(in_batches(logged, -(-len(logged) // _MOST_POINTS)))
            yield Curve(name, [group[-1][0] for group in groups], [fmean(v for _, v in group) for group in groups])
