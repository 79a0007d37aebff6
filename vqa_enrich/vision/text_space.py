"""Compares words with a photo, or with one of its cells, by the image-text model's own measure.

A classifier must meet a word many times to learn what it looks like. This knows from the start.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from vqa_enrich.vision.standardize import Standardize

PHOTOS_TO_FIT = 256  # enough for `TextSpace.fit`


def prompt(word: str) -> str:
    return f"a photo of {word.lower()}."


class TextSpace(nn.Module):
    """Holds a network's own words or answers. All is zero until `fit`, and so with an encoder that has no text tower.

    All photos' vectors lie close together, and so do all texts'. Both are centred, and scaled so that
    `from_pooled(x) @ vectors.T` and `from_cells(x) @ vectors.T` have a spread of one.
    """

    vectors: Tensor
    centre: Tensor
    scale: Tensor
    gains: Tensor

    def __init__(self, words: int, channels: int) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(words, channels))
        self.register_buffer("centre", torch.zeros(channels))
        self.register_buffer("scale", torch.zeros(()))
        self.register_buffer("gains", torch.zeros(2, channels))

    def fit(self, vectors: Tensor, standardize: Standardize, batches: Iterable[Tensor]) -> None:
        """Sets the space from the tower's vectors of the last words, and training features [images, rows, channels]."""
        unit = normalize(vectors.float())
        self.centre.copy_(unit.mean(0))
        self.scale.copy_(1 / (unit - self.centre).std().clamp(min=1e-3))
        self.vectors[-len(vectors) :] = words = self.from_text(vectors)

        centred = torch.cat([standardize(features) for features in batches])
        covariance = words.T @ words / len(words)
        for row, values in enumerate((centred[:, 0], centred[:, 1:].flatten(0, 1))):
            values = values * standardize.std[row]
            spread = ((values @ covariance) * values).sum(1).mean().sqrt()
            self.gains[row] = standardize.std[row] / spread.clamp(min=1e-4)

    def add(self, vectors: Tensor) -> None:
        """Sets the last words from the text tower's vectors, in a space that is already fitted."""
        self.vectors[-len(vectors) :] = self.from_text(vectors)

    def from_text(self, vectors: Tensor) -> Tensor:
        """The text tower's vectors [..., channels], of any words."""
        return (normalize(vectors.float(), dim=-1) - self.centre) * self.scale

    def from_pooled(self, pooled: Tensor) -> Tensor:
        """Standardised [..., channels]."""
        return pooled * self.gains[0]

    def from_cells(self, cells: Tensor) -> Tensor:
        """Standardised [..., channels]."""
        return cells * self.gains[1]
