"""A user's table -> its photos, each with its captions or questions. Every row and photo is checked."""

import logging
import os
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from data_modules.cache.identities import cached_looks, content_digests
from data_modules.tables.photo_paths import PhotoFinder, folded, public_name
from data_modules.tables.reading import read_table
from data_modules.tables.row_items import (
    COLUMNS,
    BadRow,
    captions_of,
    id_or_text,
    image_of,
    lists_accepted_answers,
    question_of,
    split_of,
)
from data_modules.tables.rows import SPLITS, list_faults
from vqa_enrich.checkpoints.checkpoint import Task
from vqa_enrich.errors import UserError
from vqa_enrich.inputs.provenance import Identity
from vqa_enrich.inputs.records import Example, Photo, SplitName
from vqa_enrich.limits import MAX_CAPTIONS_A_PHOTO
from vqa_enrich.vision.images import BadPhoto

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    example: Example[Any]
    identity: Identity
    split: SplitName | None  # as the table has it
    labels: set[str]  # from its `group` column


def read_entries(
    file: Path, images: Path | None, renamed: str | None, task: Task, labelled: bool, drop_bad_rows: bool
) -> list[Entry]:
    """A photo with rows in two splits has an entry for each."""
    rows = read_table(file, COLUMNS[task][: None if labelled else -1], renamed=renamed)
    accepts_any = lists_accepted_answers(rows)
    finder = PhotoFinder(file, (row.text("image") for row in rows), images)
    paths = {name: finder.path(name) for name in dict.fromkeys(row.text("image") for row in rows) if name}
    identities, unusable = _check_photos(paths)
    if paths and all(fault.startswith("there is no file") for fault in unusable.values()) and not identities:
        raise UserError(
            f"None of the photos of {file} is there, such as {next(iter(paths.values()))}. "
            "Write their paths from the table's folder, or name their folder with IMAGES (--data.images)."
        )

    photos: dict[str, Photo] = {}
    entries: dict[tuple[str, SplitName | None], Entry] = {}
    faults: defaultdict[str, list[str]] = defaultdict(list)
    ids: defaultdict[str, set[object]] = defaultdict(set)
    named = {row.text("image"): SPLITS.get(row.text("split").lower()) for row in reversed(rows) if row.text("split")}
    for row in rows:
        try:
            name = image_of(row)
            split = split_of(row) or named.get(name)
            items: list[Any] = (
                [question_of(row, labelled, accepts_any)] if task == "vqa" else captions_of(row) if labelled else []
            )
            if name in unusable:
                raise BadRow(unusable[name])
            if name not in photos:
                id_ = id_or_text(row.text("image_id") or name)
                _claim(ids["image_id"], "image_id", id_)
                photos[name] = Photo(identities[name].public_name, id_, paths[name])
            if (name, split) not in entries:
                entries[name, split] = Entry(Example(photos[name], []), identities[name], split, set())
            entry = entries[name, split]
            if task == "vqa":
                _claim(ids["question_id"], "question_id", items[0].id)
            elif len(entry.example.items) + len(items) > MAX_CAPTIONS_A_PHOTO:
                raise BadRow(f"{name} has over {MAX_CAPTIONS_A_PHOTO} captions")
            entry.example.items.extend(items)
            entry.labels.update(map(folded, row.cells.get("group", ())))
        except BadRow as fault:
            faults[str(fault)].append(row.place)

    kept = [entry for entry in entries.values() if entry.example.items or not labelled]
    if faults and not (drop_bad_rows and kept):
        remedy = "Fix them, or add --data.drop_bad_rows=true to leave them out." if kept else "Fix them."
        raise UserError(f"{list_faults(file, faults)}\n{remedy}")
    if faults:
        log.info("%s\nThey are left out.", list_faults(file, faults))
    counts = len(rows) - sum(map(len, faults.values())), len({entry.example.photo for entry in kept})
    log.info("Took %s rows on %s photos from %s", *(f"{count:,}" for count in counts), file)
    return kept


def _claim(taken: set[object], column: str, id_: object) -> None:
    if id_ in taken:
        raise BadRow(f"its {column} is that of another above")
    taken.add(id_)


def _check_photos(paths: dict[str, Path]) -> tuple[dict[str, Identity], dict[str, str]]:
    """Each intact photo's identity, and each other's fault, by name."""
    faults, identities = {}, {}
    for name, path in paths.items():
        if not path.is_file():
            faults[name] = f"there is no file {str(path)[:300]}"
        elif not os.access(path, os.R_OK):
            faults[name] = f"you may not read {path}"
    present = {name: path for name, path in paths.items() if name not in faults}
    digests = content_digests(list(present.values()))
    public_names = list(map(public_name, present.values()))
    bearers = defaultdict(set)
    for public, digest in zip(public_names, digests, strict=True):
        bearers[public].add(digest)

    looks = cached_looks(list(present.values()), digests)
    for name, digest, public, look in zip(present, digests, public_names, looks, strict=True):
        if isinstance(look, BadPhoto):
            faults[name] = f"cannot read {paths[name]} ({look.cause})"
        else:  # a name that two photos bear is the user's own numbering, and not COCO's
            identities[name] = Identity(digest, public if len(bearers[public]) == 1 else None, look)
    return identities, faults
