"""VQA accuracy as the official evaluation defines it, or with a user's own answers, times 100."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Literal, NamedTuple

from vqa_enrich.metrics.answers import normalize_answer, trim
from vqa_enrich.metrics.intervals import Estimate, mean_credit
from vqa_enrich.metrics.typed_answers import plain_answer


class Graded(NamedTuple):
    credit: float
    references: int
    answer_type: str
    question_type: str
    group: Hashable  # its photo, or the photos that belong together


class VQAScores(NamedTuple):
    metric: Literal["vqa_accuracy", "exact_match"]
    overall: Estimate
    by_answer_type: dict[str, Estimate]
    by_question_type: dict[str, Estimate]

    def named(self) -> dict[str, Estimate]:
        """As a run logs them."""
        by_answer = {f"accuracy/{name}": estimate for name, estimate in self.by_answer_type.items()}
        by_question = {f"question_type/{name}": estimate for name, estimate in self.by_question_type.items()}
        return {"accuracy": self.overall} | by_answer | by_question


def credit(prediction: str, answers: Sequence[str], as_typed: bool = False, accepts_any: bool = False) -> float:
    """From 0 to 1. With ten answers, 0, 1, 2, 3 and 4 matches give 0, 0.3, 0.6, 0.9 and 1.

    A user's answers count `as_typed`, and not by the official normalisation. With `accepts_any`, one match is enough.
    """
    spell: Callable[[str], str] = plain_answer if as_typed else normalize_answer
    if accepts_any or len(answers) == 1:  # for one, the official formula would always give 0
        return float(spell(prediction) in map(spell, answers))
    if not as_typed and len(set(map(trim, answers))) == 1:  # so where all agree on "yes", "Yes" is wrong
        spell = trim
    matches = list(map(spell, answers)).count(spell(prediction))
    # Each answer is left out in turn, and three of the others must agree for full credit.
    return (matches * min(3, matches - 1) + (len(answers) - matches) * min(3, matches)) / (3 * len(answers))


def vqa_scores(graded: Sequence[Graded]) -> VQAScores:
    return VQAScores(
        "exact_match" if all(question.references == 1 for question in graded) else "vqa_accuracy",
        _mean(graded),
        _means(graded, lambda question: question.answer_type),
        _means(graded, lambda question: question.question_type),
    )


def _mean(graded: Sequence[Graded]) -> Estimate:
    return mean_credit([question.credit for question in graded], [question.group for question in graded])


def _means(graded: Sequence[Graded], type_of: Callable[[Graded], str]) -> dict[str, Estimate]:
    by_type = defaultdict(list)
    for question in graded:
        by_type[type_of(question)].append(question)
    usual_first = {"yes/no": 0, "number": 1}
    order = sorted(filter(None, by_type), key=lambda name: (usual_first.get(name, 2), name))
    return {name: _mean(by_type[name]) for name in order}
