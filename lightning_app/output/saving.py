"""Writing a run's files so that a kill or a full disk leaves the earlier version whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from vqa_enrich.drafts import draft_of
from vqa_enrich.errors import UserError

_RESUME = "Earlier files are whole. Make room there, and go on with `fit --resume` and the run's folder."


def replace_file(path: Path, content: bytes, remedy: str = _RESUME) -> None:
    with replacing(path, remedy) as file:
        file.write(content)


@contextmanager
def replacing(path: Path, remedy: str = _RESUME) -> Iterator[BinaryIO]:
    try:
        with draft_of(path) as draft, draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise cannot_write(path, error, remedy) from error


def cannot_write(path: Path, error: OSError, remedy: str = _RESUME) -> UserError:
    return UserError(f"Cannot write {path} ({error.strerror}). {remedy}")
