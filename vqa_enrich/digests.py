"""Short names for content. Cache keys and stored checkpoints rely on these staying the same."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

_HEX_DIGITS = 32


def digest(parts: Iterable[bytes]) -> str:
    state = hashlib.sha256()
    for part in parts:
        state.update(len(part).to_bytes(8, "little"))  # keeps (ab, c) apart from (a, bc)
        state.update(part)
    return state.hexdigest()[:_HEX_DIGITS]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_HEX_DIGITS]


def stamp_of(path: Path) -> str:
    """Changes whenever the file may have, and costs no reading."""
    status = path.stat()
    return f"{path.absolute()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
