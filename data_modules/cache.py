"""One on-disk cache for all that frozen parts compute: features, captions, layouts and file digests.

A table is a folder, named after a digest of all that decides its values. Each writer appends to a segment
of its own: `<name>.values` holds the bytes, and `<name>.index` says where each key's bytes lie. An index
entry is written only after its value is on disk, and nothing is ever rewritten. So a killed writer loses
one batch at most, and processes share a table without locks.
"""

import hashlib
import json
import os
import struct
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs

from vqa_enrich.digests import digest

_INDEX_ENTRY = struct.Struct("<16sQQ")  # the key's hash, then the value's offset and length


def cache_root() -> Path:
    return Path(os.environ.get("VQA_ENRICH_CACHE") or platformdirs.user_cache_dir("vqa-enrich")).expanduser()


class Place(NamedTuple):
    segment: int
    offset: int
    length: int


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


class Table:
    """Text keys -> bytes, for one `identity`: all that decides a value apart from its key."""

    def __init__(self, kind: str, identity: Mapping[str, object]) -> None:
        self._description = json.dumps(identity, sort_keys=True, indent=2)
        self.folder = cache_root() / kind / digest([self._description.encode()])
        self._read_indexes()

    def missing(self, keys: Iterable[str]) -> list[str]:
        """The keys that have no value yet, once each and in order."""
        return [key for key in dict.fromkeys(keys) if _hash(key) not in self._places]

    def place(self, key: str) -> Place:
        return self._places[_hash(key)]

    def __getitem__(self, key: str) -> bytes:
        return self.segments.read(*self.place(key)).tobytes()

    def write(self, batches: Iterable[Mapping[str, bytes]]) -> None:
        """Store each batch as it arrives."""
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "identity.json").write_text(self._description)  # for people who tidy the cache
        segment = self.folder / f"{uuid.uuid4().hex}.values"
        for batch in batches:
            entries = bytearray()
            with segment.open("ab") as values:
                for key, value in batch.items():
                    entries += _INDEX_ENTRY.pack(_hash(key), values.tell(), len(value))
                    values.write(value)
                values.flush()
                os.fsync(values.fileno())
            with segment.with_suffix(".index").open("ab") as index:
                index.write(entries)
        self._read_indexes()

    def _read_indexes(self) -> None:
        paths: list[Path] = []
        self._places: dict[bytes, Place] = {}
        for values in sorted(self.folder.glob("*.values")):
            index = values.with_suffix(".index")
            entries = index.read_bytes() if index.exists() else b""
            size = values.stat().st_size
            whole_entries = entries[: len(entries) - len(entries) % _INDEX_ENTRY.size]
            for key, offset, length in _INDEX_ENTRY.iter_unpack(whole_entries):
                if length > 0 and offset + length <= size:  # a power cut or a broken copy can leave others
                    self._places[key] = Place(len(paths), offset, length)
            paths.append(values)
        self.segments = Segments(paths)


def _hash(key: str) -> bytes:
    return hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=16).digest()
