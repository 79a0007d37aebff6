"""A program -> its plan: the operations that the executor runs, and how their result becomes an answer."""

from collections.abc import Sequence, Set
from enum import IntEnum
from typing import NamedTuple

from vqa_enrich.programs.steps import (
    AMOUNTS,
    DIRECTIONS,
    INVERSE,
    MAX_NUMBER,
    PLACES,
    RELATIONS,
    SIZES,
    THING,
    Step,
    step,
)

QUALITIES = (*PLACES, *SIZES)
VERB, INVERSE_VERB = len(RELATIONS), len(RELATIONS) + 1  # as arguments, after the relations
_QUALITY_OF = {"above": "top", "below": "bottom", "under": "bottom", "behind": "back"}


class Operation(IntEnum):
    """A module on inputs of one type."""

    FIND, PLACE, RELATE, PICK, INTERSECT, UNITE, COMPLEMENT = range(7)  # give things
    EXIST, VERIFY, COMPARE, COMPARE_NUMBERS, BOTH, EITHER, NEGATE = range(7, 14)  # give a truth
    COUNT, NUMBER = range(14, 16)

    @property
    def gives(self) -> int:
        """0 for things, 1 for a truth and 2 for a number."""
        return (self >= Operation.EXIST) + (self >= Operation.COUNT)


class Verdict(IntEnum):
    """What a program's result is. A strict one stands alone, and the classifier has a say in the others."""

    NONE, TRUTH, STRICT_TRUTH, NUMBER, STRICT_NUMBER, CHOICE, STRICT_CHOICE = range(7)


class Instruction(NamedTuple):
    operation: Operation
    depth: int  # the length of the longest chain of instructions before it
    first: int  # its inputs' positions in the plan, or -1
    second: int
    argument: int = 0  # a relation, place, quality, amount or number, or whether boxes have taught a word
    leaf: int = -1  # its word's position among the question's leaves
    is_definite: bool = False  # whether a `find`, or the anchor of a `relate`, is taken to be there
    points: bool = False  # whether its result is described


_PLAIN = {"filter": Operation.INTERSECT, "exist": Operation.EXIST, "verify": Operation.VERIFY, "count": Operation.COUNT}
_ON_THINGS = {"and": Operation.INTERSECT, "or": Operation.UNITE, "not": Operation.COMPLEMENT}
_ON_TRUTHS = {"and": Operation.BOTH, "or": Operation.EITHER, "not": Operation.NEGATE}


class Plan:
    """`positions` has the instruction that gives each step's result."""

    def __init__(self, program: Step, leaves: Sequence[str], taught: Set[str] = frozenset()) -> None:
        self.instructions: list[Instruction] = []
        self.positions: dict[Step, int] = {}
        self._leaves, self._taught, self._points = leaves, taught, program.module == "describe"
        results = [self._add(result) for result in (program.inputs if program.type == "answer" else [program])]
        self.results = [] if self._points else results  # one truth or number, or a truth for each option
        self.focus = self.positions[program.inputs[0]] if program.module in ("describe", "count") else -1

    def _add(self, given: Step) -> int:
        if given not in self.positions:
            sources = [*given.inputs, step("find", given.argument)] if given.module == "filter" else given.inputs
            inputs = [self._add(source) for source in sources]
            depth = max((self.instructions[position].depth + 1 for position in inputs), default=0)
            operation, *arguments = self._operation(given)
            self.positions[given] = len(self.instructions)
            first, second, *_ = *inputs, -1, -1
            self.instructions.append(Instruction(Operation(operation), depth, first, second, *arguments))  # type: ignore[arg-type]
        return self.positions[given]

    def _operation(self, given: Step) -> tuple[int, ...]:
        """With the instruction's arguments."""
        argument, leaf = given.argument, self._leaves.index(given.word) if given.word else -1
        match given.module:
            case "find":
                return Operation.FIND, argument in self._taught, leaf, given.reference != "any" and argument != THING
            case "relate":
                relation = VERB + argument.endswith(INVERSE) if given.word else RELATIONS.index(argument)
                return Operation.RELATE, relation, leaf, given.inputs[0].head.reference == "the", self._points
            case "place":
                return Operation.PLACE, PLACES.index(argument)
            case "pick":
                return Operation.PICK, QUALITIES.index(argument)
            case "number":
                return Operation.NUMBER, int(argument)
            case "compare" if argument in AMOUNTS:
                return Operation.COMPARE_NUMBERS, AMOUNTS.index(argument)
            case "compare":
                return Operation.COMPARE, QUALITIES.index(_QUALITY_OF.get(argument, argument))
        return ((_PLAIN | (_ON_TRUTHS if given.type == "truth" else _ON_THINGS))[given.module],)


def outcomes(program: Step) -> list[list[str]]:
    """The answers that the program can give, each in the spellings that a table may have for it."""
    if program.type == "truth":
        return [["yes", "true"], ["no", "false"]]
    if program.type == "number":
        return [[str(number)] for number in range(MAX_NUMBER + 1)]
    return [[option] for option in program.options]


def verdict(program: Step, taught: Set[str]) -> Verdict:
    """`taught` has the words that boxes have taught."""
    if program.module == "describe":
        return Verdict.NONE
    kind = {"truth": Verdict.TRUTH, "number": Verdict.NUMBER, "answer": Verdict.CHOICE}[program.type]
    return Verdict(kind + _is_strict(program, taught))


def _is_strict(claim: Step, taught: Set[str]) -> bool:
    """Whether the modules can settle it: a matter of position, size or logic, or of things that they know well.

    A classifier would add its habits here, such as saying yes to both "left of" and "right of".
    """
    match claim.module:
        case "compare" | "and" | "or":
            return True
        case "not" | "choose":
            return all(_is_strict(part, taught) for part in claim.inputs)
        case "exist" | "count" if claim.inputs[0].module == "find":
            return claim.inputs[0].argument in taught
    return claim.module != "count" and _is_spatial(claim.inputs[-1])


def _is_spatial(things: Step) -> bool:
    if things.module in ("and", "or", "not"):
        return any(map(_is_spatial, things.inputs))
    return things.module == "place" or (things.module == "relate" and things.argument in DIRECTIONS)
