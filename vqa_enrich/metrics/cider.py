"""CIDEr-D: how much a caption shares with its references, where rare phrases count most."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

NGram = tuple[str, ...]

ORDERS = range(1, 5)
_LENGTH_SIGMA = 6.0


class Sentence:
    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = tokens
        self.ngrams: list[Counter[NGram]] = [
            Counter(zip(*(tokens[start:] for start in range(order)), strict=False)) for order in ORDERS
        ]


class CiderD:
    def __init__(self, images: Iterable[Iterable[Sentence]]) -> None:
        """An n-gram weighs more, the fewer of these images have it in a reference."""
        described: Counter[NGram] = Counter()
        count = 0
        for references in images:
            count += 1
            described.update(set().union(*(counts for reference in references for counts in reference.ngrams)))
        # Most n-grams describe one image. They weigh the same as unseen ones, and need no entry.
        self._rarest = math.log(count)
        self._rarity = {ngram: self._rarest - math.log(seen) for ngram, seen in described.items() if seen > 1}

    def scores(self, captions: Iterable[Sentence], references: Sequence[Sentence]) -> list[float]:
        """Of several captions of one image, from 0 to 10."""
        weighed = list(map(self._weigh, references))
        scores = []
        for caption in captions:
            ours, total = self._weigh(caption), 0.0
            for reference, vectors in zip(references, weighed, strict=True):
                similarity = 0.0
                for (vector, norm), (theirs, their_norm) in zip(ours, vectors, strict=True):
                    if norm and their_norm:
                        clipped = sum(min(vector[g], theirs[g]) * theirs[g] for g in vector if g in theirs)
                        similarity += clipped / (norm * their_norm)
                gap = caption.ngrams[1].total() - reference.ngrams[1].total()  # the original counts bigrams
                total += similarity * math.exp(-(gap**2) / (2 * _LENGTH_SIGMA**2))
            scores.append(10 * total / (len(ORDERS) * len(references)))
        return scores

    def _weigh(self, sentence: Sentence) -> list[tuple[dict[NGram, float], float]]:
        rarity, rarest = self._rarity, self._rarest
        vectors = ({g: count * rarity.get(g, rarest) for g, count in c.items()} for c in sentence.ngrams)
        return [(vector, math.hypot(*vector.values())) for vector in vectors]
