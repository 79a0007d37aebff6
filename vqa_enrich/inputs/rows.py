"""Rows in Python -> a split, for those who bring their own data and DataLoader."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from vqa_enrich.digests import file_digest
from vqa_enrich.errors import UserError
from vqa_enrich.inputs.provenance import Identity
from vqa_enrich.inputs.records import Example, Origin, Photo, Question, Split, SplitName
from vqa_enrich.metrics.typed_answers import answer_type
from vqa_enrich.programs.layouts import check_question
from vqa_enrich.streams import in_threads
from vqa_enrich.vision.images import require_files
from vqa_enrich.vision.looks import look_of


def split_from_rows(name: SplitName, rows: Iterable[Sequence[Any]]) -> Split[Any]:
    """Each row is (image file, caption) or (image file, question, answer). A row's number is its id."""
    items, lengths = defaultdict(list), set()
    for number, row in enumerate(rows):
        lengths.add(len(row))
        if lengths not in ({2}, {3}) or not all(isinstance(text, str) and text.strip() for text in row[1:]):
            raise UserError(
                f"Row {number} of the {name} split is {row!r}. Give (image file, caption) in every row, or "
                "(image file, question, answer), with text that isn't empty."
            )
        items[Path(row[0])].append(row[1] if len(row) == 2 else _question(number, *row[1:]))
    if not items:
        raise UserError(f"The {name} split has no rows. Give it some.")
    require_files(items)
    identities = list(in_threads(lambda path: Identity(file_digest(path), None, look_of(path)), items, 8))
    examples = [Example(Photo(None, str(path), path), own) for path, own in items.items()]
    return Split(name, examples, identities, range(len(examples)), Origin("your own rows", as_typed=True))


def _question(number: int, text: str, answer: str) -> Question:
    check_question(text)
    return Question(number, text, (answer,), answer_type(answer))
