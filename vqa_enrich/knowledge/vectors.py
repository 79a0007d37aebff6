"""Article text -> vectors, by Doc2Vec or by a pretrained sentence encoder. Only building an index needs this."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from tqdm import tqdm

from vqa_enrich.errors import UserError
from vqa_enrich.hardware import best_device
from vqa_enrich.knowledge.requirements import provide_gensim
from vqa_enrich.streams import in_batches
from vqa_enrich.text.sentences import SentenceEncoder, SentenceSettings

DOC2VEC_WIDTH = 300
_TOKENS_AN_ARTICLE = 256
_FIRST_RATE, _LAST_RATE = 0.05, 0.005


class ArticleEncoder(Protocol):
    width: int

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """float32 [texts, width]."""


class Doc2VecEncoder:
    """Paragraph vectors (PV-DBOW). The words are learnt from a sample, so memory doesn't grow with the corpus.

    Every article's vector is then fitted against those words, from zeros and with a fixed seed, so it depends on
    the article's text alone. gensim's `infer_vector` would start from a hash that differs in each process.
    """

    width = DOC2VEC_WIDTH

    def __init__(self, sample: Callable[[], Iterator[str]], epochs: int) -> None:
        provide_gensim()
        from gensim.models.doc2vec import Doc2Vec

        self._rates = np.linspace(_FIRST_RATE, _LAST_RATE, epochs).tolist()
        self._model = Doc2Vec(dm=0, vector_size=self.width, min_count=1, max_final_vocab=50_000, workers=1, seed=0)
        self._model.build_vocab(_tagged(sample()))
        if not len(self._model.wv):
            raise UserError("The articles have no words. Check the files.")
        articles = self._model.corpus_count
        for rate in tqdm(self._rates, "Training Doc2Vec", unit="epoch"):
            self._model.train(_Repeatable(sample), total_examples=articles, epochs=1, start_alpha=rate, end_alpha=rate)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        from gensim.models.doc2vec_inner import train_document_dbow

        vectors, work = np.zeros((len(texts), self.width), np.float32), np.zeros(self.width, np.float32)
        fixed = {"learn_words": False, "learn_hidden": False, "doctags_lockf": np.ones(1, np.float32)}
        for row, words in enumerate(map(_words, texts)):
            self._model.random.seed(0)
            for rate in self._rates:
                train_document_dbow(self._model, words, [0], rate, work, doctag_vectors=vectors[row : row + 1], **fixed)
        return vectors


class PretrainedEncoder:
    """The sentence encoder that reads questions too."""

    def __init__(self, name: str) -> None:
        self._encoder = SentenceEncoder(SentenceSettings(name).pinned(), best_device(), _TOKENS_AN_ARTICLE)
        self.width = self._encoder.encode([""]).shape[1]

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        vectors = np.empty((len(texts), self.width), np.float32)
        for rows in in_batches(sorted(range(len(texts)), key=lambda row: len(texts[row])), 32):  # for little padding
            vectors[rows] = self._encoder.encode([texts[row] for row in rows]).numpy()
        return vectors


class _Repeatable:
    """gensim refuses a generator, even for one epoch."""

    def __init__(self, texts: Callable[[], Iterator[str]]) -> None:
        self._texts = texts

    def __iter__(self) -> Iterator[Any]:
        return _tagged(self._texts())


def _tagged(texts: Iterator[str]) -> Iterator[Any]:
    from gensim.models.doc2vec import TaggedDocument

    return (TaggedDocument(_words(text), [row]) for row, text in enumerate(texts))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())
