"""Lines of cells with a separator between them: CSV, TSV, and Flickr's `name.jpg#0` lines."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from data_modules.tables.headings import Headings
from data_modules.tables.rows import MOST_LINES_ABOVE_HEADER, Row, rows_under
from vqa_enrich.folders import is_photo_name

_SEPARATORS = "\t,;|"
_NUMBERED_CAPTION = re.compile(r'\s*"?([^\t,;#"]+)#\d+"?(?:[\s,;](.*))?')


def delimited_rows(path: Path, lines: list[str], headings: Headings, unheaded: Sequence[str]) -> Iterator[Row]:
    start = lines[0].split("\t")
    first = _first_numbered_caption(lines)
    if first is not None and {"image", "caption"} >= headings.required:
        return _numbered_captions(lines, first)
    if unheaded and len(start) > 1 and all(start[:2]) and len(headings.among(start)) < 2:
        first, separator, header = 0, "\t", list(unheaded)
    else:
        first, separator, header = _header(path, lines, headings)

    def checked(number: int, cells: list[str] | None) -> Row | tuple[str, list[str]]:
        if cells is None:
            return Row(f"line {number}", {}, f"a cell has over {csv.field_size_limit():,} characters")
        if first and any(cells[len(header) :]):
            return Row(
                f"line {number}", {}, f"more cells than the header: put text that has a {separator!r} in double quotes"
            )
        return f"line {number}", cells

    records = (checked(*record) for record in _records(lines, first, separator, len(header)))
    return rows_under(path, header, records, headings, has_lists=first > 0)


def _first_numbered_caption(lines: list[str]) -> int | None:
    """Its line, which may have a title above it."""
    found = enumerate(map(_NUMBERED_CAPTION.fullmatch, (line[:500] for line in lines[:MOST_LINES_ABOVE_HEADER])))
    return next((i for i, match in found if match and is_photo_name(match[1])), None)


def _numbered_captions(lines: list[str], first: int) -> Iterator[Row]:
    for number, line in enumerate(lines[first:], first + 1):
        if match := _NUMBERED_CAPTION.fullmatch(line):
            caption, *_ = _cells_with_stray_quotes((match[2] or "").strip(), "\t") or [""]
            yield Row(f"line {number}", {"image": [match[1]], "caption": [caption]})
        elif line.strip(f" {_SEPARATORS}"):
            yield Row(f"line {number}", {}, "it is not name.jpg#0, a tab and a caption, as the lines above are")


def _header(path: Path, lines: list[str], headings: Headings) -> tuple[int, str, list[str]]:
    """The lines up to the first row, the separator and the headings."""
    tried = []
    for number, line in enumerate(lines[:MOST_LINES_ABOVE_HEADER], 1):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            tried.append(header := _cells_of(line, separator) or [])
            if headings.among(header).keys() >= headings.required:
                while not header[-1]:
                    header.pop()
                return number, separator, header
    likeliest = next((cells for cells in tried if sum(map(bool, cells)) > 1), tried[0])
    raise headings.lacking(
        path,
        likeliest,
        f" If it has no header, put the line {','.join(headings.columns)} above its rows, in their order.",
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
    rows = [line.split(separator) for line in lines if line.strip()]
    first, *later = (any(is_photo_name(cell.strip(' "')) for cell in cells) for cells in rows)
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
