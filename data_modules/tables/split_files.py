"""A val or test split that has a file of its own: another table, or a list of the first table's photos."""

import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from data_modules.formats.image_lists import read_image_list
from data_modules.tables.entries import Entry
from data_modules.tables.photo_names import PhotoNames
from data_modules.tables.reading import text_of
from vqa_enrich.errors import UserError
from vqa_enrich.inputs.records import Example, Question, SplitName

log = logging.getLogger(__name__)


def with_split(entries: list[Entry], name: SplitName, file: Path, read: Callable[[Path], list[Entry]]) -> list[Entry]:
    """`read` gives a table's entries."""
    if any(entry.split == name for entry in entries):
        raise UserError(f"The table has {name} rows of its own. Leave out --data.{name}_file={file}, or those rows.")
    if not _is_list(file):
        return entries + _with_own_ids([entry._replace(split=name) for entry in read(file)], entries, name)
    names, listed = PhotoNames(entry.example.photo for entry in entries), read_image_list(file)
    if not (photos := {names.find(photo, file) for photo in listed} - {None}):
        raise UserError(f"{file} lists none of the table's photos. List names such as {entries[0].example.photo.id}.")
    if other := next((e for e in entries if e.example.photo in photos and e.split not in (None, "train")), None):
        raise UserError(f"{file} lists {other.example.photo.id}, which is in the {other.split} split. Keep it in one.")
    log.info("The table has %s of the %s photos in %s", f"{len(photos):,}", f"{len(listed):,}", file)
    return [entry._replace(split=name) if entry.example.photo in photos else entry for entry in entries]


def _is_list(file: Path) -> bool:
    """A table has several cells in its rows."""
    lines = [line for line in text_of(file).split("\n") if line.strip()]
    return bool(lines) and not any(re.search(r"\S\s*[\t,;|]\s*[^\s,;|]|#\d|^\s*[{}]", line) for line in lines[-3:])


def _with_own_ids(new: list[Entry], earlier: Sequence[Entry], name: SplitName) -> list[Entry]:
    """Two files may each count from 1. The later one's ids then start with its split."""
    by_path = {entry.example.photo.path: entry.example.photo for entry in earlier}
    photo_ids = {photo.id for photo in by_path.values()}
    question_ids = _question_ids(earlier)
    renames_questions = not question_ids.isdisjoint(_question_ids(new))

    def renamed(example: Example[Any]) -> Example[Any]:
        photo, items = example
        photo = by_path.get(photo.path) or (photo._replace(id=f"{name}:{photo.id}") if photo.id in photo_ids else photo)
        return Example(photo, [item._replace(id=f"{name}:{item.id}") for item in items] if renames_questions else items)

    return [entry._replace(example=renamed(entry.example)) for entry in new]


def _question_ids(entries: Sequence[Entry]) -> set[int | str]:
    return {item.id for entry in entries for item in entry.example.items if isinstance(item, Question)}
