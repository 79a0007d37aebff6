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

from data_modules.cache.places import unpacked_photos
from data_modules.formats.image_lists import plain_id
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.folders import PHOTO_SUFFIXES, is_photo_name

log = logging.getLogger(__name__)

_USUAL_FOLDERS = ("images", "photos", "flicker8k_dataset", "flickr30k_images", "flickr30k-images", "imgs")
_COCO_NAME = re.compile(r"(?:coco_[a-z-]+\d{4}_)?0(\d{11})")
_FLICKR_NAME = re.compile(r"\d{5,}_[0-9a-f]{10}")


class PhotoFinder:
    """Paths are relative to the table. Where none of them is there, the usual folders beside it are tried."""

    def __init__(self, table: Path, names: Iterable[str], folder: Path | None = None) -> None:
        self._table, self._listing, self._photos_by_id = table, cache(_listing), cache(self._by_id)
        if folder and not folder.is_dir():
            raise UserError(f"There is no folder {folder}. Name the one that has the photos of {table}.")
        some = list(islice(dict.fromkeys(filter(None, names)), 500))
        home = table if table.is_dir() else table.parent
        own = table.stem.rpartition("_")[2]  # annotations/captions_val2014.json has its photos in val2014/
        beside = [self._within(home, name) for name in (*_USUAL_FOLDERS, own)]
        above = [self._within(home, f"../{name}") for name in (own, "images")]
        places = [*([folder] if folder else [home, *beside, *above]), unpacked_photos()]
        found = (place for place in places if any(self._photo(place, name).is_file() for name in some))
        self.folder = next(found, places[0])
        if self.folder != places[0]:
            log.info("The photos of %s are in %s", table, self.folder)

    def path(self, name: str) -> Path:
        return self._photo(self.folder, name)

    def _photo(self, folder: Path, name: str) -> Path:
        """A name with no extension is an id: image7 for image7.png, or 42 for COCO_val2014_000000000042.jpg."""
        path = self._within(folder, name)
        if not name or path.suffix.lower() in PHOTO_SUFFIXES or path.is_file():
            return path
        alike = self._photos_by_id(path.parent).get(plain_id(folded(path.name)), [])
        alike = [file for file in alike if folded(Path(file).stem) == folded(path.name)] or alike
        if len(alike) > 1:
            raise UserError(
                f"{self._table} names {name}, which may be any of {some_of(sorted(alike))} in {path.parent}. "
                "Write the whole file name, or keep one of those."
            )
        return path.parent / alike[0] if alike else path

    def _by_id(self, folder: Path) -> dict[str, list[str]]:
        photos = defaultdict[str, list[str]](list)
        for name, spellings in self._listing(folder).items():
            if is_photo_name(name):
                photos[plain_id(name)] += spellings
        return photos

    def _within(self, folder: Path, name: str) -> Path:
        """A table from another system may differ in its slashes, letter case, and the way that accents are stored."""
        typed = folder / os.path.expanduser(name)  # noqa: PTH111
        if typed.exists():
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


def parts_of(name: str) -> list[str]:
    """A path's folders and file, in one spelling."""
    path = os.path.normpath(folded(name).replace("\\", "/"))
    return [part for part in Path(path).parts if part not in ("..", "/")]
