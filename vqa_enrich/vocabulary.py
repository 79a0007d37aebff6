"""Words <-> numbers."""

from collections import Counter
from collections.abc import Iterable, Sequence

PAD, UNKNOWN, START, END = range(4)
_RESERVED = 4


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._ids = {word: position for position, word in enumerate(words, _RESERVED)}

    def __len__(self) -> int:
        return _RESERVED + len(self.words)

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._ids.get(word, UNKNOWN) for word in words]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.words[position - _RESERVED] for position in ids if position >= _RESERVED]


def frequent_words(texts: Iterable[Iterable[str]], min_count: int) -> list[str]:
    """Commonest first. The others share the unknown word's vector, so that it gets trained."""
    counts = Counter(word for text in texts for word in text)
    kept = (word for word, count in counts.items() if count >= min_count)
    return sorted(kept, key=lambda word: (-counts[word], word))
