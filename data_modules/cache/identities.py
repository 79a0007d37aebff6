"""What each photo is known by, and which photos belong together. A photo is decoded for this once."""

from collections.abc import Hashable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

from data_modules.cache.table import Table
from vqa_enrich.digests import file_digest, stamp_of
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.inputs.photos import require_unchanged
from vqa_enrich.inputs.provenance import Identity
from vqa_enrich.streams import in_threads
from vqa_enrich.vision.images import PREPROCESSING_VERSION, BadPhoto
from vqa_enrich.vision.looks import copies_among, look_of

_UNREADABLE = b"unreadable"


def content_digests(paths: Sequence[Path]) -> list[str]:
    """A digest of each file's bytes, remembered for as long as its size and times stay the same."""
    stamps, absent = [], []
    for path in paths:
        try:
            stamps.append(stamp_of(path))
        except (FileNotFoundError, NotADirectoryError):
            absent.append(path)
    if absent:
        raise UserError(
            f"The annotations name images that are missing: {some_of(absent)}. "
            "Put them there, or remove them from the annotations."
        )
    table = Table("digests", {"of": "file content"})
    path_of = dict(zip(stamps, paths, strict=True))
    table.fill(stamps, lambda new: (file_digest(path_of[stamp]).encode() for stamp in new), 1024, "Reading images")
    return [table[stamp].decode() for stamp in stamps]


def cached_looks(paths: Sequence[Path], digests: Sequence[str]) -> list[bytes | BadPhoto]:
    path_of = dict(zip(digests, paths, strict=True))

    def stored_look(digest: str) -> bytes:
        look = _look_or_fault(path_of[digest])
        require_unchanged(path_of[digest], digest)
        return _UNREADABLE if isinstance(look, BadPhoto) else look

    libraries = {name: version(name) for name in ("pillow", "pillow-heif", "imagehash")}
    table = Table("looks", {"preprocessing": PREPROCESSING_VERSION, **libraries})
    table.fill(digests, lambda new: in_threads(stored_look, new, 8), 256, "Checking photos")
    # A stored fault is tried again, since it may have been the disk's.
    looks = zip(map(table.__getitem__, digests), paths, strict=True)
    return [_look_or_fault(path) if look == _UNREADABLE else look for look, path in looks]


def group_numbers(images: Sequence[Identity], labels: Sequence[Iterable[Hashable]]) -> list[int]:
    """Copies of a photo get one number, and so do photos that share a label, such as a patient's."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(len(images)))
    first_with: dict[Hashable, int] = {}
    for place, (image, own) in enumerate(zip(images, labels, strict=True)):
        for key in (image.look or image.digest, *(("label", label) for label in own)):
            groups.merge(place, first_with.setdefault(key, place))

    looks = [key for key in first_with if isinstance(key, bytes)]
    places = np.array([first_with[look] for look in looks])
    for row, copies in copies_among(looks, looks):
        for place in np.unique(places[copies]).tolist():
            groups.merge(int(places[row]), place)
        places[copies] = places[row]  # so that a thousand copies take a thousand merges, and not a million
    numbers: dict[int, int] = {}
    return [numbers.setdefault(groups[place], len(numbers)) for place in range(len(images))]


def _look_or_fault(path: Path) -> bytes | BadPhoto:
    try:
        return look_of(path)
    except BadPhoto as fault:
        return fault
