"""Writing a run's files so that a kill or a full disk leaves the earlier version whole."""

import os
from pathlib import Path

from vqa_enrich.errors import UserError

_RESUME = "Earlier files are whole. Make room there, and go on with `fit --resume` and the run's folder."


def replace_file(path: Path, content: bytes | memoryview, remedy: str = _RESUME) -> None:
    unfinished = path.with_name(f".{path.name}.unfinished")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with unfinished.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    except OSError as error:
        if unfinished.exists():
            unfinished.unlink()
        raise cannot_write(path, error, remedy) from error


def cannot_write(path: Path, error: OSError, remedy: str = _RESUME) -> UserError:
    return UserError(f"Cannot write {path} ({error.strerror}). {remedy}")
