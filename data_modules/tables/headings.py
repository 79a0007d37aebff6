"""Which of a table's headings or keys are the columns that we read."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from vqa_enrich.errors import UserError, some_of

# What each column may be called. Where a table has several of these, the first wins.
_NAMES = {
    "image": "image image_path file_name filename image_name image_file photo picture img path file image_id "
    "images image_filename img_name imgname img_path img_id",
    "caption": "caption captions comment description text sentence",
    "question": "question questions query",
    "answer": "answer answers label direct_answers",
    "split": "split",
    "group": "group group_id",
    "image_id": "image_id",
    "question_id": "question_id",
    "answer_type": "answer_type",
    "question_type": "question_type",
}
_TEXTS = ("caption", "question", "answer")


class Headings:
    """`columns` are those that a table must have. `renamed` is the user's, as in "question=prompt,answer=truth"."""

    def __init__(self, columns: Sequence[str], renamed: str | None = None) -> None:
        self.columns, self._renamed = columns, _pairs(renamed) if renamed else {}
        usual = _NAMES | ({"question": f"{_NAMES['question']} text"} if "question" in columns else {})
        taken = set(map(_plain, self._renamed.values()))
        self._names = {column: [name for name in names.split() if name not in taken] for column, names in usual.items()}
        self._names |= {column: [_plain(heading)] for column, heading in self._renamed.items()}
        self.required = {*columns, *(column for column in self._renamed if column not in _TEXTS)}
        self._found: dict[tuple[str, ...], dict[str, list[int]]] = {}

    def among(self, headings: Iterable[str]) -> dict[str, list[int]]:
        """Our name for a column -> the positions of the headings that have its first name."""
        if (key := tuple(headings)) not in self._found:
            plain = list(map(_plain, key))
            found = {column: next((n for n in names if n in plain), None) for column, names in self._names.items()}
            self._found[key] = {c: [i for i, other in enumerate(plain) if other == n] for c, n in found.items() if n}
        return self._found[key]

    def lacking(self, path: Path, headings: Sequence[str], remedy: str = "") -> UserError:
        absent = [column for column in _NAMES if column in self.required - self.among(headings).keys()]
        named = ", ".join(self._renamed.get(column, column) for column in absent or self.columns)
        shown = some_of([repr(heading[:40]) for heading in headings if heading], 30) or "nothing"
        example = ",".join(f"{column}=HEADING" for column in absent or self.columns)
        return UserError(
            f"{path} has no column for {named}. Its headings are {shown}. Say which is which with "
            f"--data.columns={example} (--columns for `ask`, `caption` and `score`).{remedy}"
        )


def _pairs(renamed: str) -> dict[str, str]:
    pairs = {column.strip(): heading.strip() for column, _, heading in (p.partition("=") for p in renamed.split(","))}
    if not (pairs.keys() <= _NAMES.keys() and all(map(_plain, pairs.values()))):
        raise UserError(
            f"The columns are given as {renamed!r}. Write them as question=prompt,answer=truth, with one of these "
            f"before each =: {', '.join(_NAMES)}."
        )
    return pairs


def _plain(heading: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower()))
