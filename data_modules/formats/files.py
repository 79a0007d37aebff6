"""Reading an annotation file with errors that name it."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec

from vqa_enrich.errors import UserError, first_line, some_of


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path} ({error.strerror}). Check the path.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.start:,}). Save it as UTF-8.") from error


def read_json[Content](path: Path, schema: type[Content], expected: str) -> Content:
    """`expected` tells the user what the file should hold."""
    try:
        return msgspec.json.decode(read_text(path), type=schema, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{path} is malformed ({first_line(error)}). It should be {expected}.") from error


def require_unique(path: Path, field: str, ids: Iterable[object]) -> None:
    counts = Counter(ids)
    if not counts:
        raise UserError(f"{path} has no entries. Use a file that has some.")
    if repeated := [value for value, count in counts.items() if count > 1]:
        raise UserError(f"{path} repeats {field} {some_of(repeated)}. Keep one entry for each.")
