"""Which photo a name in another file means: an id, a path, or a file name that no other photo has."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from data_modules.formats.image_lists import plain_id
from data_modules.tables.photo_paths import folded, parts_of
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.inputs.records import Photo


class PhotoNames:
    def __init__(self, photos: Iterable[Photo]) -> None:
        self.by_id = {str(photo.id): photo for photo in photos}

    def find(self, name: str, source: Path) -> Photo | None:
        """`source` is the file that has the name."""
        if photo := self.by_id.get(name):
            return photo
        parts = parts_of(name) or [""]
        folder, plain = parts[-2] if len(parts) > 1 else "", plain_id(parts[-1])
        found = [photo for photo in self._by_end.get((folder, plain), ()) if _may_lie_at(photo, parts)]
        found = found or self._by_end.get((None, plain), [])
        found = [photo for photo in found if folded(photo.path.name) == parts[-1]] or found
        if len(found) > 1:
            raise UserError(
                f"{source} names {name}, which may be any of {some_of([photo.path for photo in found])}. "
                "Write each photo's path as the table has it."
            )
        return found[0] if found else None

    @cached_property
    def _by_end(self) -> dict[tuple[str | None, str], list[Photo]]:
        """By a plain id, alone ("") or in its folder. A public photo is the same in any folder (None)."""
        photos = defaultdict(list)
        for photo in self.by_id.values():
            folders: set[str | None] = {"", folded(photo.path.absolute().parent.name)}
            for plain in {plain_id(folded(name)) for name in (str(photo.id), photo.path.name)}:
                for folder in folders | {None} if photo.public_name else folders:
                    photos[folder, plain].append(photo)
        return photos


def _may_lie_at(photo: Photo, parts: list[str]) -> bool:
    """Whether the name's folders end the photo's path, or the table's folders for it end the name."""
    named, real, typed = parts[:-1], parts_of(str(photo.path.absolute()))[:-1], parts_of(str(photo.id))[:-1]
    return not named or real[-len(named) :] == named or (bool(typed) and named[-len(typed) :] == typed)
