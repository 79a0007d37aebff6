"""Showing long work on standard error."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def in_batches(items: Sequence[Item], batch_size: int, description: str) -> Iterator[Sequence[Item]]:
    """Slices of `items`, with a progress bar that counts each one when the caller is done with it."""
    with tqdm(desc=description, total=len(items)) as bar:
        for start in range(0, len(items), batch_size):
            batch = items[start : start + batch_size]
            yield batch
            bar.update(len(batch))


def readable_size(size_in_bytes: int) -> str:
    return tqdm.format_sizeof(size_in_bytes, suffix="B")
