"""A user's table, as people save it -> rows of text. No cell is taken for a number or for a missing value."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from data_modules.formats.files import read_text
from data_modules.tables.delimited import delimited_rows
from data_modules.tables.headings import Headings
from data_modules.tables.records import json_records, rows_of_records
from data_modules.tables.rows import SPLITS, Row
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.folders import PHOTO_SUFFIXES, visible_files
from vqa_enrich.limits import MAX_TABLE_BYTES

_WORKBOOKS, _OTHER_WORKBOOKS = (".xlsx", ".xlsm"), (".xls", ".ods", ".numbers")
_BESIDE_PHOTOS = ("metadata.csv", "metadata.jsonl", "metadata.parquet")  # as in the hub's folders of images


def read_table(
    path: Path, columns: Sequence[str], unheaded: Sequence[str] = (), renamed: str | None = None
) -> list[Row]:
    """A file or folder that has these columns, under their usual headings or as the user has `renamed` them.

    Lines with tabs and no header, as in our own output, are taken to start with the columns in `unheaded`.
    """
    headings = Headings(columns, renamed)
    rows = list(_folder_rows(path, headings) if path.is_dir() else _file_rows(path, headings, unheaded))
    if not rows:
        raise UserError(f"{path} has no rows. Give it some, with {', '.join(columns)}.")
    return rows


def text_of(path: Path) -> str:
    """Nothing for a table that is no text file."""
    if path.is_dir() or path.suffix.lower() in (".parquet", *_WORKBOOKS, *_OTHER_WORKBOOKS):
        return ""
    return read_text(path)


def _file_rows(path: Path, headings: Headings, unheaded: Sequence[str] = ()) -> Iterable[Row]:
    # The two libraries take a while to import.
    if (suffix := path.suffix.lower()) == ".parquet":
        from data_modules.tables.parquet import parquet_records

        return rows_of_records(path, parquet_records(path, headings), headings)
    if suffix in _WORKBOOKS:
        from data_modules.tables.workbook import workbook_rows

        return workbook_rows(path, headings)
    if suffix in _OTHER_WORKBOOKS:
        raise UserError(f"{path} is a kind of workbook that can't be read. Save it as .xlsx, or as CSV UTF-8.")
    if path.is_file() and path.stat().st_size > MAX_TABLE_BYTES:
        raise UserError(
            f"{path} has over {MAX_TABLE_BYTES // 10**9} GB. Split it, or drop the columns that aren't read."
        )
    text = read_text(path)
    if re.match(r'\s*(\[\s*)?\{\s*["}]', text) or suffix in (".json", ".jsonl", ".ndjson"):
        return rows_of_records(path, json_records(path, text, headings), headings)
    return delimited_rows(path, text.split("\n"), headings, unheaded)


def _folder_rows(folder: Path, headings: Headings) -> Iterator[Row]:
    files = [file.relative_to(folder) for file in visible_files(folder)]
    tables = [file for file in files if file.suffix.lower() == ".parquet" or file.name.lower() in _BESIDE_PHOTOS]
    if not tables:
        yield from _captions_beside_photos(folder, files, headings)
        return
    splits = {table: _split_in(table.as_posix()) for table in tables}
    if any(splits.values()) and (unplaced := [table for table in tables if not splits[table]]):
        raise UserError(
            f"{folder} has {some_of(unplaced)} in no split. Put train, val or test in each name, or name one file."
        )
    if len(parts := {table.parent for table in tables if not _split_in(table.parent.name)}) > 1:
        raise UserError(f"{folder} has tables in each of {some_of(sorted(parts))}. Name one of those folders.")
    for table in tables:
        for row in _file_rows(folder / table, headings):
            if table.name.lower() in _BESIDE_PHOTOS and row.text("image"):
                row.cells["image"] = [(table.parent / row.text("image")).as_posix()]
            yield row._replace(place=row.place.replace(" ", f" {table.as_posix()}:", 1)).in_split(splits[table])


def _captions_beside_photos(folder: Path, files: Sequence[Path], headings: Headings) -> Iterator[Row]:
    """a.txt or a.jpg.txt has the captions of a.jpg, one a line."""
    texts = {str(file.with_suffix("")).lower(): file for file in files if file.suffix.lower() == ".txt"}
    photos = (file for file in files if file.suffix.lower() in PHOTO_SUFFIXES)
    beside = {photo: texts.get(str(photo).lower()) or texts.get(str(photo.with_suffix("")).lower()) for photo in photos}
    if "question" in headings.columns or ("caption" in headings.columns and not any(beside.values())):
        raise UserError(
            f"{folder} is a folder with no {headings.columns[1]}s that can be read. Name a table's file, a folder of "
            "Parquet files, or for captions one with a .txt beside each photo."
        )
    for photo, text in beside.items():
        captions = [line.strip() for line in read_text(folder / text).split("\n") if line.strip()] if text else []
        name = photo.as_posix().encode(errors="replace").decode()
        fault = "" if name == photo.as_posix() else "its name is no valid text: rename it"
        row = Row(f"photo {name}", {"image": [name], "caption": captions}, fault)
        yield row.in_split(photo.parts[0] if photo.parts[0].lower() in SPLITS else None)


def _split_in(name: str) -> str | None:
    """The last that it names, as in data/train-00000-of-00002.parquet."""
    return next((word for word in reversed(re.findall("[a-z]+", name.lower())) if word in SPLITS), None)
