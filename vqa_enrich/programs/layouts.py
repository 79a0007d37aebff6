"""A layout says which modules answer a question: a root over the `and` of some `find` leaves."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from vqa_enrich.errors import UserError, require_positive
from vqa_enrich.limits import MAX_QUESTION_CHARACTERS

DUMMY_LEAF = "thing"  # for a question with no word worth finding, such as "What is this?"

Form = Literal["yes_no", "count", "open"]


@dataclass(frozen=True)
class LayoutSettings:
    """How a question's parse becomes a layout.

    Args:
        parse: `short` keeps one leaf, or two in a yes/no question. `longest` keeps all.
        max_leaves: The most leaves that a layout has.
        measure: The questions whose root is `measure`. All others get `describe`.
    """

    parse: Literal["short", "longest"] = "longest"
    max_leaves: int = 6
    measure: Literal["none", "yes_no", "count", "yes_no_and_count"] = "count"

    def __post_init__(self) -> None:
        require_positive("layout", max_leaves=self.max_leaves)


class Parse(NamedTuple):
    """All that layouts and retrieval take from a question. It holds for any settings, so it is what the cache keeps."""

    form: Form
    lemmas: list[str]  # the most telling first
    nouns: list[str]  # lemmas, and compounds such as "fire hydrant"


UNPARSED = Parse("open", [], [])  # for a model that uses neither


class Layout(NamedTuple):
    """A question's modules: a root, and the words that `find` looks for."""

    root: Literal["describe", "measure"]
    leaves: list[str]

    def __str__(self) -> str:
        finds = ", ".join(f"find[{leaf}]" for leaf in self.leaves)
        return f"{self.root}({finds})" if len(self.leaves) == 1 else f"{self.root}(and({finds}))"


def make_layout(parse: Parse, settings: LayoutSettings) -> Layout:
    keep = settings.max_leaves
    if settings.parse == "short":
        keep = min(keep, 2 if parse.form == "yes_no" else 1)
    measured = parse.form in settings.measure.split("_and_")
    return Layout("measure" if measured else "describe", parse.lemmas[:keep] or [DUMMY_LEAF])


def check_question(question: str) -> None:
    if len(question) > MAX_QUESTION_CHARACTERS:
        raise UserError(
            f"The question '{question[:40]}...' has {len(question):,} characters. "
            f"Shorten it to {MAX_QUESTION_CHARACTERS:,}."
        )
    if not any(character.isalnum() for character in question):
        raise UserError(f"The question '{question}' has no words. Ask one such as 'What color is the bus?'")
