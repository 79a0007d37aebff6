"""Image files -> content digests -> features, each computed once."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from data_modules.cache import Table
from vqa_enrich.digests import file_digest
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.progress import in_batches, readable_size
from vqa_enrich.vision.encoder import FrozenEncoder

log = logging.getLogger(__name__)


def content_digests(paths: Sequence[Path]) -> list[str]:
    """A digest of each file's bytes, remembered for as long as its size and times stay the same."""
    stamps, absent = [], []
    for path in paths:
        try:
            status = path.stat()
            stamps.append(f"{path.absolute()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
        except (FileNotFoundError, NotADirectoryError):
            absent.append(path)
    if absent:
        raise UserError(
            f"The annotations name images that are missing: {some_of(absent)}. "
            "Put them there, or remove them from the annotations."
        )
    table = Table("digests", {"of": "file content"})
    if new := table.missing(stamps):
        path_of = dict(zip(stamps, paths, strict=True))
        table.write(
            {stamp: file_digest(path_of[stamp]).encode() for stamp in batch}
            for batch in in_batches(new, 1024, "Reading images")
        )
    return [table[stamp].decode() for stamp in stamps]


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
        positions = np.linspace(0, len(self) - 1, min(limit, len(self))).astype(int)
        for start in range(0, len(positions), batch_size):
            yield self.read(positions[start : start + batch_size])


def cached_features(encoder: FrozenEncoder, paths: Sequence[Path], digests: Sequence[str]) -> Features:
    table = Table("features", encoder.identity)
    if new := table.missing(digests):
        path_of = dict(zip(digests, paths, strict=True))
        table.write(_encode(encoder, {digest: path_of[digest] for digest in new}, table.folder))
    return Features(table, digests, encoder.rows)


def _encode(encoder: FrozenEncoder, paths: Mapping[str, Path], folder: Path) -> Iterator[dict[str, bytes]]:
    digests = list(paths)
    (first,) = encoder.encode([paths[digests[0]]])
    _require_room(len(paths), first.nbytes, folder)
    with tqdm(desc="Encoding images", total=len(paths), unit="image") as bar:
        done = 0
        for features in encoder.encode(list(paths.values())):
            yield {digests[done + row]: image.numpy().tobytes() for row, image in enumerate(features)}
            done += len(features)
            bar.update(len(features))


def _require_room(images: int, bytes_each: int, folder: Path) -> None:
    needed, free = images * bytes_each, shutil.disk_usage(folder).free
    if needed > free:
        raise UserError(
            f"The features of {images:,} images need {readable_size(needed)}, but {folder} has only "
            f"{readable_size(free)} free. Set VQA_ENRICH_CACHE to a larger disk, or lower encoder.grid."
        )
    log.info("The features of %s new images will take %s in %s", f"{images:,}", readable_size(needed), folder)
