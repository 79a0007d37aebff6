"""Words <-> numbers."""

from collections import Counter
from collections.abc import Iterable, Sequence

from tokenizers.models import WordPiece

PAD, UNKNOWN, START, END = range(4)
_RESERVED = 4
_UNSPELLABLE = "<no piece>"


class Vocabulary:
    """Numbers a list of words, after the four reserved tokens."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._ids = {word: position for position, word in enumerate(words, _RESERVED)}

    def __len__(self) -> int:
        return _RESERVED + len(self.words)

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._ids.get(word, UNKNOWN) for word in words]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.words[position - _RESERVED] for position in ids if position >= _RESERVED]


class WordPieces(Vocabulary):
    """BERT's way: a word is the longest pieces that spell it, as in skate ##board ##er."""

    def __init__(self, pieces: Sequence[str]) -> None:
        super().__init__(pieces)
        self._model = WordPiece({_UNSPELLABLE: UNKNOWN} | self._ids, unk_token=_UNSPELLABLE)

    def encode(self, words: Iterable[str]) -> list[int]:
        return [piece.id for word in words for piece in self._model.tokenize(word)]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return f" {' '.join(super().decode(ids))}".replace(" ##", "").split()

    def split(self, words: Iterable[str]) -> list[str]:
        """The pieces of the words that have some."""
        return super().decode(self.encode(words))


def frequent_words(texts: Iterable[Iterable[str]], min_count: int, least_coverage: float = 0) -> list[str]:
    """Commonest first. The others share the unknown word's vector, so that it gets trained.

    `min_count` is lowered until the words make up `least_coverage` of the text.
    """
    counts = Counter(word for text in texts for word in text)
    while sum(count for count in counts.values() if count >= min_count) < least_coverage * counts.total():
        min_count -= 1
    kept = (word for word, count in counts.items() if count >= min_count)
    return sorted(kept, key=lambda word: (-counts[word], word))
