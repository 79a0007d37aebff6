"""`score captions` and `score vqa`."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from json import dumps
from pathlib import Path
from typing import Any

from data_modules.formats.vqa import read_annotations, read_answer_results
from data_modules.tables.reading import text_of
from lightning_app.commands.pairing import AnswerTable, Truth, answers_by_id, captions_and_references
from lightning_app.output.terminal import score_table
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.metrics.intervals import Estimate, flat, values_of
from vqa_enrich.metrics.vqa import Graded, credit, vqa_scores

log = logging.getLogger(__name__)

_OF_A_TYPE = "question_type/"


def score_captions(results: Path, references: Path, *, json: bool = False, columns: str | None = None) -> None:
    """BLEU-1..4, ROUGE-L and CIDEr-D, times 100, over the images in RESULTS. Takes COCO's formats or tables.

    Args:
        json: Print JSON.
        columns: Which heading of REFERENCES is which column, such as image=pic,caption=truth.
    """
    from data_modules.formats.coco import read_caption_results, read_references
    from vqa_enrich.metrics.captions import caption_scores

    truths: Mapping[str, list[str]]
    if _has_annotations(references) and (_is_list(results) or _has_annotations(results)):
        captions, truths = read_caption_results(results), read_references(references)
    else:
        captions, truths = captions_and_references(results, references, columns)
    if unknown := [image for image in captions if image not in truths]:
        raise UserError(f"{references} has no caption for the image {some_of(unknown)} of {results}. Check the split.")
    if len(captions) < len(truths):
        log.info("Scoring the %s images in %s, of %s in %s", len(captions), results, len(truths), references)
    scores = flat(caption_scores(list(captions.values()), [truths[image] for image in captions]))
    print(dumps(scores) if json else score_table({"score": scores}))


def score_vqa(
    results: Path,
    annotations: Path,
    *,
    json: bool = False,
    subset: bool = False,
    question_types: bool = False,
    against: Path | None = None,
    columns: str | None = None,
) -> None:
    """The official VQA accuracy, times 100, or exact match with one answer. Takes VQA's formats or tables.

    Args:
        json: Print JSON.
        subset: Score the answered questions alone.
        question_types: Add the score of each question type.
        against: Other results. Adds the gain over those, in all and for each type, with its interval.
        columns: Which heading of ANNOTATIONS is which column, such as question=prompt,answer=truth.
    """
    key = AnswerKey(annotations, columns)
    graded = key.grade(results, subset)
    scores = vqa_scores(list(graded.values()))
    by_answer_type = {"overall": scores.overall} | scores.by_answer_type
    by_question_type = scores.by_question_type if question_types else {}
    gains = (
        _gains(key, graded, key.grade(against, subset), f"{results} and {against}", question_types) if against else {}
    )
    if not json:
        for prefix, estimates in (("", by_answer_type), (_OF_A_TYPE, by_question_type)):
            shown: dict[str, dict[str, float]] = {scores.metric: flat(estimates)}
            if estimates and gains:
                shown["difference"] = flat({name: gains[prefix + name] for name in estimates})
            if estimates:
                print("\n" * bool(prefix) + score_table(shown))
        return

    fields: dict[str, Any] = {**flat(by_answer_type), "metric": scores.metric}
    if question_types:
        of_types = flat({_OF_A_TYPE + name: estimate for name, estimate in by_question_type.items()})
        fields |= {name: value for name, value in of_types.items() if not name.startswith(_OF_A_TYPE)}
        fields["question_types"] = values_of(flat(by_question_type))
    if gains:
        fields |= dict(zip(("difference", "low", "high"), gains.pop("overall"), strict=False))
        fields |= flat({f"difference/{name}": gain for name, gain in gains.items()})
    print(dumps(fields))


def _gains(
    key: "AnswerKey", ours: Mapping[int, Graded], theirs: Mapping[int, Graded], both: str, question_types: bool
) -> dict[str, Estimate]:
    """In all, and for each type."""
    from vqa_enrich.metrics.bootstrap import paired_bootstrap

    if unpaired := sorted(ours.keys() ^ theirs.keys()):
        raise UserError(f"Only one of {both} answers {key.name(unpaired)}. Use one split.")
    gains: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for question, graded in ours.items():
        of_a_type = question_types and graded.question_type and _OF_A_TYPE + graded.question_type
        for name in filter(None, ("overall", graded.answer_type, of_a_type or "")):
            gains[name][question] = graded.credit - theirs[question].credit
    return {name: Estimate(*paired_bootstrap(*key.sums_by_image(own)), len(own)) for name, own in gains.items()}


class AnswerKey:
    """The true answers, from VQA's annotations or from a table."""

    def __init__(self, path: Path, columns: str | None = None) -> None:
        self._path, self._table = path, None if _has_annotations(path) else AnswerTable(path, columns)
        self._truths = (
            self._table.truths
            if self._table
            else {
                question: Truth(
                    str(question),
                    (question,) if a.image_id is None else a.image_id,
                    a.texts(),
                    a.answer_type,
                    a.question_type,
                )
                for question, a in read_annotations(path).items()
            }
        )

    def grade(self, results: Path, subset: bool) -> dict[int, Graded]:
        truths = self._truths
        if self._table:
            answers = self._table.answers_in(results)
        else:
            answers = read_answer_results(results) if _is_list(results) else answers_by_id(results)
        if unknown := [question for question in answers if question not in truths]:
            raise UserError(f"{self._path} has no question_id {some_of(unknown)} of {results}. Check the split.")
        if not subset and (unanswered := [question for question in truths if question not in answers]):
            raise UserError(
                f"{results} doesn't answer {self.name(unanswered)} of {self._path}. "
                "Answer them, or add --subset to score the others alone."
            )
        return {question: self._graded(answer, truths[question]) for question, answer in answers.items()}

    def _graded(self, answer: str, truth: Truth) -> Graded:
        earned = credit(answer, truth.answers, self._table is not None, truth.accepts_any)
        return Graded(
            earned, 1 if truth.accepts_any else len(truth.answers), truth.answer_type, truth.question_type, truth.image
        )

    def name(self, questions: Sequence[int]) -> str:
        return f"{'' if self._table else 'question_id '}{some_of([self._truths[q].label for q in questions])}"

    def sums_by_image(self, values: Mapping[int, float]) -> tuple[list[float], list[int]]:
        """The sum and the count of each image's values. A question whose image is not given stands alone."""
        groups = defaultdict(list)
        for question in sorted(values):
            groups[self._truths[question].image].append(values[question])
        return list(map(sum, groups.values())), list(map(len, groups.values()))


def _is_list(path: Path) -> bool:
    """As the official results files are."""
    return text_of(path).lstrip().startswith("[")


def _has_annotations(path: Path) -> bool:
    """As the official files of truths have."""
    text = text_of(path).lstrip()
    return text.startswith("{") and re.search(r'"annotations"\s*:', text) is not None
