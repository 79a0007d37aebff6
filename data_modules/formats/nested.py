"""A whole JSON file -> a record a row: a list of objects, Karpathy's splits, or COCO's captions."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from data_modules.formats.coco import caption_records
from vqa_enrich.errors import UserError, first_line


class _Sentence(msgspec.Struct):
    raw: str


class _KarpathyImage(msgspec.Struct):
    filename: str
    sentences: list[_Sentence]
    filepath: str = ""
    split: str = ""
    cocoid: int | None = None


def flat_records(path: Path, content: Any) -> Iterator[tuple[str, Any]]:
    """Each with its place, for messages."""
    try:
        if isinstance(content, list):
            yield from ((f"item {number}", record) for number, record in enumerate(content, 1))
        elif not isinstance(content, dict) or not content.keys() & {"images", "annotations"}:
            yield "line 1", content
        elif "annotations" in content:
            rows = (
                caption_records(path, content) if "images" in content else msgspec.convert(content["annotations"], list)
            )
            yield from ((f"annotation {number}", row) for number, row in enumerate(rows, 1))
        else:
            yield from _karpathy(content)
    except msgspec.ValidationError as error:
        raise UserError(
            f'{path} is malformed ({first_line(error)}). It should be in COCO\'s format, with "images" and '
            '"annotations", or in Karpathy\'s, whose "images" have a "filename" and "sentences".'
        ) from error


def _karpathy(content: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for number, image in enumerate(msgspec.convert(content["images"], list[_KarpathyImage]), 1):
        name = f"{image.filepath}/{image.filename}" if image.filepath else image.filename
        captions = [sentence.raw for sentence in image.sentences]
        yield f"image {number}", {"image": name, "image_id": image.cocoid, "caption": captions, "split": image.split}
