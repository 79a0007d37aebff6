"""The n-grams of many sentences, counted in arrays. An n-gram is a 64-bit hash, which is the same in every process."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import chain
from typing import NamedTuple

import numpy as np

Tokens = Sequence[str]

ORDERS = range(1, 5)
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Counts(NamedTuple):
    """A row for each distinct n-gram of each sentence."""

    sentence: np.ndarray
    ngram: np.ndarray
    in_image: np.ndarray  # a hash of the n-gram and the sentence's image. The rows are sorted by it.
    count: np.ndarray  # type: ignore[assignment]

    def rows_in(self, other: "Counts") -> tuple[np.ndarray, np.ndarray]:
        """Our rows whose n-gram `other` has for the same image, and its rows. It has one sentence an image."""
        return matches(self.in_image, other.in_image)


class Sentences:
    def __init__(self, images: Iterable[Sequence[Tokens]]) -> None:
        """Takes each image's sentences."""
        groups = list(images)
        sentences = list(chain.from_iterable(groups))
        self.images = len(groups)
        self.image = np.repeat(np.arange(len(groups)), list(map(len, groups)))
        self.lengths = np.fromiter(map(len, sentences), int, len(sentences))
        sentence = np.repeat(np.arange(len(sentences)), self.lengths)
        words = np.fromiter(map(_hash, chain.from_iterable(sentences)), np.uint64, len(sentence))
        self.orders: list[Counts] = []
        ngrams = np.zeros_like(words)
        for skipped in range(len(ORDERS)):
            ngrams = _mixed(ngrams[: len(words[skipped:])] + words[skipped:])
            whole = sentence[: len(ngrams)] == sentence[skipped:]
            self.orders.append(self._count(sentence[skipped:][whole], ngrams[whole]))

    def _count(self, sentence: np.ndarray, ngram: np.ndarray) -> Counts:
        in_image = _mixed(ngram + self.image[sentence].astype(np.uint64))
        order = in_image.argsort(kind="stable")
        sentence, in_image = sentence[order], in_image[order]
        starts = np.flatnonzero(is_new(in_image) | is_new(sentence))
        return Counts(sentence[starts], ngram[order[starts]], in_image[starts], np.diff(starts, append=len(order)))


def is_new(values: np.ndarray) -> np.ndarray:
    """Whether each differs from the one before."""
    new = np.ones(len(values), bool)
    new[1:] = values[1:] != values[:-1]
    return new


def matches(values: np.ndarray, rising: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the values that are among the rising ones, and their positions there."""
    places = rising.searchsorted(values)
    found = np.flatnonzero(places < len(rising))
    found = found[rising[places[found]] == values[found]]
    return found, places[found]


@lru_cache(maxsize=2**17)
def _hash(word: str) -> int:
    return int.from_bytes(blake2b(word.encode(errors="surrogatepass"), digest_size=8).digest())


def _mixed(hashes: np.ndarray) -> np.ndarray:
    hashes = hashes * _ODD
    return hashes ^ (hashes >> np.uint64(29))
