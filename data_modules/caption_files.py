"""Captions for a VQA model that come from files instead of a captioner."""

import logging
from collections import ChainMap
from collections.abc import Sequence
from pathlib import Path

from data_modules.coco_format import read_first_captions
from data_modules.image_lists import plain_id
from data_modules.records import Question, Split
from vqa_enrich.errors import UserError, some_of

log = logging.getLogger(__name__)


class CaptionFiles:
    def __init__(self, paths: Sequence[Path]) -> None:
        self._names, self._captions = some_of(paths), ChainMap(*map(read_first_captions, paths))
        log.info("Captions come from %s. Whatever wrote them can't be checked for leaks", self._names)

    def of(self, split: Split[Question]) -> list[str]:
        ids = [plain_id(example.photo.id) for example in split.examples]
        if absent := [image for image in ids if image not in self._captions]:
            raise UserError(
                f"There is no caption in {self._names} for image_id {some_of(absent)} of the {split.name} split. "
                "Add those, or list more files: --model.captions='[train.json, val.json]'."
            )
        return [self._captions[image] for image in ids]
