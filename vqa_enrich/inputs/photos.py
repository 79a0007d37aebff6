"""Some photos, and what a model reads of each: a frozen encoder's features, which are computed once, or pixels."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from vqa_enrich.digests import file_digest
from vqa_enrich.errors import UserError
from vqa_enrich.inputs.cache import Arrays, Cache
from vqa_enrich.vision.encoder import FrozenEncoder
from vqa_enrich.vision.images import PixelReader

ImageReader = FrozenEncoder | PixelReader
Positions = Sequence[int] | np.ndarray


class ImageTensors(Protocol):
    def read(self, positions: Positions) -> Tensor:
        """A row for each of these positions in a list of photos."""


class Photos(Protocol):
    """A split's files in training, and the photos that `ask` has just read."""

    @property
    def digests(self) -> Sequence[str]:
        """Each photo's key in the cache."""

    def subset(self, positions: Positions) -> "Photos": ...

    def tensors(self, reader: ImageReader, cache: Cache) -> ImageTensors:
        """An encoder gives float16 [photos, rows, channels], and a pixel reader uint8 [photos, size, size, 3]."""


class PhotoFiles(NamedTuple):
    """Photos on disk."""

    paths: Sequence[Path]
    digests: Sequence[str]

    def subset(self, positions: Positions) -> "PhotoFiles":
        return PhotoFiles([self.paths[i] for i in positions], [self.digests[i] for i in positions])

    def tensors(self, reader: ImageReader, cache: Cache) -> ImageTensors:
        return _Pixels(reader, self) if isinstance(reader, PixelReader) else self.features(reader, cache)

    def features(self, encoder: FrozenEncoder, cache: Cache) -> "Features":
        table, path_of = cache.table("features", encoder), dict(zip(self.digests, self.paths, strict=True))

        def encode(new: list[str]) -> Iterator[bytes]:
            images = chain.from_iterable(encoder.encode([path_of[digest] for digest in new]))
            for digest, features in zip(new, images, strict=True):
                require_unchanged(path_of[digest], digest)
                yield features.numpy().tobytes()

        table.fill(self.digests, encode, encoder.batch_size, "Encoding images")
        return Features(table.arrays(self.digests), len(self.digests), encoder.rows)


class Features:
    """The cached features of a list of photos."""

    def __init__(self, arrays: Arrays, photos: int, rows: int) -> None:
        self._arrays, self._photos, self._rows = arrays, photos, rows
        self.channels = self.read([0]).shape[2]

    def read(self, positions: Positions) -> Tensor:
        """float16 [photos, rows, channels]."""
        return torch.from_numpy(self._arrays.read(positions).view(np.float16)).unflatten(1, (self._rows, -1))

    def sample(self, limit: int = 4096, batch_size: int = 64) -> Iterator[Tensor]:
        """Batches of up to `limit` evenly spaced photos, enough for per-channel statistics."""
        positions = evenly_spaced(self._photos, limit)
        for start in range(0, len(positions), batch_size):
            yield self.read(positions[start : start + batch_size])


class NoFeatures:
    """Empty rows, for a network that doesn't look at the photo."""

    def read(self, positions: Positions) -> Tensor:
        return torch.zeros(len(positions), 1, 0)


class _Pixels:
    def __init__(self, reader: PixelReader, files: PhotoFiles) -> None:
        # Loader workers share arrays without copying them.
        self._reader, self._paths, self._digests = (
            reader,
            np.array(list(map(str, files.paths))),
            np.array(files.digests),
        )

    def read(self, positions: Positions) -> Tensor:
        paths = self._paths[positions].tolist()
        pixels = next(self._reader.batches(paths, len(paths)))
        for path, digest in zip(paths, self._digests[positions].tolist(), strict=True):
            require_unchanged(Path(path), digest)
        return pixels


# The features that some work will need in the cache.
Encodings = Iterable[tuple[FrozenEncoder, PhotoFiles]]


def require_unchanged(path: Path, digest: str) -> None:
    """A fill can take hours, and must not store one photo's values under another's digest."""
    if file_digest(path) != digest:
        raise UserError(f"The image {path} changed while the run was reading it. Start the run again.")


def evenly_spaced(count: int, limit: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(limit, count)).astype(int)
