"""What a model reads of each image: features that are computed once, pixels, or nothing."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from data_modules.cache import Table, cache_root
from vqa_enrich.digests import file_digest, stamp_of
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.nmn.inputs import no_features
from vqa_enrich.sizes import readable_size
from vqa_enrich.vision.encoder import FrozenEncoder, images_at_once
from vqa_enrich.vision.images import PixelReader

log = logging.getLogger(__name__)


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


def require_unchanged(path: Path, digest: str) -> None:
    """A fill can take hours, and must not store one photo's values under another's digest."""
    if file_digest(path) != digest:
        raise UserError(f"The image {path} changed while the run was reading it. Start the run again.")


class ImageTensors(Protocol):
    def read(self, positions: Sequence[int] | np.ndarray) -> Tensor:
        """A row for each of these positions in a list of images."""


class Pixels:
    """For an encoder that is being fine-tuned."""

    def __init__(self, reader: PixelReader, paths: Sequence[Path]) -> None:
        self._reader, self._paths = reader, np.array(list(map(str, paths)))  # workers share an array without copying

    def read(self, positions: Sequence[int] | np.ndarray) -> Tensor:
        """uint8 [images, size, size, 3]."""
        return next(self._reader.batches(self._paths[positions].tolist(), len(positions)))


class NoFeatures:
    def read(self, positions: Sequence[int] | np.ndarray) -> Tensor:
        return no_features(len(positions))


class Features:
    """The cached features of a list of images, read by position in that list."""

    def __init__(self, table: Table, digests: Sequence[str], rows: int) -> None:
        self._segments = table.segments
        self._places = np.array([table.place(digest) for digest in digests])
        self._rows = rows
        self.channels = int(self._places[0, 2]) // (rows * np.float16().itemsize)

    def __len__(self) -> int:
        return len(self._places)

    def read(self, positions: Sequence[int] | np.ndarray) -> Tensor:
        """float16 [images, rows, channels]."""
        values = np.stack([self._segments.read(*place) for place in self._places[positions].tolist()])
        return torch.from_numpy(values.view(np.float16)).unflatten(1, (self._rows, self.channels))

    def sample(self, limit: int = 4096, batch_size: int = 64) -> Iterator[Tensor]:
        """Batches of up to `limit` evenly spaced images, enough for per-channel statistics."""
        positions = evenly_spaced(len(self), limit)
        for start in range(0, len(positions), batch_size):
            yield self.read(positions[start : start + batch_size])


def evenly_spaced(count: int, limit: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(limit, count)).astype(int)


class Encoding(NamedTuple):
    """Some images, and the encoder whose features of them are needed."""

    encoder: FrozenEncoder
    paths: Sequence[Path]
    digests: Sequence[str]


def cached_features(encoder: FrozenEncoder, paths: Sequence[Path], digests: Sequence[str]) -> Features:
    table, path_of = Table("features", encoder.identity), dict(zip(digests, paths, strict=True))

    def encode(new: list[str]) -> Iterator[bytes]:
        images = chain.from_iterable(encoder.encode([path_of[digest] for digest in new]))
        for digest, features in zip(new, images, strict=True):
            require_unchanged(path_of[digest], digest)
            yield features.numpy().tobytes()

    table.fill(digests, encode, images_at_once(encoder.device), "Encoding images")
    return Features(table, digests, encoder.rows)


def require_room(encodings: Iterable[Encoding]) -> None:
    """Refuses before any of them is begun, if the features that the cache lacks would overfill its disk."""
    sizes: dict[tuple[Path, str], int] = {}  # two models may share a table, and two splits an image
    each: dict[Path, int] = {}
    for encoder, paths, digests in encodings:
        table = Table("features", encoder.identity)
        if new := table.missing(digests, verify=False):
            if table.folder not in each:
                each[table.folder] = next(encoder.encode(paths[:1])).nbytes
            sizes |= {(table.folder, digest): each[table.folder] for digest in new}
    if not sizes:
        return
    folder, images, needed = cache_root(), f"{len({digest for _, digest in sizes}):,}", sum(sizes.values())
    if needed > (free := shutil.disk_usage(folder).free):
        raise UserError(
            f"The features of {images} images need {readable_size(needed)}, but {folder} has only "
            f"{readable_size(free)} free. Set VQA_ENRICH_CACHE to a larger disk, or lower encoder.grid."
        )
    log.info("The features of %s new images will take %s in %s", images, readable_size(needed), folder)
