"""Cached tensors -> batches.

A batch is a set of images with all their captions or questions, so each image's features are read and
projected once. The data sets hold arrays only, and build a whole batch at a time. An image with very many
questions counts as several, so that no batch outgrows the memory.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_modules.features import ImageTensors
from vqa_enrich.nmn.inputs import EncodedQuestions, SoftTargets
from vqa_enrich.nmn.network import NMNInput
from vqa_enrich.padding import Ragged

_MOST_QUESTIONS_AN_IMAGE = 64


class CaptionBatch(NamedTuple):
    images: Tensor  # [images]: positions in the split's examples
    features: Tensor  # [images, rows, channels], or pixels for a fine-tuned encoder
    captions: Tensor  # [images, captions, length], padded both ways
    words: int  # to predict


class QuestionBatch(NamedTuple):
    questions: Tensor  # [questions]: positions in the split's items
    inputs: NMNInput
    targets: Tensor  # [questions, answers]


class ByImage(ABC):
    loss_terms: np.ndarray  # [images]: how many words or questions each adds to the mean loss

    def __init__(self, features: ImageTensors, counts: np.ndarray) -> None:
        self._features, self._counts = features, counts
        self._starts = counts.cumsum() - counts

    def __len__(self) -> int:
        return len(self._counts)

    @abstractmethod
    def batch(self, images: np.ndarray) -> Any:
        """Takes numbers below its length."""

    def _items_of(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each item of these images: its position in the split, its image's in the batch, its own in that."""
        counts = self._counts[images]
        image, turn = np.nonzero(np.arange(counts.max()) < counts[:, None])
        return self._starts[images][image] + turn, image, turn


class CaptionDataset(ByImage):
    def __init__(self, features: ImageTensors, counts: np.ndarray, captions: Sequence[Sequence[int]]) -> None:
        super().__init__(features, counts)
        self._captions = Ragged(captions)
        self.loss_terms = (
            np.add.reduceat([len(caption) - 1 for caption in captions], self._starts) if captions else counts
        )

    def batch(self, images: np.ndarray) -> CaptionBatch:
        items, image, turn = self._items_of(images)
        tokens = self._captions.padded(items)
        captions = tokens.new_zeros(len(images), self._counts[images].max(), tokens.shape[1])
        captions[image, turn] = tokens
        return CaptionBatch(
            torch.from_numpy(images), self._features.read(images), captions, int(self.loss_terms[images].sum())
        )


class QuestionDataset(ByImage):
    def __init__(
        self, features: ImageTensors, counts: np.ndarray, text: EncodedQuestions, targets: SoftTargets
    ) -> None:
        self._image_of_part, counts = in_parts(counts)
        super().__init__(features, counts)
        self._text, self._targets, self.loss_terms = text, targets, counts

    def batch(self, images: np.ndarray) -> QuestionBatch:
        questions, image, _ = self._items_of(images)
        images = self._image_of_part[images]
        inputs = self._text.batch(self._features.read(images), images, questions, image)
        return QuestionBatch(torch.from_numpy(questions), inputs, self._targets.batch(questions))


def in_parts(questions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each image's number of questions -> each part's image, and its number of questions."""
    parts = -(-questions // _MOST_QUESTIONS_AN_IMAGE)
    counts = np.full(parts.sum(), _MOST_QUESTIONS_AN_IMAGE)
    counts[parts.cumsum() - 1] -= parts * _MOST_QUESTIONS_AN_IMAGE - questions
    return np.repeat(np.arange(len(questions)), parts), counts
