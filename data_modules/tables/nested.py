"""A whole JSON file -> a record a row: from a list, from under a key, by id, or in Karpathy's or COCO's format."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from data_modules.formats.coco import caption_records
from data_modules.tables.rows import SPLITS
from vqa_enrich.errors import UserError, first_line, some_of
from vqa_enrich.folders import is_photo_name

Record = tuple[str, Any]  # its place, for messages, and its content


class _Sentence(msgspec.Struct):
    raw: str


class _KarpathyImage(msgspec.Struct):
    filename: str
    sentences: list[_Sentence]
    filepath: str = ""
    split: str = ""
    cocoid: int | None = None


def flat_records(path: Path, content: Any, names_a_photo: Callable[[dict[str, Any]], bool]) -> Iterable[Record]:
    if not isinstance(content, dict):
        return _listed(content) if isinstance(content, list) else [("line 1", content)]
    try:
        if "annotations" in content:
            rows = (
                caption_records(path, content) if "images" in content else msgspec.convert(content["annotations"], list)
            )
            return [(f"annotation {number}", row) for number, row in enumerate(rows, 1)]
        if "sentences" in (_first(content.get("images")) or ()):
            return list(_karpathy(content))
    except msgspec.ValidationError as error:
        raise UserError(
            f'{path} is malformed ({first_line(error)}). It should be in COCO\'s format, with "images" and '
            '"annotations", or in Karpathy\'s, whose "images" have a "filename" and "sentences".'
        ) from error

    holders = {key: first for key, value in content.items() if (first := _first(value))}
    keys = [key for key, first in holders.items() if names_a_photo(first)]
    if names_a_photo({key: value for key, value in content.items() if key not in holders}):
        return [("line 1", content)]
    if keys and all(key.lower() in SPLITS for key in keys):
        return [
            (place.replace(" ", f" {key}:", 1), {"split": key} | row if isinstance(row, dict) else row)
            for key in keys
            for place, row in _listed(content[key])
        ]
    if len(keys) > 1:
        raise UserError(f"{path} has rows under each of {some_of(keys)}. Keep one, or call them train, val and test.")
    if keys or (holders and not any(map(_may_be_an_id, holders))):
        return _listed(content[(keys or list(holders))[0]])
    return _listed(content) if any(map(_may_be_an_id, content)) or _first(content) else [("line 1", content)]


def _first(rows: Any) -> dict[str, Any] | None:
    """The first of some objects, in a list or by their ids."""
    values = rows.values() if isinstance(rows, dict) else rows if isinstance(rows, list) else ()
    return next(iter(values), None) if all(isinstance(row, dict) for row in islice(values, 10)) else None


def _may_be_an_id(key: str) -> bool:
    return is_photo_name(key) or any(map(str.isdigit, key))


def _listed(rows: list[Any] | dict[str, Any]) -> Iterator[Record]:
    if isinstance(rows, list):
        yield from ((f"item {number}", row) for number, row in enumerate(rows, 1))
        return
    for key, value in rows.items():
        if isinstance(value, dict) or _first(value):  # a bare id may be the question's, so only the user can say
            row = value if isinstance(value, dict) else {"rows": value}
            yield f"entry {key}", {"image" if is_photo_name(key) else "key": key} | row
        else:
            yield f"entry {key}", {"image": key, "caption": value}


def _karpathy(content: dict[str, Any]) -> Iterator[Record]:
    for number, image in enumerate(msgspec.convert(content["images"], list[_KarpathyImage]), 1):
        name = f"{image.filepath}/{image.filename}" if image.filepath else image.filename
        captions = [sentence.raw for sentence in image.sentences]
        yield f"image {number}", {"image": name, "image_id": image.cocoid, "caption": captions, "split": image.split}
