"""Reads a question or a caption into one vector."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from vqa_enrich.errors import require_fraction, require_positive
from vqa_enrich.text.vocabulary import PAD

_GROUP = 8


@dataclass(frozen=True)
class TextSettings:
    """A recurrent text encoder.

    Args:
        cell: The kind of recurrent layer.
        word_width: The size of its word vectors.
        word_scale: Their spread at the start. Small suits Adam, under which a rare word's few updates then outweigh
            its random start. Adadelta hardly moves them, and needs them large enough to tell apart.
        width: The size of its state.
        pooling: The text's vector is each channel's `max` over the words, or the `last` word's state.
        dropout: The share of the word vectors' values that training drops.
        min_word_count: Words that occur less often in training share one vector.
    """

    cell: Literal["gru", "lstm"] = "gru"
    word_width: int = 128
    word_scale: float = 0.1
    width: int = 256
    pooling: Literal["max", "last"] = "max"
    dropout: float = 0.1
    min_word_count: int = 2

    def __post_init__(self) -> None:
        sizes = {"word_width": self.word_width, "width": self.width, "min_word_count": self.min_word_count}
        require_positive("question or caption", **sizes, word_scale=self.word_scale)
        require_fraction("question or caption", dropout=self.dropout)


class TextEncoder(nn.Module):
    """Word vectors through a recurrent layer, pooled over the words."""

    def __init__(self, settings: TextSettings, words: int) -> None:
        super().__init__()
        self.word_vectors = word_vectors(words, settings.word_width, settings.word_scale)
        self.dropout = nn.Dropout(settings.dropout)
        self.recurrent = Recurrent(settings, settings.word_width)
        self.width, self.pooling = settings.width, settings.pooling

    def forward(self, tokens: Tensor, seed: Tensor | None = None) -> Tensor:
        """[texts, length] -> [texts, width]. `seed` is the state before the first word, [texts, width]."""
        real = tokens != PAD
        states = self.recurrent(self.dropout(self.word_vectors(tokens)), real, seed)
        if self.pooling == "last":
            return states[torch.arange(len(states), device=states.device), real.sum(1) - 1]
        return states.masked_fill(~real.unsqueeze(2), -torch.inf).amax(1)


class Recurrent(nn.Module):
    """A GRU or an LSTM that skips nearly all padding on a CPU. Only the states at real words mean anything."""

    def __init__(self, settings: TextSettings, input_width: int) -> None:
        super().__init__()
        self.cell = (nn.GRU if settings.cell == "gru" else nn.LSTM)(input_width, settings.width)

    def forward(self, inputs: Tensor, real: Tensor, seed: Tensor | None) -> Tensor:
        """[texts, length, input width] and bool [texts, length] -> [texts, length, width]."""
        if not inputs.is_cpu:  # packing would need the lengths on the host
            with torch.autocast("cuda", enabled=False):  # cuDNN would take float16, whose loss bfloat16 doesn't scale
                return self.cell(inputs.float().transpose(0, 1), self._first_state(seed))[0].transpose(0, 1)
        # A CPU compiles and keeps a bfloat16 kernel for each shape. So texts run in groups of like length, each as
        # long as its longest, and the states past a text's end go unread.
        lengths, order = real.sum(1).sort(descending=True)
        rows = order[torch.arange(len(order) + -len(order) % _GROUP).clamp(max=len(order) - 1)]
        packed = pack_padded_sequence(
            inputs.index_select(0, rows), lengths[::_GROUP].repeat_interleave(_GROUP), batch_first=True
        )
        first = self._first_state(None if seed is None else seed[rows])
        states, _ = pad_packed_sequence(self.cell(packed, first)[0], batch_first=True, total_length=real.shape[1])
        return states.index_select(0, order.argsort())

    def _first_state(self, seed: Tensor | None) -> Tensor | tuple[Tensor, Tensor] | None:
        if seed is None:
            return None
        memory = seed.float().unsqueeze(0)
        return (memory.tanh(), memory) if isinstance(self.cell, nn.LSTM) else memory.tanh()


def word_vectors(words: int, width: int, scale: float) -> nn.Embedding:
    table = nn.Embedding(words, width)
    nn.init.normal_(table.weight, std=scale)
    return table
