"""A table's row -> its captions or its question. A row that can't give them raises `BadRow`."""

from data_modules.tables.reading import Row
from vqa_enrich.inputs.records import Question, SplitName
from vqa_enrich.limits import MAX_QUESTION_CHARACTERS
from vqa_enrich.metrics.typed_answers import answer_type as answer_type_of

COLUMNS = {"captioner": ("image", "caption"), "vqa": ("image", "question", "answer")}

_SPLIT_NAMES: dict[SplitName, str] = {
    "train": "train training restval",
    "val": "val valid validation dev",
    "test": "test testing",
}
_SPLITS = {name: split for split, names in _SPLIT_NAMES.items() for name in names.split()}


class BadRow(Exception):
    pass


def image_of(row: Row) -> str:
    if row.fault or not row.text("image"):
        raise BadRow(row.fault or "no image")
    return row.text("image")


def split_of(row: Row) -> SplitName | None:
    if (name := row.text("split")) and name.lower() not in _SPLITS:
        raise BadRow(f"the split {name[:40]!r} is none of train, val and test")
    return _SPLITS.get(name.lower())


def captions_of(row: Row) -> list[str]:
    if not (captions := [text for text in row.cells.get("caption", ()) if _has_words(text)]):
        raise BadRow("no caption")
    return captions


def question_of(row: Row, answered: bool = True) -> Question:
    """Its id is its question_id, or else the number of its line."""
    text, answers = row.text("question"), tuple(row.cells.get("answer", ()))
    if not _has_words(text):
        raise BadRow("no question")
    if len(text) > MAX_QUESTION_CHARACTERS:
        raise BadRow(f"the question has over {MAX_QUESTION_CHARACTERS:,} characters")
    if answered and not answers:
        raise BadRow("no answer")
    if answered and 1 < len(answers) < 4:
        raise BadRow("two or three answers, which can't earn full credit: give one, or at least four")
    answer_type = row.text("answer_type") or answer_type_of(max(answers, key=answers.count, default=""))
    question_type = row.text("question_type") or _question_type(text)
    return Question(
        id_or_text(row.text("question_id") or row.place.partition(" ")[2]), text, answers, answer_type, question_type
    )


def id_or_text(text: str) -> int | str:
    """Results give an id as a number where it was one."""
    return int(text) if len(text) < 19 and text.isascii() and text.isdigit() and text == str(int(text)) else text


def _has_words(text: str) -> bool:
    return any(character.isalnum() for character in text)


def _question_type(question: str) -> str:
    words = [word.strip("?,.") for word in question.lower().split(maxsplit=2)[:2]]
    return " ".join(words if words[-1] in ("many", "color", "colour", "kind", "type", "there") else words[:1])
