"""One on-disk cache for all that frozen parts compute: features, captions, layouts and file digests.

A table is a folder, named after a digest of all that decides its values. Each writer appends to a segment
of its own: `<name>.values` holds the bytes, and `<name>.index` says where each key's bytes lie. An index
entry is written only after its value is on disk, and nothing is ever rewritten. So a killed writer loses
one batch at most, and readers need no lock. An entry has its value's checksum, and a value that no longer
fits it counts as missing.

Every process that needs some keys calls `fill`. They share the work through `claims`, whether they are the
ranks of one run or different runs.
"""

import hashlib
import json
import os
import struct
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm
from xxhash import xxh3_64_intdigest

from data_modules.cache.claims import claim_shards
from data_modules.cache.places import cache_root
from vqa_enrich.digests import digest
from vqa_enrich.errors import UserError

_INDEX_ENTRY = struct.Struct("<16sQQQ")  # the key's hash, then the value's offset, length and checksum
_LAYOUT = b"2"  # part of every table's name: raise it when the files change their form
_BATCHES_A_CLAIM = 4

Place = tuple[int, int, int]  # segment, offset and length


class Segments:
    """Memory maps of a table's values. A DataLoader worker is sent the paths, never the bytes."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._maps: dict[int, np.ndarray] = {}

    def read(self, segment: int, offset: int, length: int) -> np.ndarray:
        """uint8 [length], read-only."""
        if segment not in self._maps:
            self._maps[segment] = np.asarray(np.memmap(self._paths[segment], mode="r"))
        return self._maps[segment][offset : offset + length]

    def __reduce__(self) -> tuple[type["Segments"], tuple[Sequence[Path]]]:
        return Segments, (self._paths,)


class Arrays(NamedTuple):
    """Values of one length, which are read by their position."""

    segments: Segments
    places: np.ndarray

    def read(self, positions: Sequence[int] | np.ndarray) -> np.ndarray:
        """uint8 [positions, bytes]."""
        return np.stack([self.segments.read(*place) for place in self.places[positions].tolist()])


class Table:
    """Text keys -> bytes, for one `identity`: all that decides a value apart from its key."""

    def __init__(self, kind: str, identity: Mapping[str, object]) -> None:
        self._description = json.dumps(identity, sort_keys=True, indent=2)
        self.folder = cache_root() / kind / digest([_LAYOUT, self._description.encode()])
        self._places: dict[bytes, Place] = {}
        self._unverified: dict[bytes, int] = {}  # the checksums of the values that we have yet to read
        self._bytes_indexed: dict[Path, int] = {}  # by segment, in the order of their numbers
        self._own_segments: dict[int, Path] = {}  # by process
        self.refresh()

    def missing(self, keys: Iterable[str], verify: bool = True) -> list[str]:
        """The keys that have no intact value, once each and in order. Without `verify`, no value is read."""
        has = self._has_intact if verify else self._places.__contains__
        return [key for key in dict.fromkeys(keys) if not has(_hash(key))]

    def place(self, key: str) -> Place:
        return self._places[_hash(key)]

    def __getitem__(self, key: str) -> bytes:
        return self.segments.read(*self.place(key)).tobytes()

    def arrays(self, keys: Sequence[str]) -> Arrays:
        return Arrays(self.segments, np.array([self.place(key) for key in keys]))

    def fill(
        self, keys: Iterable[str], compute: Callable[[list[str]], Iterable[bytes]], batch_size: int, label: str
    ) -> None:
        """Returns when every key has a value.

        `compute` gets several batches of keys at a time, the shortest first, so that it can read ahead and pad
        little. It yields their values lazily, and each batch is stored as it arrives.
        """
        shards = defaultdict(list)
        for key in self.missing(keys):
            shards[_hash(key)[0]].append(key)
        if not shards:
            return
        segment = self._new_segment()
        claims = claim_shards(self.folder / "claims", shards, _BATCHES_A_CLAIM * batch_size)
        # A bar counts the others' shards too, so one a node will do.
        quiet = os.environ.get("LOCAL_RANK", os.environ.get("SLURM_LOCALID", "0")) != "0"
        with closing(claims), tqdm(desc=label, total=sum(map(len, shards.values())), disable=quiet) as bar:
            while claimed := _next_claim(claims, self.folder):
                self.refresh()
                new = sorted(self.missing(claimed), key=len)
                bar.update(len(claimed) - len(new))
                values = iter(compute(new) if new else ())
                for start in range(0, len(new), batch_size):
                    batch = {key: next(values) for key in new[start : start + batch_size]}
                    _append(segment, batch)
                    bar.update(len(batch))
        self.refresh()

    def store(self, values: Mapping[str, bytes]) -> None:
        """For a few values that no other process is working on. All of a process's go to one segment."""
        segment = self._own_segments.pop(os.getpid(), None) or self._new_segment()
        _append(segment, values)
        self._own_segments[os.getpid()] = segment  # not after a failure, which may have left half an entry
        self.refresh()

    def refresh(self) -> None:
        """Take in what has been stored since the last call, by any process."""
        for index in sorted(self.folder.glob("*.index")):
            self._bytes_indexed.setdefault(index.with_suffix(".values"), 0)
        self.segments = Segments(list(self._bytes_indexed))
        for segment, (values, done) in enumerate(self._bytes_indexed.items()):
            with values.with_suffix(".index").open("rb") as file:
                file.seek(done)
                entries = file.read()
            whole_entries = entries[: len(entries) - len(entries) % _INDEX_ENTRY.size]
            size = _size_of(values)
            for key, offset, length, checksum in _INDEX_ENTRY.iter_unpack(whole_entries):
                is_whole = length > 0 and offset + length <= size  # a power cut or a broken copy can leave others
                if is_whole and not self._has_intact(key):  # a key comes twice where its first value was damaged
                    self._places[key], self._unverified[key] = (segment, offset, length), checksum
            self._bytes_indexed[values] += len(whole_entries)

    def _new_segment(self) -> Path:
        with _blaming_the_cache(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / "identity.json").write_text(self._description)  # for people who tidy the cache
        return self.folder / f"{uuid.uuid4().hex}.values"

    def _has_intact(self, key: bytes) -> bool:
        checksum = self._unverified.pop(key, None)
        if checksum is not None and checksum != xxh3_64_intdigest(self.segments.read(*self._places[key]).data):
            del self._places[key]
        return key in self._places


def _size_of(path: Path) -> int:
    """Through `open`, since NFS may answer a `stat` with the size of a minute ago."""
    try:
        with path.open("rb") as file:
            return file.seek(0, os.SEEK_END)
    except FileNotFoundError:
        return 0


def _append(segment: Path, batch: Mapping[str, bytes]) -> None:
    entries = bytearray()
    with _blaming_the_cache(segment.parent):
        with segment.open("ab") as values:
            for key, value in batch.items():
                entries += _INDEX_ENTRY.pack(_hash(key), values.tell(), len(value), xxh3_64_intdigest(value))
                values.write(value)
            values.flush()
            os.fsync(values.fileno())
        with segment.with_suffix(".index").open("ab") as index:
            index.write(entries)


def _next_claim(claims: Iterator[list[str]], folder: Path) -> list[str] | None:
    with _blaming_the_cache(folder):
        return next(claims, None)


@contextmanager
def _blaming_the_cache(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot write to the cache in {folder} ({error.strerror}). Make room there, or set VQA_ENRICH_CACHE to "
            "another disk. What it holds so far is kept."
        ) from error


def _hash(key: str) -> bytes:
    return hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=16).digest()
