"""Short tables for a terminal."""

from collections.abc import Mapping, Sequence


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """The first column is aligned left, and the others right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)


def score_table(columns: Mapping[str, Mapping[str, float]]) -> str:
    """A row for each score, and a column for each set of scores."""
    names = dict.fromkeys(name for scores in columns.values() for name in scores)
    rows = ([name, *(f"{scores[name]:.2f}" if name in scores else "" for scores in columns.values())] for name in names)
    return text_table([["", *columns], *rows])
