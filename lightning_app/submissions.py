"""`predict`'s results, and the files that the evaluation servers take."""

import io
import json
import logging
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from data_modules.base import PhotoDataModule
from data_modules.vqa import VQADataModule
from lightning_app.saving import replace_file

log = logging.getLogger(__name__)

_METHOD = "vqaenrich"  # the servers split a file's name at underscores


def write_results(folder: Path, data: PhotoDataModule[Any], rows: Iterable[dict[str, Any]]) -> Path:
    """Each id once and in the split's order, however ranks shared and repeated the rows."""
    split = data.split(data.predict_split)
    ids = [item.id for item in split.items] if data.task == "vqa" else [example.photo.id for example in split.examples]
    by_id = {next(iter(row.values())): row for row in rows}
    if data.dataset == "own":  # `score` matches a table's rows by these
        for photo, items in split.examples:
            asked = {question.id: {"question": question.text} for question in items} if data.task == "vqa" else None
            for id_, more in (asked or {photo.id: {}}).items():
                by_id.get(id_, {}).update(image=str(photo.path), **more)
    results = json.dumps([by_id[id_] for id_ in ids if id_ in by_id]).encode()
    replace_file(folder / "results.json", results)
    if len(by_id) == len(ids):  # a server takes a whole set only
        for name, content in _submission(data, results).items():
            replace_file(folder / name, content)
            log.info("The file for the evaluation server is %s", folder / name)
    return folder / "results.json"


def _submission(data: PhotoDataModule[Any], results: bytes) -> dict[str, bytes]:
    split = data.predict_split
    if data.dataset == "coco" and (split == "test" or (split == "val" and not data.holdout)):
        return {f"captions_{split}2014_{_METHOD}_results.json": results}
    if isinstance(data, VQADataModule) and data.dataset == "vqa1" and split == "test":
        form = "MultipleChoice" if data.multiple_choice else "OpenEnded"
        name, packed = f"vqa_{form}_mscoco_{data.test_subset}2015_{_METHOD}_results.json", io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name, results)
        return {"results.zip": packed.getvalue()}
    return {}
