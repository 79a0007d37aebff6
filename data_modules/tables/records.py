"""Objects with keys, from JSON or Parquet -> rows. One object may hold several questions."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from data_modules.tables.headings import Headings
from data_modules.tables.list_cells import texts_of
from data_modules.tables.nested import Record, flat_records
from data_modules.tables.rows import MAY_BE_LISTS, Row, with_lists
from vqa_enrich.errors import UserError, first_line

_ASKERS, _ANSWERERS = ("human", "user"), ("gpt", "assistant")
_PHOTO_MARK = re.compile(r"<image>|<\|image\|>")


def json_records(path: Path, text: str, headings: Headings) -> Iterator[Record]:
    """Of a whole JSON file, or of JSON Lines."""
    decode = msgspec.json.Decoder(float_hook=str).decode
    try:
        content = decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        numbered = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        if not any(re.fullmatch(r"\{.*\}\s*", line.lstrip()) for _, line in islice(numbered, 2)) or len(numbered) < 2:
            raise UserError(f"{path} is malformed ({first_line(error)}). Fix its JSON.") from error
        for number, line in numbered:
            try:
                yield f"line {number}", decode(line)
            except (msgspec.DecodeError, RecursionError):
                yield f"line {number}", None
    else:
        yield from flat_records(path, content, lambda record: "image" in headings.among(record))


def rows_of_records(path: Path, records: Iterable[Record], headings: Headings) -> Iterator[Row]:
    lists = {name: None for name in MAY_BE_LISTS if name in headings.columns}
    single, seen = [name for name in ("image", "question") if name in headings.columns], dict[str, Any]()
    for whole_place, whole in records:
        if not isinstance(whole, dict):
            yield Row(whole_place, {}, "it is no valid JSON object")
            continue
        for place, record in _parts(whole_place, whole, headings):
            seen, values = seen if seen.keys() >= record.keys() else seen | record, list(record.values())
            cells = {name: texts_of(values[i]) for name, (i, *_) in headings.among(record).items()}
            several = next((name for name in single if len(cells.get(name, ())) > 1), "")
            yield with_lists(Row(place, cells, several and f"it has several {several}s: give each a row"), lists)
    if seen and not headings.among(seen).keys() >= headings.required:
        raise headings.lacking(path, list(seen))


def _parts(place: str, record: dict[str, Any], headings: Headings) -> list[Record]:
    """Itself, or else each question or caption of a list in it, with what the whole says of its photo."""
    column = "caption" if "caption" in headings.columns else "question"
    for key, value in record.items():
        if isinstance(value, list) and value and all(isinstance(part, dict) for part in value):
            parts = _exchanges(value) or value
            if column in headings.among(parts[0]):
                shared = {k: v for k, v in record.items() if k != key and "question_id" not in headings.among([k])}
                return [(f"{place}.{number}", shared | part) for number, part in enumerate(parts, 1)]
    return [(place, record)]


def _exchanges(turns: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A conversation's questions with their answers, in LLaVA's keys or a chat's."""
    exchanges: list[dict[str, Any]] = []
    for turn in turns:
        role, said = str(turn.get("from", turn.get("role"))).strip().lower(), turn.get("value", turn.get("content"))
        if isinstance(said, list):
            said = " ".join(text for part in said if isinstance(part, dict) for text in texts_of(part.get("text")))
        if role in _ASKERS:
            exchanges.append({"question": _PHOTO_MARK.sub("", said) if isinstance(said, str) else None})
        elif role in _ANSWERERS and exchanges and "answer" not in exchanges[-1]:
            exchanges[-1]["answer"] = said
        elif role != "system":  # a row with no question, so that it is reported
            exchanges.append({"question": None, "answer": said})
    return (
        exchanges
        if any(turn.keys() & {"from", "role"} and turn.keys() & {"value", "content"} for turn in turns)
        else []
    )
