"""BLEU, ROUGE-L and CIDEr-D as coco-caption defines them, times 100.

All three are properties of a whole set of captions. CIDEr-D weighs each n-gram by how few of the set's images
it describes, so scores of batches or of ranks can't be averaged.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from sacrebleu.metrics.bleu import BLEU

from vqa_enrich.metrics.cider import CiderD
from vqa_enrich.metrics.intervals import Estimate
from vqa_enrich.metrics.jackknife import jackknife
from vqa_enrich.metrics.ngrams import ORDERS, Sentences, Tokens, is_new
from vqa_enrich.text.tokens import tokenize

_ROUGE_BETA = 1.2


def caption_scores(
    captions: Sequence[str], references: Sequence[Sequence[str]], groups: Sequence[int] | None = None
) -> dict[str, Estimate]:
    """Score one caption an image against that image's references, all as raw text."""
    our_words, their_words = list(map(tokenize, captions)), [list(map(tokenize, texts)) for texts in references]
    rouge = [_rouge_l(*image) for image in zip(our_words, their_words, strict=True)]
    ours, theirs = Sentences([words] for words in our_words), Sentences(their_words)
    columns = [np.ones(len(rouge)), np.array(rouge), CiderD(theirs).scores(ours, theirs), *_bleu_counts(ours, theirs)]
    return jackknife(_scores, np.column_stack(columns), groups or range(len(rouge)), highest={"cider": 1000})


def rouge_l(caption: str, references: Sequence[str]) -> float:
    """Of one image, from 0 to 1."""
    return _rouge_l(tokenize(caption), list(map(tokenize, references)))


def _scores(sums: np.ndarray) -> dict[str, float]:
    """We count the n-grams, which CIDEr needs too, and sacrebleu turns the counts into scores."""
    images, rouge, cider = sums[:3].tolist()
    length, reference_length, *counts = sums[3:].astype(int).tolist()
    correct, total = counts[::2], counts[1::2]
    bleu = {
        f"bleu{order}": BLEU.compute_bleu(
            correct[:order], total[:order], length, reference_length, "none", max_ngram_order=order
        ).score
        for order in ORDERS
    }
    return bleu | {"rouge_l": 100 * rouge / images, "cider": 100 * cider / images}


def _bleu_counts(captions: Sentences, references: Sentences) -> Iterator[np.ndarray]:
    """For each image: its caption's length, the closest reference's, and each order's right and written n-grams."""
    image, lengths = references.image, references.lengths
    closest_first = np.lexsort((lengths, np.abs(lengths - captions.lengths[image]), image))  # ties go to the shorter
    yield from (captions.lengths, lengths[closest_first[is_new(image)]])
    for ours, theirs in zip(captions.orders, references.orders, strict=True):
        their_rows, our_rows = theirs.rows_in(ours)
        allowed = np.zeros_like(ours.count)
        np.maximum.at(allowed, our_rows, theirs.count[their_rows])
        for counts in (np.minimum(ours.count, allowed), ours.count):
            yield np.bincount(ours.sentence, counts, captions.images)


def _rouge_l(caption: Tokens, references: Sequence[Tokens]) -> float:
    """The best precision and the best recall may come from different references."""
    shared = _common_subsequence_lengths(caption, references)
    if not any(shared):
        return 0.0
    precision = max(shared) / len(caption)
    recall = max(words / len(reference) for words, reference in zip(shared, references, strict=True) if words)
    return (1 + _ROUGE_BETA**2) * precision * recall / (recall + _ROUGE_BETA**2 * precision)


def _common_subsequence_lengths(first: Tokens, others: Sequence[Tokens]) -> list[int]:
    """Bit-parallel: a row of the usual table is one integer, with a zero bit wherever the length grows."""
    places: dict[str, int] = {}
    for position, token in enumerate(first):
        places[token] = places.get(token, 0) | 1 << position
    lengths, ones = [], (1 << len(first)) - 1
    for other in others:
        row = ones
        for where in filter(None, map(places.get, other)):
            matches = row & where
            row = ((row + matches) | (row - matches)) & ones
        lengths.append(len(first) - row.bit_count())
    return lengths
