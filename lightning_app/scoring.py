"""`score captions` and `score vqa`. Their docstrings are their help."""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from data_modules.vqa_format import Annotation, read_annotations, read_answer_results
from lightning_app.tables import score_table
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.metrics.vqa import Graded, credit, vqa_scores

log = logging.getLogger(__name__)


def score_captions(results: Path, references: Path, as_json: bool) -> None:
    """BLEU-1..4, ROUGE-L and CIDEr-D, times 100, over the images in RESULTS. Both files are in COCO's formats."""
    from data_modules.coco_format import read_caption_results, read_references
    from vqa_enrich.metrics.captions import caption_scores

    captions, truths = read_caption_results(results), read_references(references)
    if unknown := [image for image in captions if image not in truths]:
        raise UserError(f"{references} has no caption for image_id {some_of(unknown)} of {results}. Check the split.")
    if len(captions) < len(truths):
        log.info("Scoring the %s images in %s, of %s in %s", len(captions), results, len(truths), references)
    scores = caption_scores(list(captions.values()), [truths[image] for image in captions])
    print(json.dumps(scores) if as_json else score_table({"score": scores}))


def score_vqa(
    results: Path, annotations: Path, as_json: bool, subset: bool, question_types: bool, against: Path | None
) -> None:
    """The official VQA accuracy, times 100, or exact match where a question has one answer. Takes VQA's formats."""
    truths = read_annotations(annotations)
    graded = grade(results, truths, annotations, subset)
    scores = vqa_scores(list(graded.values()))
    headline = {"overall": scores.overall} | scores.by_answer_type
    if against:
        from vqa_enrich.metrics.bootstrap import paired_bootstrap

        others = grade(against, truths, annotations, subset)
        if unpaired := sorted(graded.keys() ^ others.keys()):
            raise UserError(
                f"Only one of {results} and {against} answers question_id {some_of(unpaired)}. Use one split."
            )
        gains = {question: graded[question].credit - others[question].credit for question in graded}
        headline |= paired_bootstrap(*sums_by_image(gains, truths))._asdict()
    if as_json:
        detail = {"question_types": scores.by_question_type} if question_types else {}
        print(json.dumps({**headline, "metric": scores.metric, **detail}))
    else:
        print(score_table({scores.metric: headline}))
        if question_types and scores.by_question_type:
            print("", score_table({scores.metric: scores.by_question_type}), sep="\n")


def grade(results: Path, truths: Mapping[int, Annotation], annotations: Path, subset: bool) -> dict[int, Graded]:
    answers = read_answer_results(results)
    if unknown := [question for question in answers if question not in truths]:
        raise UserError(f"{annotations} has no question_id {some_of(unknown)} of {results}. Check the split.")
    if not subset and (unanswered := [question for question in truths if question not in answers]):
        raise UserError(
            f"{results} doesn't answer question_id {some_of(unanswered)} of {annotations}. "
            "Answer them, or add --subset to score the others alone."
        )
    pairs = ((answer, truths[question]) for question, answer in answers.items())
    return {
        t.question_id: Graded(credit(a, t.texts()), len(t.answers), t.answer_type, t.question_type) for a, t in pairs
    }


def sums_by_image(values: Mapping[int, float], truths: Mapping[int, Annotation]) -> tuple[list[float], list[int]]:
    """The sum and the count of each image's values. A question whose image is not given stands alone."""
    groups = defaultdict(list)
    for question in sorted(values):
        image = truths[question].image_id
        groups[(question,) if image is None else image].append(values[question])
    return list(map(sum, groups.values())), list(map(len, groups.values()))
