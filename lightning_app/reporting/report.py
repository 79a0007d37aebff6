"""The page: the run's conclusion, its weakest kinds of question, its worst mistakes, and then the details."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from lightning_app.output.saving import replace_file
from lightning_app.reporting.baselines import LEAST_OF_A_KIND, blind_accuracy, blind_cider
from lightning_app.reporting.curves import how_it_went, read_curves
from lightning_app.training.measured import Measured
from lightning_app.training.predictions import AnswerRow
from lightning_app.training.task import TaskModule
from vqa_enrich.inference.explanation import ModuleMap
from vqa_enrich.metrics.intervals import cells_of, headline, values_of
from vqa_enrich.pages import render
from vqa_enrich.vision.images import read_preview

_SHOWN = 8  # of each kind of example
_WEAKEST = 5
_PHOTO_SIDE = 240
_TITLES = {
    "accuracy": "Accuracy, %",
    "ece_percent": "Calibration error, points (lower is better)",
    "cider": "CIDEr",
    "rouge_l": "ROUGE-L",
    "token_accuracy": "Next word right, %",
    "loss": "Training loss",
    "reward": "Self-critical reward",
} | {f"bleu{n}": f"BLEU-{n}" for n in range(1, 5)}

Table = dict[str, list[str]]  # a title -> its value, interval and count


class Shown(NamedTuple):
    row: Any
    photo: Image.Image
    truth: str
    maps: list[ModuleMap]


class ScoredSplit(NamedTuple):
    name: str
    description: str
    score: list[str]
    blind: float | None
    scores: Table
    kinds: Table  # of question, the weakest first
    weakest: Table  # of those, some that are common and below the whole


def write_report(folder: Path, module: TaskModule, measured: Mapping[str, Measured], steps: int) -> Path:
    """`steps` is 0 unless the run is a fit. Examples are of the first split, so as to spare the test split."""
    assert module.preprocessor.trained_on
    score, asks = module.score_names[0], module.preprocessor.task == "vqa"
    measured = {name: found for name, found in measured.items() if found.scores}
    splits = [_scored_split(name, found, score, asks) for name, found in measured.items()]
    curves, val = read_curves(folder / "metrics.csv", steps), measured.get("val", Measured("", {})).scores
    noise = (val.get(f"high/{score}", 0) - val.get(f"low/{score}", 0)) / 2
    worst, best = _examples(next(iter(measured.values())).predictions if measured else (), asks)
    page = render(
        "report.html",
        name=folder.name,
        asks=asks,
        trained_on=module.preprocessor.trained_on.description,
        splits=splits,
        training=how_it_went(curves, score, noise) if steps else "",
        weakest=splits[0].weakest if splits else {},
        is_calibrated=asks and bool(module.network.calibration.is_fitted),
        worst=worst,
        best=best,
        curves={_title(name.partition("/")[2]): curve for name, curve in curves.items()},
    )
    replace_file(folder / "report.html", page.encode())
    return folder / "report.html"


def _scored_split(name: str, measured: Measured, score: str, asks: bool) -> ScoredSplit:
    scores, rows = measured.scores, list[Any](measured.predictions)
    main = values_of(headline(scores))
    kinds = sorted(values_of(scores).keys() - main, key=lambda kind: (scores[kind], kind))
    weakest = [kind for kind in kinds if scores[kind] < scores[score] and scores[f"count/{kind}"] >= LEAST_OF_A_KIND]
    return ScoredSplit(
        name,
        measured.data,
        cells_of(scores, score),
        (blind_accuracy if asks else blind_cider)(rows) if rows else None,
        {_title(name): cells_of(scores, name) for name in main},
        *({kind.partition("/")[2]: cells_of(scores, kind) for kind in some} for some in (kinds, weakest[:_WEAKEST])),
    )


def _title(score: str) -> str:
    kind = score.removeprefix("accuracy/")
    return _TITLES.get(score, score if kind == score else f"Accuracy on {kind} answers, %")


def _examples(rows: Sequence[Any], asks: bool) -> tuple[list[Shown], list[Shown]]:
    """The worst and the best."""
    if asks:
        surest = sorted(rows, key=lambda row: (-row.confidence, not row.maps))
        return _shown(row for row in surest if not row.credit), _shown(row for row in rows if row.credit == 1)
    ranked = sorted(rows, key=lambda row: row.credit)
    return _shown(ranked[: len(ranked) // 2]), _shown(ranked[len(ranked) // 2 :][::-1])


def _maps_of(row: AnswerRow) -> list[ModuleMap]:
    return [ModuleMap(module, np.array(cells), words, strength) for module, cells, words, strength in row.maps]


def _shown(rows: Iterable[Any]) -> list[Shown]:
    """The first few, each of another photo."""
    shown: dict[str, Shown] = {}
    for row in rows:
        if len(shown) == _SHOWN:
            break
        if row.photo not in shown:
            votes = Counter(row.truths).most_common(3)
            truth = " / ".join(f"{text} ({count} people)" if count > 1 else text for text, count in votes)
            maps = _maps_of(row) if isinstance(row, AnswerRow) else []
            shown[row.photo] = Shown(row, read_preview(row.photo, _PHOTO_SIDE), truth, maps)
    return list(shown.values())
