"""Captions for a VQA model that come from files instead of a captioner."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from data_modules.tables.photo_names import PhotoNames
from data_modules.tables.reading import read_table
from data_modules.tables.rows import Row, list_faults
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.inputs.cache import Cache
from vqa_enrich.inputs.records import Photo
from vqa_enrich.sources.base import Asked, TextSource


class CaptionFiles(TextSource):
    """Any tables of captions. A photo's first caption counts."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._files = {path: _rows_of(path) for path in paths}

    @property
    def title(self) -> str:
        return f"the source of {some_of([path.name for path in self._files])}"

    def check(self, asked: Asked) -> None:
        self._of_photos(asked)

    def texts(self, asked: Asked, cache: Cache) -> list[str]:
        captions = self._of_photos(asked)
        return [captions[image] for image in asked.image]

    def _of_photos(self, asked: Asked) -> list[str]:
        split = asked.split
        assert split, "a checkpoint doesn't keep this source"
        names = PhotoNames(split.origin.photos or (photo for photo, _ in split.examples))
        captions: dict[Photo | None, str] = {}
        for path, rows in self._files.items():
            for row in rows:
                # Beside a file name, an id is that file's own numbering, and mustn't be taken for 001.jpg.
                photo = names.find(_name_in(row), path) or names.by_id.get(row.text("image_id"))
                captions[photo] = captions.get(photo) or row.text("caption")
        if absent := [photo.id for photo, _ in split.examples if not captions.get(photo)]:
            raise UserError(
                f"There is no caption in {some_of(self._files)} for image_id {some_of(absent)} of the {split.name} "
                "split. Add those, or list more files: --model.captions='[train.json, val.json]'."
            )
        return [captions[photo] for photo, _ in split.examples]


def _rows_of(path: Path) -> list[Row]:
    rows, faults = read_table(path, ["image", "caption"], unheaded=["image", "caption"]), defaultdict(list)
    for row in rows:
        if row.fault or not _name_in(row):
            faults[row.fault or "no image"].append(row.place)
    if faults:
        raise UserError(f"{list_faults(path, faults)}\nFix them.")
    return rows


def _name_in(row: Row) -> str:
    return row.text("image") or row.text("image_id")
