"""Gives a decoder the text tower's knowledge of its words. A few thousand photos teach little about the rarer ones."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from vqa_enrich.vision.text_space import TextSpace


class Grounds(NamedTuple):
    """What the decoder knows of each image from its pooled vector."""

    context: Tensor  # [images, width], to add to each word that it reads
    matches: Tensor  # [images, words]: how well each word fits the photo


class Grounding(nn.Module):
    """Adds the text tower's vector to each word's own, and each word's match with the photo to its logit."""

    def __init__(self, words: int, channels: int, width: int) -> None:
        super().__init__()
        self.text_space = TextSpace(words, channels)
        self.project_words = nn.Linear(channels, width, bias=False)
        self.project_pooled = nn.Linear(channels, width, bias=False)
        self.gate = nn.Linear(width, 1)  # a match bears on the word after "a", not on the one after "dog"
        for layer in (self.project_words, self.project_pooled):
            nn.init.normal_(layer.weight, std=0.5 * (channels * width) ** -0.5)

    def forward(self, pooled: Tensor, dropped_out: Tensor) -> Grounds:
        """From the standardised pooled vector [images, channels], before and after dropout."""
        return Grounds(
            self.project_pooled(dropped_out), self.text_space.from_pooled(pooled) @ self.text_space.vectors.T
        )

    def word_vectors(self) -> Tensor:
        """[words, width], to add to the decoder's own."""
        return self.project_words(self.text_space.vectors)

    def favour(self, logits: Tensor, states: Tensor, matches: Tensor) -> Tensor:
        """[slots, words], [slots, width] and [slots, words] -> [slots, words]."""
        return torch.addcmul(logits, self.gate(states), matches)
