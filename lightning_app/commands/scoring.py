"""`score captions` and `score vqa`."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from json import dumps
from pathlib import Path

from data_modules.formats.files import read_text
from data_modules.formats.vqa import read_annotations, read_answer_results
from lightning_app.commands.pairing import AnswerTable, Truth, answers_by_id, captions_and_references
from lightning_app.output.terminal import score_table
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.metrics.intervals import flat, values_of
from vqa_enrich.metrics.vqa import Graded, credit, vqa_scores

log = logging.getLogger(__name__)


def score_captions(results: Path, references: Path, *, json: bool = False) -> None:
    """BLEU-1..4, ROUGE-L and CIDEr-D, times 100, over the images in RESULTS. Takes COCO's formats or tables."""
    from data_modules.formats.coco import read_caption_results, read_references
    from vqa_enrich.metrics.captions import caption_scores

    truths: Mapping[str, list[str]]
    if _has_annotations(references) and (_is_list(results) or _has_annotations(results)):
        captions, truths = read_caption_results(results), read_references(references)
    else:
        captions, truths = captions_and_references(results, references)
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
) -> None:
    """The official VQA accuracy, times 100, or exact match with one answer. Takes VQA's formats or tables.

    Args:
        json: Print JSON.
        subset: Score the answered questions alone.
        question_types: Add the score of each question type.
        against: Other results. Adds the gain over those, with its interval.
    """
    key = AnswerKey(annotations)
    graded = key.grade(results, subset)
    scores = vqa_scores(list(graded.values()))
    headline, by_type = flat({"overall": scores.overall} | scores.by_answer_type), flat(scores.by_question_type)
    of_types = {f"question_type/{name}": estimate for name, estimate in scores.by_question_type.items()}
    if against:
        from vqa_enrich.metrics.bootstrap import paired_bootstrap

        others = key.grade(against, subset)
        if unpaired := sorted(graded.keys() ^ others.keys()):
            raise UserError(f"Only one of {results} and {against} answers {key.name(unpaired)}. Use one split.")
        gains = {question: graded[question].credit - others[question].credit for question in graded}
        headline |= paired_bootstrap(*key.sums_by_image(gains))._asdict()
    if json:
        detail: dict[str, dict[str, float]] = {}
        if question_types:
            detail["question_types"] = values_of(by_type)
            headline |= {name: value for name, value in flat(of_types).items() if not name.startswith("question_type/")}
        print(dumps({**headline, "metric": scores.metric, **detail}))
    else:
        print(score_table({scores.metric: headline}))
        if question_types and by_type:
            print("", score_table({scores.metric: by_type}), sep="\n")


class AnswerKey:
    """The true answers, from VQA's annotations or from a table."""

    def __init__(self, path: Path) -> None:
        self._path, self._table = path, None if _has_annotations(path) else AnswerTable(path)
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
        earned = credit(answer, truth.answers, as_typed=self._table is not None)
        return Graded(earned, len(truth.answers), truth.answer_type, truth.question_type, truth.image)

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
    return read_text(path).lstrip().startswith("[")


def _has_annotations(path: Path) -> bool:
    """As the official files of truths have."""
    text = read_text(path).lstrip()
    return text.startswith("{") and re.search(r'"annotations"\s*:', text) is not None
