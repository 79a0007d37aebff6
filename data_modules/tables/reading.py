"""A user's table, as people save it -> rows of text. No cell is taken for a number or for a missing value."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from data_modules.formats.files import read_text
from data_modules.formats.nested import flat_records
from data_modules.tables.list_cells import BadList, items_of_list, texts_of
from vqa_enrich.errors import UserError, first_line
from vqa_enrich.folders import PHOTO_SUFFIXES
from vqa_enrich.limits import MAX_TABLE_BYTES

# What each column may be called. Where a table has several of these, the first wins.
_NAMES = {
    "image": "image image_path file_name filename image_name image_file photo picture img path file image_id",
    "caption": "caption captions comment description text sentence",
    "question": "question questions",
    "answer": "answer answers label",
    "split": "split",
    "group": "group group_id",
    "image_id": "image_id",
    "question_id": "question_id",
    "answer_type": "answer_type",
    "question_type": "question_type",
}
_SEPARATORS = "\t,;|"
_MOST_LINES_ABOVE_HEADER = 30
_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods", ".numbers"}
_MAY_BE_LISTS = ("answer", "caption")

Cells = dict[str, list[str]]


class Row(NamedTuple):
    place: str  # for messages, such as "line 7"
    cells: Cells  # by our name for the column: no text, one, or several from a list
    fault: str = ""

    def text(self, column: str) -> str:
        return next(iter(self.cells.get(column, ())), "")


def read_table(path: Path, columns: Sequence[str], unheaded: Sequence[str] = ()) -> list[Row]:
    """CSV, TSV, JSON Lines or JSON that has these columns.

    Lines with tabs and no header, as in our own output, are taken to start with the columns in `unheaded`.
    """
    if path.suffix.lower() in _WORKBOOKS:
        raise UserError(f"{path} is a workbook. Save its sheet as CSV UTF-8.")
    if path.is_file() and path.stat().st_size > MAX_TABLE_BYTES:
        raise UserError(
            f"{path} has over {MAX_TABLE_BYTES // 10**9} GB. Split it, or drop the columns that aren't read."
        )
    text = read_text(path)
    if re.match(r'\s*(\[\s*)?\{\s*["}]', text) or path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        rows = list(_json_rows(path, text, columns))
        if rows and (absent := [name for name in columns if not any(name in row.cells for row in rows)]):
            raise UserError(f'No entry of {path} has "{absent[0]}". Give each the keys {", ".join(columns)}.')
    else:
        rows = list(_delimited_rows(path, text.split("\n"), columns, unheaded))
    if not rows:
        raise UserError(f"{path} has no rows. Give it some, with {', '.join(columns)}.")
    return rows


def list_faults(path: Path, faults: Mapping[str, Sequence[str]]) -> str:
    """Takes the places of the rows that have each fault."""
    count = sum(map(len, faults.values()))
    lines = (f"  {_together(places)}: {fault}" for fault, places in faults.items())
    return "\n".join([f"{path} has {count:,} bad row{'s' * (count > 1)}:", *lines])


def _together(places: Sequence[str]) -> str:
    kind = places[0].partition(" ")[0]
    return f"{kind}{'s' * (len(places) > 1)} {', '.join(place.partition(' ')[2] for place in places)}"


def _columns_among(headings: Sequence[str]) -> dict[str, list[int]]:
    """Our name -> the positions of the headings that have its first name."""
    plain = ["_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())) for name in headings]
    found = {column: next((name for name in names.split() if name in plain), None) for column, names in _NAMES.items()}
    return {column: [i for i, other in enumerate(plain) if other == name] for column, name in found.items() if name}


def _delimited_rows(path: Path, lines: list[str], columns: Sequence[str], unheaded: Sequence[str]) -> Iterator[Row]:
    first, separator, headings = _header(path, lines, columns, unheaded)
    positions = _columns_among(headings)
    if twice := [name for name in positions if len(positions[name]) > 1]:
        raise UserError(f"{path} has several columns named {twice[0]}. Keep one, and give each value a row of its own.")
    lists = _list_columns(columns if first else (), positions, headings)
    for number, cells in _records(lines, first, separator, len(headings)):
        if cells is None:
            yield Row(f"line {number}", {}, f"a cell has over {csv.field_size_limit():,} characters")
        elif any(cells) and cells != headings:  # tables that were joined repeat their header
            values = {name: [cells[i]] for name, (i,) in positions.items() if i < len(cells) and cells[i]}
            crowded = first > 0 and any(cells[len(headings) :])
            fault = f"more cells than the header: put text that has a {separator!r} in double quotes" if crowded else ""
            yield _with_lists(Row(f"line {number}", values, fault), lists)


def _list_columns(
    columns: Sequence[str], positions: Mapping[str, list[int]], headings: Sequence[str]
) -> dict[str, bool]:
    """Those that are read and may hold lists, and whether each one's heading is a plural."""
    names = (name for name in _MAY_BE_LISTS if name in columns and name in positions)
    return {name: f"{name}s" in headings[positions[name][0]].lower() for name in names}


def _with_lists(row: Row, columns: Mapping[str, bool | None]) -> Row:
    try:
        for column, is_plural in columns.items():
            texts = row.cells.get(column, ())
            if len(texts) == 1 and (items := items_of_list(texts[0], is_plural)) is not None:
                row.cells[column] = items
    except BadList as fault:
        return row._replace(fault=row.fault or f"its {column} {fault}")
    return row


def _header(
    path: Path, lines: list[str], columns: Sequence[str], unheaded: Sequence[str]
) -> tuple[int, str, list[str]]:
    """The lines up to the first row, the separator and the headings."""
    start = lines[0].split("\t")
    if unheaded and len(start) > 1 and all(start[:2]) and len(_columns_among(start)) < 2:
        return 0, "\t", list(unheaded)
    for number, line in enumerate(lines[:_MOST_LINES_ABOVE_HEADER], 1):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            headings = _cells_of(line, separator) or []
            if _columns_among(headings).keys() >= set(columns):
                while not headings[-1]:
                    headings.pop()
                return number, separator, headings
    first = next((line for line in lines if line.strip()), "")[:80]
    raise UserError(
        f"{path} has no header with the columns {', '.join(columns)}. It starts with {first!r}. "
        f"Put the line {','.join(columns)} above its rows, in their order."
    )


def _records(lines: list[str], first: int, separator: str, columns: int) -> Iterator[tuple[int, list[str] | None]]:
    """Each record's first line number and its cells. A stray quote is text, and never makes one cell of later rows."""
    while first < len(lines):
        rest = (f"{lines[i]}\n" for i in range(first, len(lines)))
        reader, start = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True), first
        with suppress(csv.Error):
            for cells in reader:
                end = start + reader.line_num
                if end > first + 1 and _are_rows(lines[first:end], separator, columns):
                    break
                yield first + 1, [cell.strip() for cell in cells]
                first = end
            else:
                return
        first += 1
        yield first, _cells_with_stray_quotes(lines[first - 1], separator)


def _are_rows(lines: list[str], separator: str, columns: int) -> bool:
    """Whether quotes join several rows: the first line and another each name a photo, or all have every column."""
    rows, suffixes = [line.split(separator) for line in lines if line.strip()], tuple(PHOTO_SUFFIXES)
    first, *later = (any(cell.strip(' "').lower().endswith(suffixes) for cell in cells) for cells in rows)
    return any(later) if first else min(map(len, rows)) >= max(2, columns)


def _cells_with_stray_quotes(line: str, separator: str) -> list[str] | None:
    """Only a cell that is quoted from end to end loses its quotes."""
    mark = re.escape(separator)
    found = re.findall(rf' *+"((?:[^"]|"")*+)" *{mark}|([^{mark}]*){mark}', line + separator)
    cells = [(quoted.replace('""', '"') or plain).strip() for quoted, plain in found]
    return None if max(map(len, cells)) > csv.field_size_limit() else cells


def _cells_of(line: str, separator: str) -> list[str] | None:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return None


def _json_rows(path: Path, text: str, columns: Sequence[str]) -> Iterator[Row]:
    decode = msgspec.json.Decoder(float_hook=str).decode
    keys_seen: dict[tuple[str, ...], dict[str, list[int]]] = {}

    def row(place: str, record: Any) -> Row:
        if not isinstance(record, dict):
            return Row(place, {}, "it is no JSON object")
        if (keys := tuple(record)) not in keys_seen:
            keys_seen[keys] = _columns_among(keys)
        cells = {name: texts_of(record[keys[i]]) for name, (i, *_) in keys_seen[keys].items()}
        several = next((name for name in ("image", "question") if name in columns and len(cells.get(name, ())) > 1), "")
        lists = {name: None for name in _MAY_BE_LISTS if name in columns}
        return _with_lists(Row(place, cells, several and f"it has several {several}s: give each a row"), lists)

    numbered = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    try:
        content = decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        if not any(re.fullmatch(r"\{.*\}\s*", line.lstrip()) for _, line in islice(numbered, 2)) or len(numbered) < 2:
            raise UserError(f"{path} is malformed ({first_line(error)}). Fix its JSON.") from error
        for number, line in numbered:
            try:
                yield row(f"line {number}", decode(line))
            except (msgspec.DecodeError, RecursionError):
                yield Row(f"line {number}", {}, "it is not valid JSON")
    else:
        yield from (row(place, record) for place, record in flat_records(path, content))
