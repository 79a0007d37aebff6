"""An Excel workbook's rows, with each cell as the text that the sheet shows."""

import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import date, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any
from warnings import catch_warnings

from openpyxl import load_workbook

from data_modules.tables.headings import Headings
from data_modules.tables.list_cells import texts_of
from data_modules.tables.rows import MOST_LINES_ABOVE_HEADER, SPLITS, Row, rows_under
from vqa_enrich.errors import UserError, first_line, some_of
from vqa_enrich.limits import MAX_TABLE_BYTES


def workbook_rows(path: Path, headings: Headings) -> list[Row]:
    """Of the one sheet that has these columns, or of several that are named after splits."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_TABLE_BYTES:
                raise UserError(f"{path} unpacks to over {MAX_TABLE_BYTES // 10**9} GB. Save its sheet as CSV UTF-8.")
        # It warns of each feature that it would lose in saving.
        with catch_warnings(action="ignore"), closing(load_workbook(path, read_only=True, data_only=True)) as book:
            return _rows_of_sheets(path, [s for s in book.worksheets if s.sheet_state == "visible"], headings)
    except (OSError, zipfile.BadZipFile, KeyError, IndexError, ValueError, TypeError, SyntaxError) as error:
        raise UserError(f"Cannot read {path} as a workbook ({first_line(error)}). Save it again, or as CSV.") from error


def _rows_of_sheets(path: Path, sheets: list[Any], headings: Headings) -> list[Row]:
    tables, tried = {}, []
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs store a wrong size
        lines = enumerate(sheet.iter_rows(), 1)
        for _, cells in islice(lines, MOST_LINES_ABOVE_HEADER):
            tried.append(header := list(map(_text, cells)))
            if headings.among(header).keys() >= headings.required:
                tables[sheet.title] = header, lines
                break
    if not tables:
        raise headings.lacking(path, next((header for header in tried if sum(map(bool, header)) > 1), []))
    are_splits = len(tables) > 1
    if are_splits and not all(title.lower() in SPLITS for title in tables):
        raise UserError(f"{path} has a table in each of {some_of(tables)}. Keep one, or call them train, val and test.")

    rows: list[Row] = []
    for title, (header, lines) in tables.items():
        read = [place for column, (place, *_) in headings.among(header).items() if column in headings.columns]
        checked = _checked(lines, read, f"row {title}:" if are_splits else "row ")
        rows += (
            row.in_split(title if are_splits else None) for row in rows_under(path, header, checked, headings, True)
        )
    return rows


def _checked(lines: Iterator[tuple[int, Any]], read: list[int], place: str) -> Iterator[Row | tuple[str, list[str]]]:
    for number, cells in lines:
        needed = [cells[position] for position in read if position < len(cells)]
        if any(isinstance(cell.value, date | time | timedelta) for cell in needed):
            yield Row(f"{place}{number}", {}, "a cell is a date or time, as Excel makes of 1/2: type it again, as text")
        elif any(cell.data_type == "e" for cell in needed):
            yield Row(f"{place}{number}", {}, "a formula gives an error")
        else:
            yield f"{place}{number}", list(map(_text, cells))


def _text(cell: Any) -> str:
    if type(value := cell.value) not in (int, float):
        return str(value) if isinstance(value, date) else "".join(texts_of(value))
    if cell.number_format.endswith("%"):
        return f"{100 * value:.12g}%"
    return f"{value:.15g}".zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
