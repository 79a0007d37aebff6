"""A user's own photos, with a table of captions or of questions and answers."""

import logging
import os
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from data_modules.base import PhotoDataModule
from data_modules.cache import Table
from data_modules.features import content_digests
from data_modules.records import Example, Photo, SplitName
from data_modules.row_items import COLUMNS, BadRow, captions_of, id_or_text, image_of, question_of, split_of
from data_modules.table_photos import PhotoFinder, public_name
from data_modules.tables import Row, list_faults, read_table
from vqa_enrich.checkpoint import Task
from vqa_enrich.errors import UserError, require_fraction
from vqa_enrich.streams import in_threads
from vqa_enrich.vision.images import PREPROCESSING_VERSION, BadPhoto, read_thumbnail

log = logging.getLogger(__name__)

_SOUND = b"sound"


class _Entry(NamedTuple):
    example: Example[Any]
    digest: str
    split: SplitName | None  # as the table has it


class OwnDataModule(PhotoDataModule[Any]):
    """Your own table.

    Args:
        file: CSV, TSV or JSON Lines with `image, caption` or `image, question, answer`; or captions in COCO's or
            Karpathy's JSON.
        images: The folder that its paths start from, if not the table's own.
        val_share: The share of the photos to validate on, unless a `split` column names some.
        drop_bad_rows: Whether to go on without the rows that can't be used.
    """

    dataset = "own"
    answers_as_typed = True

    def __init__(
        self, file: str, images: str | None = None, val_share: float = 0.1, drop_bad_rows: bool = False, **options: Any
    ) -> None:
        super().__init__(**options)
        require_fraction("data", val_share=val_share)
        self.file, self.images = Path(file).expanduser(), Path(images).expanduser() if images else None
        self.val_share, self.drop_bad_rows = val_share, drop_bad_rows

    def use_for(self, task: Task) -> None:
        self.task = task

    @property
    def title(self) -> str:
        return self.file.name

    @property
    def has_test_labels(self) -> bool:  # type: ignore[override]
        return any(entry.split == "test" for entry in self._entries.values())

    def read_split(self, name: SplitName) -> list[Example[Any]]:
        """With no test rows, `test` and `predict` take the whole table."""
        if name == "test" and not self.has_test_labels:
            return [entry.example for entry in self._entries.values()]
        entries, held_out = self._entries.values(), set()
        if not self.holdout and all(entry.split != "val" for entry in entries):
            unplaced = [entry.digest for entry in entries if entry.split is None]
            held_out = validation_photos(unplaced or [e.digest for e in entries if e.split == "train"], self.val_share)
        sides = ("val" if e.digest in held_out and e.split != "test" else e.split or "train" for e in entries)
        examples = [entry.example for entry, side in zip(entries, sides, strict=True) if side == name]
        if not examples and not (self.holdout or self.train_on_val):
            raise UserError(f"{self.file} leaves no photo for the {name} split. Add rows on other photos.")
        return examples

    @cached_property
    def _entries(self) -> dict[str, _Entry]:
        """By the photo's name in the table."""
        answered = self.stage != "predict"
        rows = read_table(self.file, COLUMNS[self.task][: None if answered else -1])
        finder = PhotoFinder(self.file, (row.text("image") for row in rows), self.images)
        paths = {name: finder.path(name) for name in dict.fromkeys(row.text("image") for row in rows) if name}
        digests, unusable = _check_photos(paths)
        if paths and all(fault.startswith("there is no file") for fault in unusable.values()) and not digests:
            raise UserError(
                f"None of the photos of {self.file} is there, such as {next(iter(paths.values()))}. "
                "Write their paths from the table's folder, or name their folder with IMAGES (--data.images)."
            )

        entries: dict[str, _Entry] = {}
        faults: defaultdict[str, list[str]] = defaultdict(list)
        ids: defaultdict[str, set[object]] = defaultdict(set)
        for row in rows:
            try:
                name, items, split = image_of(row), self._items_of(row, answered), split_of(row)
                if name in unusable:
                    raise BadRow(unusable[name])
                if name not in entries:
                    photo = Photo(public_name(paths[name]), id_or_text(row.text("image_id") or name), paths[name])
                    _claim(ids["image_id"], "image_id", photo.id)
                    entries[name] = _Entry(Example(photo, []), digests[name], split)
                entry = entries[name]
                if split and entry.split not in (None, split):
                    raise BadRow(f"{name} is in the {split} split here, and in the {entry.split} split above")
                if self.task == "vqa":
                    _claim(ids["question_id"], "question_id", items[0].id)
                entry.example.items.extend(items)
                entries[name] = entry._replace(split=entry.split or split)
            except BadRow as fault:
                faults[str(fault)].append(row.place)
        entries = {name: entry for name, entry in entries.items() if entry.example.items or self.task != "vqa"}
        if faults and not (self.drop_bad_rows and entries):
            remedy = "Mend them, or add --data.drop_bad_rows=true to leave them out." if entries else "Mend them."
            raise UserError(f"{list_faults(self.file, faults)}\n{remedy}")
        if faults:
            log.info("%s\nThey are left out.", list_faults(self.file, faults))
        return entries

    def _items_of(self, row: Row, labelled: bool) -> list[Any]:
        if self.task == "vqa":
            return [question_of(row, labelled)]
        return captions_of(row) if labelled else []


def validation_photos(digests: Collection[str], share: float) -> set[str]:
    """A photo's content alone decides, so new rows move no photo, and both tasks agree. There is at least one."""
    return {digest for digest in digests if int(digest[:8], 16) < share * 16**8} or set(sorted(digests)[:1])


def _claim(taken: set[object], column: str, id_: object) -> None:
    if id_ in taken:
        raise BadRow(f"its {column} is that of another above")
    taken.add(id_)


def _check_photos(paths: dict[str, Path]) -> tuple[dict[str, str], dict[str, str]]:
    """Each sound photo's digest, and each other's fault, by name. A photo is decoded for this once."""
    faults = {}
    for name, path in paths.items():
        if not os.path.isfile(path):  # noqa: PTH113 (`Path.is_file` raises on a name that is too long)
            faults[name] = f"there is no file {str(path)[:300]}"
        elif not os.access(path, os.R_OK):
            faults[name] = f"you may not read {path}"
    present = {name: path for name, path in paths.items() if name not in faults}
    digests = dict(zip(present, content_digests(list(present.values())), strict=True))
    path_of = {digests[name]: path for name, path in present.items()}

    decoders = {name: version(name) for name in ("pillow", "pillow-heif")}
    verdicts = Table("checks", {"preprocessing": PREPROCESSING_VERSION, **decoders})
    verdicts.fill(path_of, lambda new: in_threads(_verdict, map(path_of.__getitem__, new), 8), 64, "Checking photos")
    for name, digest in list(digests.items()):
        # A stored fault is tried again, since it may have been the disk's.
        if verdicts[digest] != _SOUND and (verdict := _verdict(paths[name])) != _SOUND:
            faults[name] = f"cannot read {paths[name]} ({verdict.decode()})"
            del digests[name]
    return digests, faults


def _verdict(path: Path) -> bytes:
    try:
        read_thumbnail(path, 8)
    except BadPhoto as fault:
        return fault.cause.encode(errors="replace")
    return _SOUND
