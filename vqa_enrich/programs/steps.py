"""A program: a typed tree of steps, each of which one module carries out."""

from collections.abc import Iterator
from typing import Literal

import msgspec

# fmt: off
Module = Literal[
    "find", "filter", "relate", "place", "pick",  # -> things, as a map of the photo
    "and", "or", "not",  # things -> things, or truths -> a truth
    "exist", "verify", "compare",  # -> a truth
    "count", "number",  # -> a number
    "choose", "describe",  # -> an answer
]
# fmt: on
Type = Literal["things", "truth", "number", "answer"]
# "A dog" may be absent. "The dogs" are taken to be there, and "the dog" to be the only one.
Reference = Literal["any", "those", "the"]

THING = "thing"  # what `find` looks for where the question names nothing
INVERSE = " by"  # relate[ride](horse) is the rider, and relate[ride by](man) is what he rides
DIRECTIONS = ("left", "right", "above", "below", "under")
RELATIONS: tuple[str, ...] = (*DIRECTIONS, "front", "behind", "on", "in", "around", "with", "of")
RELATIONS += ("beside", "near", "touching", "far", "between", "at")  # any other argument of `relate` is a verb
PLACES = ("left", "right", "top", "bottom", "centre", "front", "back")
SIZES = ("bigger", "smaller", "taller", "shorter", "wider", "narrower")
AMOUNTS = ("more", "fewer", "equal")
MAX_NUMBER = 20  # the highest that a count can be
MAX_OPTIONS = 6  # of a `choose`

_TYPES: dict[Module, Type] = {"exist": "truth", "verify": "truth", "compare": "truth", "count": "number"}
_TYPES |= {"number": "number", "choose": "answer", "describe": "answer"}


class Step(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    """One module with its argument, on the results of other steps."""

    module: Module
    argument: str = ""  # a word, relation, place or size. The options of `choose` stand between bars.
    inputs: tuple["Step", ...] = ()
    reference: Reference = "any"  # of a `find`

    def __str__(self) -> str:
        if self.module == "number":
            return self.argument
        return self.name + (f"({', '.join(map(str, self.inputs))})" if self.inputs else "")

    @property
    def name(self) -> str:
        return f"{self.module}[{self.argument}]" if self.argument else self.module

    @property
    def type(self) -> Type:
        return self.inputs[0].type if self.module in ("and", "or", "not") else _TYPES.get(self.module, "things")

    @property
    def word(self) -> str | None:
        """What it has to look for in the photo."""
        is_verb = self.module == "relate" and self.argument not in RELATIONS
        return self.argument.removesuffix(INVERSE) if is_verb or self.module in ("find", "filter") else None

    @property
    def head(self) -> "Step":
        """The step that says what these things are: the dog of "the black dog on the bed"."""
        return self.inputs[0].head if self.module in ("filter", "pick", "and") else self

    @property
    def options(self) -> list[str]:
        return self.argument.split("|") if self.module == "choose" else []

    def in_order(self) -> Iterator["Step"]:
        """All steps of the tree, each once and after its inputs."""
        return iter(dict.fromkeys([*(step for given in self.inputs for step in given.in_order()), self]))

    def words(self, anchors: bool = True) -> list[str]:
        """All that is looked for, the subject first. An anchor is a thing that others are related to."""
        inputs = self.inputs if anchors or self.module != "relate" else ()
        found = [*(word for given in inputs for word in given.words(anchors)), self.word]
        return list(dict.fromkeys(filter(None, found)))


def step(module: Module, argument: str = "", *inputs: Step) -> Step:
    return Step(module, argument, inputs)


class NoForm(Exception):
    """The words fit no form of the grammar."""
