"""Many questions' programs -> one schedule, in which like steps of all questions run together."""

from collections.abc import Sequence, Set
from functools import cache

import numpy as np
import torch

from vqa_enrich.nmn.answer_classes import AnswerClasses
from vqa_enrich.nmn.batch import NEW_ANSWER, NO_ANSWER, Programs
from vqa_enrich.nmn.plans import Instruction, Operation, Plan, Verdict, outcomes, verdict
from vqa_enrich.programs.layouts import Layout
from vqa_enrich.programs.steps import MAX_NUMBER, MAX_OPTIONS, Step

_TYPE_OF = np.array([operation.gives for operation in Operation])


class EncodedPrograms:
    """Keeps each distinct program once, in arrays. Number 0 stands for a flat layout."""

    def __init__(self, layouts: Sequence[Layout], classes: AnswerClasses, taught: Set[str]) -> None:
        numbers: dict[Step | None, int] = {None: 0}
        self._program = np.array([numbers.setdefault(layout.program, len(numbers)) for layout in layouts])
        leaves = {layout.program: layout.leaves for layout in layouts}
        self._verdict, self._is_negated = np.zeros(len(numbers), np.int64), np.zeros(len(numbers), bool)
        self._results = np.full((len(numbers), MAX_OPTIONS + 2), -1)  # the truths, a number, and the focus
        self._outcomes = np.full((len(numbers), MAX_NUMBER + 1), NO_ANSWER)
        self._is_anchor = np.zeros((len(numbers), max(len(layout.leaves) for layout in layouts)), bool)
        self._lengths = np.zeros(len(numbers), np.int64)

        @cache
        def place(*spellings: str) -> int | None:
            found = (classes.place(spelling, as_typed=True) for spelling in spellings)
            return next((known for known in found if known is not None), classes.place_in_other_words(spellings[0]))

        instructions: list[Instruction] = []
        for program, i in numbers.items():
            if program is None:
                continue
            plan, unknown = Plan(program, leaves[program], taught), NEW_ANSWER if program.options else NO_ANSWER
            places = [unknown if (known := place(*names)) is None else known for names in outcomes(program)]
            instructions += plan.instructions
            self._lengths[i], self._outcomes[i, : len(places)] = len(plan.instructions), places
            self._verdict[i] = verdict(program, taught) if set(places) != {NO_ANSWER} else Verdict.NONE
            self._is_negated[i] = program.module == "not"
            first = MAX_OPTIONS if program.type == "number" else 0
            self._results[i, first : first + len(plan.results)], self._results[i, -1] = plan.results, plan.focus
            if plan.focus >= 0 and (subject := program.words(anchors=False)):
                self._is_anchor[i, : len(leaves[program])] = [leaf not in subject for leaf in leaves[program]]
        self._instructions = np.array(instructions, np.int16).reshape(-1, len(Instruction._fields))
        self._starts = self._lengths.cumsum() - self._lengths

    def batch(self, questions: np.ndarray, leaves: int) -> Programs:
        """`leaves` is the most that any of the questions has."""
        programs = self._program[questions]
        lengths = self._lengths[programs]
        starts, question = lengths.cumsum() - lengths, np.repeat(np.arange(len(programs)), lengths)
        own = self._instructions[(self._starts[programs] - starts)[question] + np.arange(len(question))].astype(int)
        group = own[:, 1] * len(Operation) + own[:, 0]
        order, rows = group.argsort(stable=True), np.zeros(len(own) + 1, np.int64)  # the last is for position -1
        for result_type in range(_TYPE_OF.max() + 1):
            of_type = order[_TYPE_OF[own[order, 0]] == result_type]
            rows[of_type] = 1 + np.arange(len(of_type))

        def rows_of(positions: np.ndarray, start: np.ndarray) -> np.ndarray:
            return rows[np.where(positions < 0, -1, start[:, None] + positions)]

        groups, sizes = np.unique(group, return_counts=True)
        results = rows_of(self._results[programs], starts)
        arrays = (
            np.column_stack([question, rows_of(own[:, 2:4], starts[question]), own[:, 4:]])[order],
            rows[:-1],
            self._verdict[programs],
            self._is_negated[programs],
            results[:, :MAX_OPTIONS],
            results[:, -2],
            results[:, -1],
            self._outcomes[programs],
            self._is_anchor[programs, :leaves],
        )
        schedule = tuple(zip((groups % len(Operation)).tolist(), sizes.tolist(), strict=True))
        return Programs(schedule, *(torch.from_numpy(np.ascontiguousarray(array)) for array in arrays))
