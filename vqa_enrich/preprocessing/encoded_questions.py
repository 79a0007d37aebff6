"""Questions, and all that frozen models make of them -> the module network's numbers."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vqa_enrich.nmn.batch import NMNInput
from vqa_enrich.preprocessing.encoded_programs import EncodedPrograms
from vqa_enrich.programs.layouts import Layout
from vqa_enrich.sources.articles import Articles
from vqa_enrich.text.padding import Ragged
from vqa_enrich.text.vocabulary import UNKNOWN, Vocabulary


class ReadQuestions(NamedTuple):
    """A row for each question. None stands for a part that the network lacks."""

    questions: Sequence[str]  # without a negation that the program takes care of
    image: Sequence[int]  # its photo's position
    layouts: Sequence[Layout]
    captions: Sequence[str]  # all that the text sources wrote for it
    sentences: Tensor | None = None  # [questions, sentence width]
    articles: Articles | None = None
    strange_words: Sequence[Sequence[str]] = ()  # each question's that are in no dictionary, if there are programs

    def distinct_captions(self) -> tuple[list[str], np.ndarray]:
        """Neighbours with one photo and caption share it. Gives the captions, and each question's among them."""
        pairs = list(zip(self.image, self.captions, strict=True))
        is_first = [i == 0 or pair != pairs[i - 1] for i, pair in enumerate(pairs)]
        return list(compress(self.captions, is_first)), np.cumsum(is_first) - 1


class EncodedQuestions:
    """Holds arrays only, which loader workers share without copying."""

    def __init__(
        self,
        read: ReadQuestions,
        vocabularies: Mapping[str, Vocabulary],
        tokenize: Callable[[str], list[str]],
        new_leaves: Mapping[str, Tensor],
        channels: int,
        programs: EncodedPrograms | None = None,
    ) -> None:
        """`new_leaves` has the text tower's vectors [channels] of leaves that the vocabulary lacks."""
        captions, self._caption = read.distinct_captions()
        self._words = Ragged([vocabularies["question_words"].encode(tokenize(q)) or [UNKNOWN] for q in read.questions])
        self._captions = Ragged([vocabularies["caption_words"].encode(tokenize(c)) or [UNKNOWN] for c in captions])
        self._leaves = Ragged([vocabularies["leaves"].encode(layout.leaves) for layout in read.layouts])
        self._measured = np.array([layout.root == "measure" for layout in read.layouts])
        self._programs = programs

        rows = {leaf: row for row, leaf in enumerate(new_leaves, 1)}
        self._new_leaf_rows = Ragged([[rows.get(leaf, 0) for leaf in layout.leaves] for layout in read.layouts])
        self._new_leaf_vectors = torch.stack([torch.zeros(channels, dtype=torch.float16), *new_leaves.values()])
        nothing = torch.zeros(len(read.questions), 0)
        self._sentences = nothing if read.sentences is None else read.sentences
        self._knowledge = read.articles.vectors if read.articles else nothing

    def batch(self, features: Tensor, questions: np.ndarray, image: np.ndarray) -> NMNInput:
        """`image` gives each of `questions` its row in `features`."""
        captions = self._caption[questions]
        is_first = np.diff(captions, prepend=-1) != 0
        leaves = self._leaves.padded(questions)
        return NMNInput(
            features=features,
            image=torch.from_numpy(image).contiguous(),
            captions=self._captions.padded(captions[is_first]),
            caption=torch.from_numpy(is_first.cumsum() - 1),
            words=self._words.padded(questions),
            sentence=self._sentences[questions].float(),
            leaves=leaves,
            new_leaf_vectors=self._new_leaf_vectors[self._new_leaf_rows.padded(questions)],
            measured=torch.from_numpy(self._measured[questions]),
            knowledge=self._knowledge[questions].float(),
            programs=self._programs.batch(questions, leaves.shape[1]) if self._programs else None,
        )
