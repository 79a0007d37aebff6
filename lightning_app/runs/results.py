"""`predict`'s results, the files that the evaluation servers take, and a scored split's predictions."""

import csv
import io
import json
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from data_modules.base import PhotoDataModule
from lightning_app.output.lines import cell_text
from lightning_app.output.saving import replace_file
from lightning_app.training.predictions import Prediction

log = logging.getLogger(__name__)


def write_results(folder: Path, data: PhotoDataModule[Any], rows: Iterable[dict[str, Any]]) -> Path:
    """Each id once and in the split's order, however ranks shared and repeated the rows."""
    split, by_id = data.split(data.predict_split), {next(iter(row.values())): row for row in rows}
    names: dict[int | str, dict[str, str]] = {}  # what `score` matches a table's rows by
    for photo, items in split.examples:
        image = {"image": str(photo.path)}
        names |= {q.id: image | {"question": q.text} for q in items} if data.task == "vqa" else {photo.id: image}
    ordered = [by_id[id_] | (name if split.origin.table else {}) for id_, name in names.items() if id_ in by_id]
    is_whole = len(ordered) == len(names)
    for photo, items in split.skipped:  # a server wants every id
        is_vqa = data.task == "vqa"
        ordered += (
            [{"question_id": q.id, "answer": ""} for q in items] if is_vqa else [{"image_id": photo.id, "caption": ""}]
        )
    results = json.dumps(ordered).encode()
    replace_file(folder / "results.json", results)
    if is_whole:
        for file, content in data.submission(results).items():
            replace_file(folder / file, content)
            log.info("The file in the evaluation server's format is %s", folder / file)
    return folder / "results.json"


def write_predictions(folder: Path, split: str, predictions: Sequence[Prediction]) -> Path:
    path, text = folder / f"{split}_predictions.csv", io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["image", *predictions[0].columns()])
    table.writerows(map(cell_text, (row.photo, *row.columns().values())) for row in predictions)
    replace_file(path, text.getvalue().encode(errors="backslashreplace"))
    return path
