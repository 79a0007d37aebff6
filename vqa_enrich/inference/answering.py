"""Questions on viewed photos -> answers, through the same `EncodedQuestions` as in training."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vqa_enrich.inference.viewing import View
from vqa_enrich.knowledge.index import KnowledgeIndex
from vqa_enrich.nmn.choices import offer_of
from vqa_enrich.nmn.inputs import EncodedQuestions, FrozenVectors, distinct_leaves
from vqa_enrich.nmn.layouts import UNPARSED, Layout, make_layout
from vqa_enrich.nmn.network import NMN, NMNInput, Trace
from vqa_enrich.nmn.parsing import parse_questions
from vqa_enrich.nmn.ranking import Alternative, Ranking
from vqa_enrich.nmn.sentences import QuestionVectors
from vqa_enrich.streams import in_batches
from vqa_enrich.vision.images import ImageSource
from vqa_enrich.vision.text_space import prompt
from vqa_enrich.vision.text_tower import TextTower
from vqa_enrich.vocabulary import UNKNOWN

_ALTERNATIVES = 4
_NEW_WORDS_KEPT = 10_000
_WORDS_AT_ONCE = 64


class Query(NamedTuple):
    image: ImageSource
    question: str
    choices: Sequence[str] = ()  # if there are any, the answer is the best of them
    caption: str | None = None  # read instead of the captioner's


class Answer(NamedTuple):
    answer: str
    confidence: float  # how often such an answer is right
    alternatives: list[Alternative]  # the next best answers
    layout: str | None  # the modules that ran, if it has any
    caption: str | None  # the text that the model read, if it reads captions
    articles: list[str]  # the titles of those that it read
    calibrated: bool  # if not, the confidence only ranks the answers, and is often far too high


class Answered(NamedTuple):
    answers: list[Answer]
    layouts: list[Layout]
    trace: Trace


class Answerer:
    """Each pretrained part is loaded by the first question that needs it."""

    def __init__(
        self, network: NMN, device: torch.device, tower: TextTower | None, pipeline: Path | None, index: str | None
    ) -> None:
        self.network, self._device = network.to(device).eval(), device
        self._tower, self._pipeline, self._index_folder = tower, pipeline, index
        self._new_words: dict[str, Tensor] = {}

    @torch.inference_mode()
    def answer(self, queries: Sequence[Query], views: Sequence[View]) -> Answered:
        settings, questions = self.network.settings, [query.question for query in queries]
        parses = [UNPARSED] * len(queries)
        if settings.use_parse:
            parses = parse_questions(questions, self._pipeline, self.network.tokenizer)
        layouts = [make_layout(parse, settings.layout) for parse in parses]
        hits = [self._index.search(parse.nouns) if settings.use_knowledge else [] for parse in parses]
        vectors = FrozenVectors(
            self._sentences.encode(questions) if settings.sentence.name else None,
            self._leaf_vectors(distinct_leaves(layouts)),
            torch.from_numpy(np.stack(list(map(self._index.mean_vector, hits)))) if settings.use_knowledge else None,
        )
        captions = [v.caption if q.caption is None else q.caption for q, v in zip(queries, views, strict=True)]

        # Neighbours with one photo and caption share a row of features.
        starts = [i == 0 or views[i] is not views[i - 1] or captions[i] != captions[i - 1] for i in range(len(views))]
        first = np.flatnonzero(starts).tolist()
        encoded = EncodedQuestions(self.network, questions, layouts, [captions[i] or "" for i in first], vectors)
        features = torch.stack([views[i].features for i in first])
        batch = encoded.batch(features, np.arange(len(first)), np.arange(len(queries)), np.cumsum(starts) - 1)
        trace = self.network.trace(NMNInput(*(tensor.to(self._device) for tensor in batch)))

        offers = [offer_of(self.network, query.choices, as_typed=True) for query in queries]
        new = self._word_vectors({choice for offer in offers for choice in offer.new})
        ranked = Ranking(self.network, trace, offers, new).best(1 + _ALTERNATIVES)
        answers = []
        for (best, *others), layout, caption, articles, offer in zip(
            ranked, layouts, captions, hits, offers, strict=True
        ):
            titles, calibrated = (
                [hit.title for hit in articles],
                bool(self.network.calibration.is_fitted) and not offer.new,
            )
            answers.append(Answer(*best, others, str(layout) if trace.maps else None, caption, titles, calibrated))
        return Answered(answers, layouts, trace)

    def _leaf_vectors(self, leaves: list[str]) -> Tensor | None:
        if self._tower is None or not self.network.settings.use_open_modules:
            return None
        ids = self.network.leaves.encode(leaves)
        unknown = {leaf: row for row, leaf in enumerate(leaves) if ids[row] == UNKNOWN}
        vectors = self.network.leaf_vectors[ids].cpu()
        for leaf, vector in self._word_vectors(unknown).items():
            vectors[unknown[leaf]] = vector
        return vectors

    def _word_vectors(self, words: Collection[str]) -> dict[str, Tensor]:
        """The text tower's, for words that training lacked."""
        if len(self._new_words) > _NEW_WORDS_KEPT:
            self._new_words.clear()
        for new in in_batches((word for word in words if word not in self._new_words), _WORDS_AT_ONCE):
            assert self._tower
            self._new_words.update(zip(new, self._tower.encode(list(map(prompt, new))), strict=True))
        return {word: self._new_words[word] for word in words}

    @cached_property
    def _sentences(self) -> QuestionVectors:
        return QuestionVectors(self.network.settings.sentence, self._device, self.network.tokenizer)

    @cached_property
    def _index(self) -> KnowledgeIndex:
        stored = self.network.settings.knowledge
        return KnowledgeIndex(replace(stored, index=self._index_folder or stored.index))
