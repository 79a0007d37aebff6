"""Scores as a short table."""

from collections.abc import Mapping


def score_table(columns: Mapping[str, Mapping[str, float]]) -> str:
    """A row for each score, and a column for each set of scores."""
    names = dict.fromkeys(name for scores in columns.values() for name in scores)
    left = max(map(len, names), default=0)
    widths = {title: max(len(title), 6) + 2 for title in columns}
    lines = [" " * left + "".join(title.rjust(width) for title, width in widths.items())]
    for name in names:
        cells = (f"{s[name]:{widths[title]}.2f}" if name in s else " " * widths[title] for title, s in columns.items())
        lines.append(name.ljust(left) + "".join(cells))
    return "\n".join(lines)
