"""Reads a question or a caption into one vector."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from vqa_enrich.errors import require_fraction, require_positive
from vqa_enrich.vocabulary import PAD


@dataclass(frozen=True)
class TextSettings:
    """A recurrent text encoder.

    Args:
        cell: The kind of recurrent layer.
        word_width: The size of its word vectors.
        width: The size of its state.
        dropout: The share of the word vectors' values that training drops.
        min_word_count: Words that occur less often in training share one vector.
    """

    cell: Literal["gru", "lstm"] = "gru"
    word_width: int = 128
    width: int = 256
    dropout: float = 0.1
    min_word_count: int = 2

    def __post_init__(self) -> None:
        sizes = {"word_width": self.word_width, "width": self.width, "min_word_count": self.min_word_count}
        require_positive("question or caption", **sizes)
        require_fraction("question or caption", dropout=self.dropout)


class TextEncoder(nn.Module):
    def __init__(self, settings: TextSettings, words: int) -> None:
        super().__init__()
        self.word_vectors = word_vectors(words, settings.word_width)
        self.dropout = nn.Dropout(settings.dropout)
        cell = nn.GRU if settings.cell == "gru" else nn.LSTM
        self.recurrent = cell(settings.word_width, settings.width, batch_first=True)

    def forward(self, tokens: Tensor) -> Tensor:
        """[texts, length] -> [texts, width]: each channel's largest value over the real words."""
        with torch.autocast("cpu", enabled=False):  # so that rounding doesn't add up from word to word
            states, _ = self.recurrent(self.dropout(self.word_vectors(tokens)))
        return states.masked_fill((tokens == PAD).unsqueeze(2), -torch.inf).amax(1)


def word_vectors(words: int, width: int) -> nn.Embedding:
    """They start small, so that the few updates which a rare word gets outweigh its random start."""
    table = nn.Embedding(words, width)
    nn.init.normal_(table.weight, std=0.1)
    return table
