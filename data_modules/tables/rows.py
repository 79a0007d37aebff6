"""A row of a table, whatever its file's format."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from data_modules.tables.headings import Headings
from data_modules.tables.list_cells import BadList, items_of_list
from vqa_enrich.errors import UserError
from vqa_enrich.inputs.records import SplitName

MOST_LINES_ABOVE_HEADER = 30
MAY_BE_LISTS = ("answer", "caption")

_SPLIT_NAMES: dict[SplitName, str] = {
    "train": "train training restval",
    "val": "val valid validation dev",
    "test": "test testing",
}
SPLITS = {name: split for split, names in _SPLIT_NAMES.items() for name in names.split()}

Cells = dict[str, list[str]]


class Row(NamedTuple):
    place: str  # for messages, such as "line 7"
    cells: Cells  # by our name for the column: no text, one, or several from a list
    fault: str = ""

    def text(self, column: str) -> str:
        return next(iter(self.cells.get(column, ())), "")

    def in_split(self, split: str | None) -> "Row":
        """Unless it names its own."""
        return self._replace(cells=self.cells | {"split": [split]}) if split and not self.text("split") else self


def rows_under(
    path: Path, header: list[str], lines: Iterable[Row | tuple[str, list[str]]], headings: Headings, has_lists: bool
) -> Iterator[Row]:
    """Each line is its place and its cells, or else a row with a fault."""
    positions = headings.among(header)
    if twice := [name for name in positions if len(positions[name]) > 1]:
        raise UserError(f"{path} has several columns named {twice[0]}. Keep one, and give each value a row of its own.")
    names = (name for name in MAY_BE_LISTS if has_lists and name in headings.columns and name in positions)
    is_plural = {name: f"{name}s" in header[positions[name][0]].lower() for name in names}
    for line in lines:
        if isinstance(line, Row):
            yield line
        elif any(cells := line[1]) and cells != header:  # tables that were joined repeat their header
            values = {name: [cells[i]] for name, (i,) in positions.items() if i < len(cells) and cells[i]}
            yield with_lists(Row(line[0], values), is_plural)


def with_lists(row: Row, columns: Mapping[str, bool | None]) -> Row:
    """`columns` says of each whether its heading is a plural."""
    try:
        for column, is_plural in columns.items():
            texts = row.cells.get(column, ())
            if len(texts) == 1 and (items := items_of_list(texts[0], is_plural)) is not None:
                row.cells[column] = items
    except BadList as fault:
        return row._replace(fault=row.fault or f"its {column} {fault}")
    return row


def list_faults(path: Path, faults: Mapping[str, Sequence[str]]) -> str:
    """Takes the places of the rows that have each fault."""
    count = sum(map(len, faults.values()))
    lines = (f"  {_together(places)}: {fault}" for fault, places in faults.items())
    return "\n".join([f"{path} has {count:,} bad row{'s' * (count > 1)}:", *lines])


def _together(places: Sequence[str]) -> str:
    kind = places[0].partition(" ")[0]
    return f"{kind}{'s' * (len(places) > 1)} {', '.join(place.partition(' ')[2] for place in places)}"
