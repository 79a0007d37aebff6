"""Captions for a VQA model that come from files instead of a captioner."""

import logging
from collections.abc import Sequence
from pathlib import Path

from data_modules.formats.coco import read_first_captions
from data_modules.tables.photo_names import PhotoNames
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.inputs.cache import Cache
from vqa_enrich.inputs.records import Photo
from vqa_enrich.sources.base import Asked, TextSource

log = logging.getLogger(__name__)


class CaptionFiles(TextSource):
    def __init__(self, paths: Sequence[Path]) -> None:
        self._files = {path: read_first_captions(path) for path in paths}
        log.info("Captions come from %s. Whatever wrote them can't be checked for leaks", some_of(paths))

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
        for path, entries in self._files.items():
            for image_id, file_name, caption in entries:
                # Beside a file name, an id is that file's own numbering, and mustn't be taken for 001.jpg.
                photo = names.find(file_name or image_id, path) or names.by_id.get(image_id)
                captions.setdefault(photo, caption)
        if absent := [photo.id for photo, _ in split.examples if photo not in captions]:
            raise UserError(
                f"There is no caption in {some_of(self._files)} for image_id {some_of(absent)} of the {split.name} "
                "split. Add those, or list more files: --model.captions='[train.json, val.json]'."
            )
        return [captions[photo] for photo, _ in split.examples]
