"""Writing a file under another name, so that it has its own only once it is whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def draft_of(path: Path, side_by_side: bool = False) -> Iterator[Path]:
    """Processes that may write it `side_by_side` get a draft each. Otherwise one replaces what a kill has left."""
    draft = path.with_name(f".{os.urandom(8).hex()}" if side_by_side else f".{path.name}.unfinished")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
