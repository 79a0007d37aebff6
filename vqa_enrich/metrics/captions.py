"""BLEU, ROUGE-L and CIDEr-D as coco-caption defines them, times 100.

All three are properties of a whole set of captions. CIDEr-D weighs each n-gram by how few of the set's images
it describes, so scores of batches or of ranks can't be averaged.
"""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from sacrebleu.metrics.bleu import BLEU

from vqa_enrich.tokens import tokenize

Tokens = Sequence[str]
NGrams = Counter[tuple[str, ...]]

_ORDERS = range(1, 5)
_ROUGE_BETA = 1.2
_CIDER_SIGMA = 6.0


class _Caption:
    def __init__(self, text: str) -> None:
        self.tokens = tokenize(text)
        self.ngrams: list[NGrams] = [
            Counter(zip(*(self.tokens[start:] for start in range(order)), strict=False)) for order in _ORDERS
        ]


def caption_scores(captions: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """Score one caption an image against that image's references, all as raw text."""
    images = [
        (_Caption(caption), [_Caption(text) for text in texts])
        for caption, texts in zip(captions, references, strict=True)
    ]
    return _bleu(images) | {
        "rouge_l": 100 * fmean(_rouge_l(*image) for image in images),
        "cider": 100 * _cider_d(images),
    }


def _bleu(images: Sequence[tuple[_Caption, list[_Caption]]]) -> dict[str, float]:
    """We count the n-grams, which CIDEr needs too, and sacrebleu turns the counts into scores."""
    correct, total = [0] * len(_ORDERS), [0] * len(_ORDERS)
    length = reference_length = 0
    for caption, references in images:
        words = len(caption.tokens)
        length += words
        reference_length += min((abs(len(r.tokens) - words), len(r.tokens)) for r in references)[1]
        for order, counts in enumerate(caption.ngrams):
            total[order] += counts.total()
            correct[order] += sum(
                min(count, max(reference.ngrams[order].get(ngram, 0) for reference in references))
                for ngram, count in counts.items()
            )
    return {
        f"bleu{order}": BLEU.compute_bleu(
            correct[:order], total[:order], length, reference_length, "none", max_ngram_order=order
        ).score
        for order in _ORDERS
    }


def _rouge_l(caption: _Caption, references: list[_Caption]) -> float:
    """The best precision and the best recall may come from different references."""
    shared = [_common_subsequence_length(caption.tokens, reference.tokens) for reference in references]
    if not any(shared):
        return 0.0
    precision = max(shared) / len(caption.tokens)
    recall = max(words / len(r.tokens) for words, r in zip(shared, references, strict=True) if words)
    return (1 + _ROUGE_BETA**2) * precision * recall / (recall + _ROUGE_BETA**2 * precision)


def _common_subsequence_length(first: Tokens, second: Tokens) -> int:
    """Bit-parallel: a row of the usual table is one integer, with a zero bit wherever the length grows."""
    places: dict[str, int] = {}
    for position, token in enumerate(first):
        places[token] = places.get(token, 0) | 1 << position
    row = ones = (1 << len(first)) - 1
    for token in second:
        matches = row & places.get(token, 0)
        row = ((row + matches) | (row - matches)) & ones
    return len(first) - row.bit_count()


def _cider_d(images: Sequence[tuple[_Caption, list[_Caption]]]) -> float:
    described: NGrams = Counter()
    for _, references in images:
        described.update(set().union(*(counts for reference in references for counts in reference.ngrams)))
    unseen = math.log(len(images))
    rarity = {ngram: unseen - math.log(count) for ngram, count in described.items()}

    def weigh(caption: _Caption) -> list[tuple[dict[tuple[str, ...], float], float]]:
        vectors = ({g: count * rarity.get(g, unseen) for g, count in c.items()} for c in caption.ngrams)
        return [(vector, math.hypot(*vector.values())) for vector in vectors]

    total = 0.0
    for caption, references in images:
        ours = weigh(caption)
        for reference in references:
            similarity = 0.0
            for (vector, norm), (theirs, their_norm) in zip(ours, weigh(reference), strict=True):
                if norm and their_norm:
                    clipped = sum(min(vector[g], theirs[g]) * theirs[g] for g in vector if g in theirs)
                    similarity += clipped / (norm * their_norm)
            gap = caption.ngrams[1].total() - reference.ngrams[1].total()  # the original counts bigrams
            total += similarity * math.exp(-(gap**2) / (2 * _CIDER_SIGMA**2)) / len(references)
    return 10 * total / (len(_ORDERS) * len(images))
