"""Where the results of frozen models are kept: in memory here, and on disk in `data_modules.cache`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np

from vqa_enrich.streams import in_batches

_VALUES_KEPT = 10_000
_BYTES_KEPT = 100_000_000

Compute = Callable[[list[str]], Iterable[bytes]]  # keys -> their values


class Frozen(Protocol):
    """Anything that always computes the same value for the same key."""

    @property
    def identity(self) -> Mapping[str, object]:
        """All that decides a value, apart from its key."""


class Arrays(Protocol):
    def read(self, positions: Sequence[int] | np.ndarray) -> np.ndarray:
        """uint8 [positions, bytes]."""


class Table(Protocol):
    """One frozen model's values, by key."""

    def missing(self, keys: Iterable[str]) -> list[str]:
        """The keys that have no value, once each and in order."""

    def fill(self, keys: Sequence[str], compute: Compute, batch_size: int, label: str) -> None:
        """Returns when every key has a value. `label` names the work on a progress bar."""

    def store(self, values: Mapping[str, bytes]) -> None:
        """For a few values that no other process is working on."""

    def __getitem__(self, key: str) -> bytes: ...

    def arrays(self, keys: Sequence[str]) -> Arrays:
        """Values of one length, by their keys' positions in this list."""


class Cache(Protocol):
    """A table for each kind of value and each model."""

    def table(self, kind: str, model: Frozen) -> Table: ...


def batched(compute: Compute, batch_size: int) -> Compute:
    """Wraps `compute` so that it gets no more than `batch_size` keys at a time."""
    return lambda keys: chain.from_iterable(map(compute, in_batches(keys, batch_size)))


class MemoryCache:
    """Keeps each model's latest values, for as long as the model lives."""

    def __init__(self) -> None:
        self._tables: WeakKeyDictionary[Frozen, _MemoryTable] = WeakKeyDictionary()

    def table(self, kind: str, model: Frozen) -> Table:
        return self._tables.setdefault(model, _MemoryTable())


class _MemoryTable:
    def __init__(self) -> None:
        self._values: dict[str, bytes] = {}

    def missing(self, keys: Iterable[str]) -> list[str]:
        return [key for key in dict.fromkeys(keys) if key not in self._values]

    def fill(self, keys: Sequence[str], compute: Compute, batch_size: int, label: str) -> None:
        if new := self.missing(keys):
            for key in list(self._oldest_spare(set(keys))):
                del self._values[key]
            self._values.update(zip(new, compute(new), strict=True))

    def store(self, values: Mapping[str, bytes]) -> None:
        self.fill(list(values), lambda keys: map(values.__getitem__, keys), len(values), "")

    def __getitem__(self, key: str) -> bytes:
        return self._values[key]

    def arrays(self, keys: Sequence[str]) -> Arrays:
        return _MemoryArrays([self._values[key] for key in keys])

    def _oldest_spare(self, needed: set[str]) -> Iterator[str]:
        size = len(next(iter(self._values.values()), b""))
        excess = len(self._values) - min(_VALUES_KEPT, _BYTES_KEPT // max(1, size))
        return islice((key for key in self._values if key not in needed), max(0, excess))


class _MemoryArrays:
    def __init__(self, values: list[bytes]) -> None:
        self._values = values

    def read(self, positions: Sequence[int] | np.ndarray) -> np.ndarray:
        return np.stack([np.frombuffer(self._values[position], np.uint8) for position in positions])
