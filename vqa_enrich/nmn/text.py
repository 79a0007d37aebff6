"""Reads a question or a caption into one vector."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from vqa_enrich.errors import require_positive
from vqa_enrich.vocabulary import PAD


@dataclass(frozen=True)
class TextSettings:
    """A recurrent text encoder.

    Args:
        cell: The kind of recurrent layer.
        word_width: The size of its word vectors.
        width: The size of its state.
        min_word_count: Words that occur less often in training share one vector.
    """

    cell: Literal["gru", "lstm"] = "gru"
    word_width: int = 128
    width: int = 256
    min_word_count: int = 2

    def __post_init__(self) -> None:
        sizes = {"word_width": self.word_width, "width": self.width, "min_word_count": self.min_word_count}
        require_positive("question or caption", **sizes)


class TextEncoder(nn.Module):
    def __init__(self, settings: TextSettings, words: int, width: int, dropout: float) -> None:
        super().__init__()
        self.word_vectors = nn.Embedding(words, settings.word_width)
        cell = nn.GRU if settings.cell == "gru" else nn.LSTM
        self.recurrent = cell(settings.word_width, settings.width, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.project = nn.Linear(settings.width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        """[texts, length] -> [texts, width], from the state at each text's last word, before any padding."""
        states, _ = self.recurrent(self.dropout(self.word_vectors(tokens)))
        last = (tokens != PAD).sum(1) - 1
        return self.project(states[torch.arange(len(tokens), device=tokens.device), last])
