"""A table's row -> its captions or its question. A row that can't give them raises `BadRow`."""

from collections.abc import Iterable

from data_modules.tables.rows import SPLITS, Row
from vqa_enrich.inputs.records import Question, SplitName
from vqa_enrich.limits import MAX_QUESTION_CHARACTERS
from vqa_enrich.metrics.typed_answers import answer_type as answer_type_of

COLUMNS = {"captioner": ("image", "caption"), "vqa": ("image", "question", "answer")}
_LEAST_VOTES = 4  # with fewer, the VQA accuracy gives no answer full credit


class BadRow(Exception):
    pass


def image_of(row: Row) -> str:
    if row.fault or not row.text("image"):
        raise BadRow(row.fault or "no image")
    return row.text("image")


def split_of(row: Row) -> SplitName | None:
    if (name := row.text("split")) and name.lower() not in SPLITS:
        raise BadRow(f"the split {name[:40]!r} is none of train, val and test")
    return SPLITS.get(name.lower())


def captions_of(row: Row) -> list[str]:
    if not (captions := [text for text in row.cells.get("caption", ()) if _has_words(text)]):
        raise BadRow("no caption")
    return captions


def lists_accepted_answers(rows: Iterable[Row]) -> bool:
    """Whether a table's lists are of answers that are all right, and not of several people's votes."""
    counts = [len(row.cells.get("answer", ())) for row in rows]
    short = [count for count in counts if count < _LEAST_VOTES]
    return max(short, default=0) > 1 and 2 * len(short) >= len(counts)


def question_of(row: Row, answered: bool = True, accepts_any: bool = False) -> Question:
    """Its id is its question_id, or else the number of its line."""
    text, answers = row.text("question"), tuple(row.cells.get("answer", ()))
    if not _has_words(text):
        raise BadRow("no question")
    if len(text) > MAX_QUESTION_CHARACTERS:
        raise BadRow(f"the question has over {MAX_QUESTION_CHARACTERS:,} characters")
    if answered and not answers:
        raise BadRow("no answer")
    if answered and not accepts_any and 1 < len(answers) < _LEAST_VOTES:
        raise BadRow("two or three answers, where most rows have those of four people or more: give one, or four")
    answer_type = row.text("answer_type") or answer_type_of(max(answers, key=answers.count, default=""))
    question_type = row.text("question_type") or _question_type(text)
    id_ = id_or_text(row.text("question_id") or row.place.partition(" ")[2])
    return Question(id_, text, answers, answer_type, question_type, accepts_any=accepts_any)


def id_or_text(text: str) -> int | str:
    """Results give an id as a number where it was one."""
    return int(text) if len(text) < 19 and text.isascii() and text.isdigit() and text == str(int(text)) else text


def _has_words(text: str) -> bool:
    return any(character.isalnum() for character in text)


def _question_type(question: str) -> str:
    words = [word.strip("?,.") for word in question.lower().split(maxsplit=2)[:2]]
    return " ".join(words if words[-1] in ("many", "color", "colour", "kind", "type", "there") else words[:1])
