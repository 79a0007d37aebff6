"""The photos that a table names: where they lie, and which public image each is."""

import logging
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import islice
from pathlib import Path

from vqa_enrich.errors import UserError

log = logging.getLogger(__name__)

_USUAL_FOLDERS = ("images", "photos", "flicker8k_dataset", "flickr30k_images", "flickr30k-images")
_COCO_NAME = re.compile(r"(?:coco_[a-z-]+\d{4}_)?0(\d{11})")
_FLICKR_NAME = re.compile(r"\d{5,}_[0-9a-f]{10}")


class PhotoFinder:
    """Paths are relative to the table. Where none of them is there, the usual folders beside it are tried."""

    def __init__(self, table: Path, names: Iterable[str], folder: Path | None = None) -> None:
        self._listing = cache(_listing)
        if folder and not folder.is_dir():
            raise UserError(f"There is no folder {folder}. Name the one that has the photos of {table}.")
        some = list(islice(dict.fromkeys(filter(None, names)), 500))
        own = table.stem.rpartition("_")[2]  # annotations/captions_val2014.json has its photos in val2014/
        beside = [self._within(table.parent, name) for name in (*_USUAL_FOLDERS, own)]
        above = [self._within(table.parent, f"../{name}") for name in (own, "images")]
        places = [folder] if folder else [table.parent, *beside, *above]
        found = (place for place in places if any(os.path.isfile(self._within(place, name)) for name in some))  # noqa: PTH113
        self.folder = next(found, places[0])
        if self.folder != places[0]:
            log.info("The photos of %s are in %s", table, self.folder)

    def path(self, name: str) -> Path:
        return self._within(self.folder, name)

    def _within(self, folder: Path, name: str) -> Path:
        """A table from another system may differ in its slashes, letter case, and the way that accents are stored."""
        typed = folder / os.path.expanduser(name)  # noqa: PTH111
        if os.path.exists(typed):  # noqa: PTH110 (`Path.exists` raises on a name that is too long)
            return typed
        parts = Path(name.replace("\\", "/")).parts
        for part in parts:
            alike = self._listing(folder).get(folded(part), [])
            folder = folder / (alike[0] if len(alike) == 1 else part)
        return folder


def public_name(path: Path) -> str | None:
    """A copy of a COCO or Flickr8k photo that has kept its file's name is known as that photo, however edited."""
    stem = path.stem.lower()
    if coco := _COCO_NAME.fullmatch(stem):
        return f"coco:{int(coco[1])}"
    return f"flickr8k:{stem}" if _FLICKR_NAME.fullmatch(stem) else None


def _listing(folder: Path) -> dict[str, list[str]]:
    names = defaultdict(list)
    for _, folders, files in islice(os.walk(folder) if "\0" not in str(folder) else (), 1):
        for name in (*folders, *files):
            names[folded(name)].append(name)
    return names


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
