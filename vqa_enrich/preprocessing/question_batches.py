"""A module network's data set and batches. An image with very many questions counts as several, to bound a batch."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from vqa_enrich.inputs.photos import ImageTensors
from vqa_enrich.inputs.records import Photo, Question, Split
from vqa_enrich.nmn.answer_classes import AnswerClasses
from vqa_enrich.nmn.batch import Lessons, NMNInput, map_tensors
from vqa_enrich.preprocessing.batches import Batch, ByImage, ScoredData
from vqa_enrich.preprocessing.encoded_questions import EncodedQuestions
from vqa_enrich.preprocessing.lessons import BoxLessons
from vqa_enrich.programs.layouts import Wording
from vqa_enrich.text.padding import Ragged

_MOST_QUESTIONS_AN_IMAGE = 64


class QuestionRecord(NamedTuple):
    """What scoring needs to know of a question."""

    position: int  # among the split's items
    question: Question
    photo: Photo
    group: int
    digest: str
    wording: Wording
    caption: str


@dataclass
class QuestionBatch(Batch):
    """Some images, each with all its questions."""

    inputs: NMNInput
    targets: Tensor  # [questions, answers]
    records: list[QuestionRecord]  # none in training, whose loader workers would each copy all that they touch
    lessons: Lessons | None = None  # in training, where the data set has boxes

    def _with_tensors(self, change: Callable[[Tensor], Tensor]) -> Self:
        return replace(
            self,
            inputs=self.inputs.map(change),
            targets=change(self.targets),
            lessons=map_tensors(self.lessons, change),
        )


class QuestionDataset(ByImage[QuestionBatch]):
    def __init__(
        self,
        split: Split[Question],
        features: ImageTensors,
        text: EncodedQuestions,
        classes: AnswerClasses,
        data: ScoredData | None,
        wordings: Sequence[Wording] = (),
        captions: Sequence[str] = (),
        lessons: BoxLessons | None = None,
    ) -> None:
        self._image_of_part, self.loss_terms = in_parts(split.counts)
        super().__init__(features, self.loss_terms)
        self._text, self._data, self._split = text, data, split if data else None
        self._wordings, self._captions, self._lessons = wordings, captions, lessons
        self._targets = SoftTargets(classes, [question.answers for question in split.items], split.origin.as_typed)

    def collate(self, images: Sequence[int] | np.ndarray) -> QuestionBatch:
        questions, image, _ = self._items_of(np.asarray(images))
        photos, records = self._image_of_part[images], []
        if split := self._split:
            records = [
                QuestionRecord(
                    q,
                    split.items[q],
                    split.examples[i].photo,
                    split.groups[i],
                    split.digests[i],
                    self._wordings[q],
                    self._captions[q],
                )
                for q, i in zip(questions.tolist(), photos[image].tolist(), strict=True)
            ]
        inputs = self._text.batch(self._features.read(photos), questions, image)
        lessons = self._lessons.batch(photos) if self._lessons else None
        return QuestionBatch(inputs, self._targets.batch(questions), records, lessons, data=self._data)


def in_parts(questions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each image's number of questions -> each part's image, and its number of questions."""
    parts = -(-questions // _MOST_QUESTIONS_AN_IMAGE)
    counts = np.full(parts.sum(), _MOST_QUESTIONS_AN_IMAGE)
    counts[parts.cumsum() - 1] -= parts * _MOST_QUESTIONS_AN_IMAGE - questions
    return np.repeat(np.arange(len(questions)), parts), counts


class SoftTargets:
    """For each question, the share of its answers that went to each of the network's answers.

    Cross-entropy on these is the mean loss over ten answers, and the usual loss for one. Answers that the
    network can't give have no share, so a question with only those teaches nothing.
    """

    def __init__(self, classes: AnswerClasses, answers: Sequence[Sequence[str]], as_typed: bool) -> None:
        place = {answer: classes.place(answer, as_typed) for answer in set(chain.from_iterable(answers))}
        votes = [Counter(known for a in given if (known := place[a]) is not None) for given in answers]
        self._classes = len(classes.answers)
        self._places = Ragged([list(counts) for counts in votes])
        self._shares = Ragged(
            [[n / len(given) for n in counts.values()] for counts, given in zip(votes, answers, strict=True)],
            np.float32,
        )

    def batch(self, questions: np.ndarray) -> Tensor:
        """[questions, answers]."""
        targets = torch.zeros(len(questions), self._classes)
        return targets.scatter_add_(1, self._places.padded(questions), self._shares.padded(questions))
