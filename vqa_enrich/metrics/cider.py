"""CIDEr-D: how much a caption shares with its references, where rare phrases count most."""

import numpy as np

from vqa_enrich.metrics.ngrams import ORDERS, Counts, Sentences, is_new, matches

_LENGTH_SIGMA = 6.0


class CiderD:
    def __init__(self, references: Sentences) -> None:
        """An n-gram weighs more, the fewer of these images have it in a reference."""
        self._rarest = np.log(references.images)
        self._common = []
        for counts in references.orders:
            ngrams, images = np.unique(counts.ngram[is_new(counts.in_image)], return_counts=True)
            # Most n-grams describe one image. They weigh the same as unseen ones, and need no entry.
            self._common.append((ngrams[images > 1], self._rarest - np.log(images[images > 1])))

    def scores(self, captions: Sentences, references: Sentences) -> np.ndarray:
        """Of one caption an image, from 0 to 10: [images]."""
        image = references.image
        similarity = np.zeros(len(image))
        for order, (ours, theirs) in enumerate(zip(captions.orders, references.orders, strict=True)):
            our_weights, our_norms = self._weigh(order, ours, captions.images)
            their_weights, their_norms = self._weigh(order, theirs, len(image))
            their_rows, our_rows = theirs.rows_in(ours)
            clipped = np.minimum(our_weights[our_rows], their_weights[their_rows]) * their_weights[their_rows]
            norms = our_norms[image] * their_norms
            similarity += np.bincount(theirs.sentence[their_rows], clipped, len(image)) / np.where(norms, norms, 1)
        gaps = (captions.lengths[image] - 1).clip(0) - (references.lengths - 1).clip(0)  # the original counts bigrams
        penalised = similarity * np.exp(-(gaps**2) / (2 * _LENGTH_SIGMA**2))
        return 10 * np.bincount(image, penalised) / (len(ORDERS) * np.bincount(image))

    def _weigh(self, order: int, counts: Counts, sentences: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's weight, and each sentence's norm."""
        ngrams, rarities = self._common[order]
        rows, places = matches(counts.ngram, ngrams)
        rarity = np.full(len(counts.ngram), self._rarest)
        rarity[rows] = rarities[places]
        weights = counts.count * rarity
        return weights, np.sqrt(np.bincount(counts.sentence, weights**2, sentences))
