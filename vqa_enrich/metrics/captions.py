"""BLEU, ROUGE-L and CIDEr-D as coco-caption defines them, times 100.

All three are properties of a whole set of captions. CIDEr-D weighs each n-gram by how few of the set's images
it describes, so scores of batches or of ranks can't be averaged.
"""

from collections.abc import Sequence
from statistics import fmean

from sacrebleu.metrics.bleu import BLEU

from vqa_enrich.metrics.cider import ORDERS, CiderD, Sentence
from vqa_enrich.tokens import tokenize

Tokens = Sequence[str]

_ROUGE_BETA = 1.2


def caption_scores(captions: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """Score one caption an image against that image's references, all as raw text."""
    images = [
        (Sentence(tokenize(caption)), [Sentence(tokenize(text)) for text in texts])
        for caption, texts in zip(captions, references, strict=True)
    ]
    cider = CiderD(references for _, references in images)
    return _bleu(images) | {
        "rouge_l": 100 * fmean(_rouge_l(*image) for image in images),
        "cider": 100 * fmean(cider.scores([caption], references)[0] for caption, references in images),
    }


def rouge_l(caption: str, references: Sequence[str]) -> float:
    """Of one image, from 0 to 1."""
    return _rouge_l(Sentence(tokenize(caption)), [Sentence(tokenize(text)) for text in references])


def _bleu(images: Sequence[tuple[Sentence, list[Sentence]]]) -> dict[str, float]:
    """We count the n-grams, which CIDEr needs too, and sacrebleu turns the counts into scores."""
    correct, total = [0] * len(ORDERS), [0] * len(ORDERS)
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
        for order in ORDERS
    }


def _rouge_l(caption: Sentence, references: list[Sentence]) -> float:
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
