"""Logs and short tables for a terminal."""

import logging
from collections.abc import Mapping, Sequence
from itertools import chain

from vqa_enrich.metrics.intervals import cells_of, values_of


def show_logs(level: int) -> None:
    for package in ("vqa_enrich", "data_modules", "lightning_app"):
        logger = logging.getLogger(package)
        logger.setLevel(level)
        logger.handlers = [logging.StreamHandler()]


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """The first column is aligned left, and the others right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in rows)


def score_table(columns: Mapping[str, Mapping[str, float]]) -> str:
    """A row for each score, with its interval and count in each set of flat scores."""
    names = dict.fromkeys(name for scores in columns.values() for name in values_of(scores))
    rows = [["", *(heading for title in columns for heading in (title, "95% interval", "count"))]]
    for name in names:
        cells = (cells_of(scores, name) if name in scores else [""] * 3 for scores in columns.values())
        rows.append([name, *chain.from_iterable(cells)])
    return text_table(rows)
