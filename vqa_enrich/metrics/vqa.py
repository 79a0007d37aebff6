"""VQA accuracy as the official evaluation defines it, times 100."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from vqa_enrich.metrics.answers import normalize_answer, trim


class Graded(NamedTuple):
    credit: float
    references: int
    answer_type: str
    question_type: str


class VQAScores(NamedTuple):
    metric: Literal["vqa_accuracy", "exact_match"]
    overall: float
    by_answer_type: dict[str, float]
    by_question_type: dict[str, float]


def credit(prediction: str, answers: Sequence[str]) -> float:
    """From 0 to 1. With ten answers, 0, 1, 2, 3 and 4 matches give 0, 0.3, 0.6, 0.9 and 1."""
    if len(answers) == 1:  # the official formula would always give 0
        return float(normalize_answer(prediction) == normalize_answer(answers[0]))
    prediction, answers = trim(prediction), [trim(answer) for answer in answers]
    if len(set(answers)) > 1:  # so where all agree on "yes", "Yes" is wrong
        prediction, answers = normalize_answer(prediction), [normalize_answer(answer) for answer in answers]
    matches = answers.count(prediction)
    # Each answer is left out in turn, and three of the others must agree for full credit.
    return (matches * min(3, matches - 1) + (len(answers) - matches) * min(3, matches)) / (3 * len(answers))


def vqa_scores(graded: Sequence[Graded]) -> VQAScores:
    return VQAScores(
        "exact_match" if all(question.references == 1 for question in graded) else "vqa_accuracy",
        100 * fmean(question.credit for question in graded),
        _means((question.answer_type, question.credit) for question in graded),
        _means((question.question_type, question.credit) for question in graded),
    )


def _means(credits: Iterable[tuple[str, float]]) -> dict[str, float]:
    groups = defaultdict(list)
    for group, value in credits:
        groups[group].append(value)
    usual_first = {"yes/no": 0, "number": 1}
    order = sorted(filter(None, groups), key=lambda group: (usual_first.get(group, 2), group))
    return {group: 100 * fmean(groups[group]) for group in order}
