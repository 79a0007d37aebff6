"""A layout says which modules answer a question: its program, or else a root over the `and` of some `find` leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from vqa_enrich.errors import UserError, require_positive
from vqa_enrich.limits import MAX_QUESTION_CHARACTERS
from vqa_enrich.programs.steps import THING, Step

Form = Literal["yes_no", "count", "open"]
ParseStyle = Literal["program", "short", "longest"]


@dataclass(frozen=True)
class LayoutSettings:
    """How a question's parse becomes a layout.

    Args:
        parse: `program` gives a tree of modules, which needs `modules.open_vocabulary`. The others give flat layouts:
            `short` keeps one leaf, or two in a yes/no question, and `longest` keeps all. A question that has no
            program gets the longest.
        max_leaves: The most leaves that a layout has. A question whose program needs more gets a flat layout.
        measure: The questions whose flat root is `measure`. All others get `describe`.
    """

    parse: ParseStyle = "program"
    max_leaves: int = 12
    measure: Literal["none", "yes_no", "count", "yes_no_and_count"] = "count"

    def __post_init__(self) -> None:
        require_positive("layout", max_leaves=self.max_leaves)


class Parse(NamedTuple):
    """All that layouts and retrieval take from a question. It holds for any settings, so it is what the cache keeps."""

    form: Form
    lemmas: list[str]  # the most telling first
    nouns: list[str]  # lemmas, and compounds such as "fire hydrant"
    program: Step | None = None
    affirmed: str = ""  # the question without its negation, if the program ends in `not`
    strange_words: tuple[str, ...] = ()  # those that the dictionary lacks


UNPARSED = Parse("open", [], [])  # for a model that uses neither


class Layout(NamedTuple):
    """A question's modules. A flat layout has a root and the words that `find` looks for, and no program."""

    root: Literal["describe", "measure"]
    leaves: list[str]
    program: Step | None = None

    def __str__(self) -> str:
        if self.program:
            return str(self.program)
        finds = ", ".join(f"find[{leaf}]" for leaf in self.leaves)
        return f"{self.root}({finds})" if len(self.leaves) == 1 else f"{self.root}(and({finds}))"


class Wording(NamedTuple):
    """What an answer may have to quote from its question."""

    layout: Layout
    unknown_words: Sequence[str] = ()  # in neither the dictionary nor training


def make_layout(parse: Parse, settings: LayoutSettings, runs_programs: bool = True) -> Layout:
    keep, program = settings.max_leaves, parse.program
    root: Literal["describe", "measure"] = "measure" if parse.form in settings.measure.split("_and_") else "describe"
    if runs_programs and settings.parse == "program" and program and len(words := program.words()) <= keep:
        return Layout(root, words or [THING], program)
    if settings.parse == "short":
        keep = min(keep, 2 if parse.form == "yes_no" else 1)
    return Layout(root, parse.lemmas[:keep] or [THING])


def check_question(question: str) -> None:
    if len(question) > MAX_QUESTION_CHARACTERS:
        raise UserError(
            f"The question '{question[:40]}...' has {len(question):,} characters. "
            f"Shorten it to {MAX_QUESTION_CHARACTERS:,}."
        )
    if not any(character.isalnum() for character in question):
        raise UserError(f"The question '{question}' has no words. Ask one such as 'What color is the bus?'")
