"""A run's report.html: its scores, its learning curves, and some right and wrong predictions."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from math import isfinite
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from lightning import Callback, Trainer
from PIL import Image

from data_modules.records import Question, Split
from lightning_app.saving import replace_file
from lightning_app.task import Sample, TaskModule
from vqa_enrich.metrics.accumulators import headline
from vqa_enrich.pages import render
from vqa_enrich.streams import in_batches
from vqa_enrich.vision.images import read_preview

_PHOTOS_SAMPLED = 96
_SHOWN = 12  # right ones, and as many wrong
_PHOTO_SIDE = 280
_MOST_POINTS = 200
_HEADINGS = {"vqa": ("Right answers", "Wrong answers"), "captioner": ("Best captions", "Worst captions")}


class Gallery(Callback):
    """Keeps the scored model's predictions for each split's first photos."""

    def __init__(self) -> None:
        self.samples: defaultdict[str, list[Sample]] = defaultdict(list)

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if trainer.state.fn == "validate":
            self._keep("val", pl_module, batch, batch_idx)

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._keep("test", pl_module, batch, batch_idx)

    def _keep(self, split: str, module: TaskModule[Any, Any], batch: Any, number: int) -> None:
        if module.trainer.is_global_zero and number * module.data.batch_size < _PHOTOS_SAMPLED:
            self.samples[split] += module.samples(batch, module.data.split(split))  # type: ignore[arg-type]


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
    tables: dict[str, dict[str, float]]
    galleries: dict[str, list[tuple[Image.Image, dict[str, Any]]]]


def write_report(
    folder: Path, module: TaskModule[Any, Any], scores: Mapping[Any, dict[str, float]], gallery: Gallery
) -> Path:
    assert module.trained_on
    splits = [
        ScoredSplit(
            split,
            module.data.describe(split),
            _tables(values, module.data.split(split)),
            _galleries(module, gallery.samples[split]),
        )
        for split, values in scores.items()
    ]
    curves = list(_curves(folder / "metrics.csv"))
    page = render(
        "report.html", name=folder.name, trained_on=module.trained_on.description, splits=splits, curves=curves
    )
    replace_file(folder / "report.html", page.encode())
    return folder / "report.html"


def _tables(scores: dict[str, float], split: Split[Any]) -> dict[str, dict[str, float]]:
    """A type's score means little without its count."""
    counts = Counter(item.question_type for item in split.items if isinstance(item, Question))
    keys = {f"{name} ({count:,})": f"question_type/{name}" for name, count in counts.most_common()}
    by_type = {label: scores[key] for label, key in keys.items() if key in scores}
    return {"Score": headline(scores)} | ({"Question type (count)": by_type} if by_type else {})


def _galleries(module: TaskModule[Any, Any], samples: list[Sample]) -> dict[str, list[Any]]:
    if module.task == "vqa":
        groups = [sample for sample in samples if sample.merit >= 0.5], [s for s in samples if s.merit < 0.5]
    else:
        ranked, half = sorted(samples, key=lambda sample: -sample.merit), (len(samples) + 1) // 2
        groups = ranked[:half], ranked[half:][::-1]
    galleries = {}
    for heading, group in zip(_HEADINGS[module.task], groups, strict=True):
        one_a_photo = list({sample.photo: sample for sample in group}.values())[:_SHOWN]
        galleries[heading] = [
            (read_preview(photo, _PHOTO_SIDE), columns | {module.merit_name: merit})
            for photo, columns, merit in one_a_photo
        ]
    return galleries


def _curves(metrics: Path) -> Iterator[Curve]:
    if not metrics.exists():
        return
    with metrics.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for name in rows[0] if rows else ():
        # The best checkpoint's scores come last, at a step that the curve already has.
        logged = [(int(row["step"]) + 1, float(row[name])) for row in rows if row[name] and "/" in name]
        logged = [pair for pair in logged[: -1 if name.startswith("val/") else None] if isfinite(pair[1])]
        if logged and not name.startswith("test/"):
            groups = list(in_batches(logged, -(-len(logged) // _MOST_POINTS)))
            yield Curve(name, [group[-1][0] for group in groups], [fmean(v for _, v in group) for group in groups])
