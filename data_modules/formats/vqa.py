"""The files of VQA 1.0, VQA v2 and OK-VQA: questions, annotations and results."""

import sys
from collections import defaultdict
from pathlib import Path

import msgspec

from data_modules.formats.files import read_json, require_unique
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.inputs.records import Question
from vqa_enrich.limits import MAX_QUESTION_CHARACTERS


class _Question(msgspec.Struct, gc=False):
    question_id: int
    image_id: int
    question: str
    multiple_choices: tuple[str | int, ...] = ()


class _Answer(msgspec.Struct, gc=False):
    answer: str | int


class Annotation(msgspec.Struct, gc=False):
    question_id: int
    answers: list[_Answer]
    image_id: int | None = None
    answer_type: str = ""
    question_type: str = ""

    def texts(self) -> tuple[str, ...]:
        return tuple(sys.intern(str(given.answer)) for given in self.answers)  # millions are "yes" or "no"


class _Result(msgspec.Struct, gc=False):
    question_id: int
    answer: str | int


class _Questions(msgspec.Struct):
    questions: list[_Question]


class _Annotations(msgspec.Struct):
    annotations: list[Annotation]


def read_questions(
    path: Path, annotations_path: Path | None, multiple_choice: bool = False
) -> dict[int, list[Question]]:
    """Each image id's questions, with their answers if there is a file of them."""
    expected = 'JSON in VQA\'s format: {"questions": [{"question_id", "image_id", "question"}]}'
    questions = read_json(path, _Questions, expected).questions
    require_unique(path, "question_id", (question.question_id for question in questions))
    if long := [q.question_id for q in questions if len(q.question) > MAX_QUESTION_CHARACTERS]:
        raise UserError(f"In {path}, shorten question_id {some_of(long)} to {MAX_QUESTION_CHARACTERS:,} characters.")
    if multiple_choice and (bare := [q.question_id for q in questions if not q.multiple_choices]):
        raise UserError(f'{path} has no "multiple_choices" for question_id {some_of(bare)}. Use the official file.')

    annotations = read_annotations(annotations_path) if annotations_path else {}
    by_image, unanswered = defaultdict(list), []
    for question in questions:
        choices = tuple(sys.intern(str(choice)) for choice in question.multiple_choices) if multiple_choice else ()
        record = Question(question.question_id, question.question, choices=choices)
        found = annotations.get(question.question_id)
        if found and found.image_id in (None, question.image_id):
            record = Question(record.id, record.text, found.texts(), found.answer_type, found.question_type, choices)
        elif annotations_path:
            unanswered.append(question.question_id)
        by_image[question.image_id].append(record)
    if unanswered:
        raise UserError(
            f"{annotations_path} doesn't answer question_id {some_of(unanswered)} of {path}. "
            "Use two files of the same data set and split."
        )
    return dict(by_image)


def read_annotations(path: Path) -> dict[int, Annotation]:
    expected = 'JSON in VQA\'s format: {"annotations": [{"question_id", "answers": [{"answer"}]}]}'
    annotations = read_json(path, _Annotations, expected).annotations
    require_unique(path, "question_id", (annotation.question_id for annotation in annotations))
    if empty := [annotation.question_id for annotation in annotations if not annotation.answers]:
        raise UserError(f"{path} has no answers for question_id {some_of(empty)}. Add them, or remove those.")
    single = [annotation.question_id for annotation in annotations if len(annotation.answers) == 1]
    if 0 < len(single) < len(annotations):
        raise UserError(
            f"{path} has one answer for question_id {some_of(single)} and several for the others. One answer is "
            "scored by exact match and several by VQA accuracy, so put the two kinds in separate files."
        )
    return {annotation.question_id: annotation for annotation in annotations}


def read_answer_results(path: Path) -> dict[int, str]:
    results = read_json(path, list[_Result], 'JSON in VQA\'s results format: [{"question_id", "answer"}]')
    require_unique(path, "question_id", (result.question_id for result in results))
    return {result.question_id: str(result.answer) for result in results}
