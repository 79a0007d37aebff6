"""Text -> the module network's vocabularies, inputs and targets, for training and for `ask` alike."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vqa_enrich.nmn.layouts import Layout
from vqa_enrich.nmn.network import NMN, NMNInput
from vqa_enrich.nmn.settings import NMNSettings
from vqa_enrich.padding import Ragged
from vqa_enrich.tokens import tokenize
from vqa_enrich.vocabulary import UNKNOWN, frequent_words


def nmn_vocabularies(
    settings: NMNSettings,
    questions: Iterable[str],
    layouts: Iterable[Layout],
    captions: Iterable[str],
    answers: list[str],
) -> dict[str, list[str]]:
    return {
        "question_words": frequent_words(map(tokenize, questions), settings.question.min_word_count),
        "caption_words": frequent_words(map(tokenize, captions), settings.caption.min_word_count),
        "leaves": frequent_words((layout.leaves for layout in layouts), settings.modules.min_leaf_count),
        "answers": answers,
    }


def no_features(images: int) -> Tensor:
    """For a network that doesn't look at the photo."""
    return torch.zeros(images, 1, 0)


def distinct_leaves(layouts: Iterable[Layout]) -> list[str]:
    return sorted({leaf for layout in layouts for leaf in layout.leaves})


class FrozenVectors(NamedTuple):
    """What pretrained models make of some questions. Each is None where the network has no such model."""

    sentences: Tensor | None = None  # [questions, sentence width]
    leaves: Tensor | None = None  # [distinct_leaves, channels]
    knowledge: Tensor | None = None  # [questions, article width]


class EncodedQuestions:
    """Questions with their layouts and vectors, and each image's caption, as the network's numbers."""

    def __init__(
        self,
        network: NMN,
        questions: Iterable[str],
        layouts: Sequence[Layout],
        captions: Iterable[str],
        vectors: FrozenVectors,
    ) -> None:
        words = partial(tokenize, tokenizer=network.tokenizer)
        self._words = Ragged([network.question_words.encode(words(q)) or [UNKNOWN] for q in questions])
        self._captions = Ragged([network.caption_words.encode(words(c)) or [UNKNOWN] for c in captions])
        self._leaves = Ragged([network.leaves.encode(layout.leaves) for layout in layouts])
        self._measured = np.array([layout.root == "measure" for layout in layouts])

        rows = {leaf: row for row, leaf in enumerate(distinct_leaves(layouts))}
        self._leaf_rows = Ragged([[rows[leaf] for leaf in layout.leaves] for layout in layouts])
        channels = network.channels if network.settings.use_open_modules else 0
        self._leaf_vectors = torch.zeros(len(rows), channels) if vectors.leaves is None else vectors.leaves
        self._sentences = torch.zeros(len(layouts), 0) if vectors.sentences is None else vectors.sentences
        self._knowledge = torch.zeros(len(layouts), 0) if vectors.knowledge is None else vectors.knowledge

    def batch(self, features: Tensor, images: np.ndarray, questions: np.ndarray, image: np.ndarray) -> NMNInput:
        """`features` are those of `images`, and `image` gives each of `questions` its place among them."""
        return NMNInput(
            features=features,
            captions=self._captions.padded(images),
            image=torch.from_numpy(image).contiguous(),
            words=self._words.padded(questions),
            sentence=self._sentences[questions].float(),
            leaves=self._leaves.padded(questions),
            leaf_vectors=self._leaf_vectors[self._leaf_rows.padded(questions)],
            measured=torch.from_numpy(self._measured[questions]),
            knowledge=self._knowledge[questions].float(),
        )


class SoftTargets:
    """For each question, the share of its answers that went to each of the network's answers.

    Cross-entropy on these is the mean loss over ten answers, and the usual loss for one. Answers that the
    network can't give have no share, so a question with only those teaches nothing.
    """

    def __init__(self, network: NMN, answers: Sequence[Sequence[str]], as_typed: bool) -> None:
        place = {answer: network.classes.place(answer, as_typed) for answer in set(chain.from_iterable(answers))}
        votes = [Counter(known for a in given if (known := place[a]) is not None) for given in answers]
        self._classes = len(network.answers)
        self._places = Ragged([list(counts) for counts in votes])
        self._shares = Ragged(
            [[n / len(given) for n in counts.values()] for counts, given in zip(votes, answers, strict=True)],
            np.float32,
        )

    def batch(self, questions: np.ndarray) -> Tensor:
        """[questions, answers]."""
        targets = torch.zeros(len(questions), self._classes)
        return targets.scatter_add_(1, self._places.padded(questions), self._shares.padded(questions))
