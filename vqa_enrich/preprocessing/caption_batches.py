"""A captioner's data set and batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from torch import Tensor

from vqa_enrich.inputs.photos import ImageTensors
from vqa_enrich.inputs.records import Example, Split
from vqa_enrich.preprocessing.batches import Batch, ByImage, ScoredData
from vqa_enrich.text.padding import Ragged


@dataclass
class CaptionBatch(Batch):
    """Some images, each with all its captions."""

    features: Tensor  # [images, rows, channels], or pixels for a fine-tuned encoder
    captions: Tensor  # [images, captions, length], padded both ways
    words: int  # to predict
    examples: list[Example[str]]  # each photo, with its captions as text
    groups: list[int]

    def _with_tensors(self, change: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, features=change(self.features), captions=change(self.captions))


class CaptionDataset(ByImage[CaptionBatch]):
    def __init__(
        self, split: Split[str], features: ImageTensors, captions: Sequence[Sequence[int]], data: ScoredData | None
    ) -> None:
        super().__init__(features, split.counts)
        self._examples, self._groups, self._captions, self._data = split.examples, split.groups, Ragged(captions), data
        words = [len(caption) - 1 for caption in captions]
        self.loss_terms = np.add.reduceat(words, self._starts) if split.counts.all() else split.counts

    def collate(self, images: Sequence[int] | np.ndarray) -> CaptionBatch:
        images = np.asarray(images)
        items, image, turn = self._items_of(images)
        tokens = self._captions.padded(items)
        captions = tokens.new_zeros(len(images), self._counts[images].max(), tokens.shape[1])
        captions[image, turn] = tokens
        examples, groups = [self._examples[i] for i in images], [self._groups[i] for i in images]
        words = int(self.loss_terms[images].sum())
        return CaptionBatch(self._features.read(images), captions, words, examples, groups, data=self._data)
