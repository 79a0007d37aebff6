"""Causal attention with a key-value cache, for decoders that skip their padding.

Words are laid out as [images, captions, length]. Only attention needs that padded shape: all other layers work
on the real words alone.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


class KeysAndValues(NamedTuple):
    keys: Tensor  # [sequences, heads, length, width / heads]
    values: Tensor

    def select(self, sequences: Tensor) -> "KeysAndValues":
        return KeysAndValues(self.keys.index_select(0, sequences), self.values.index_select(0, sequences))


class Packing:
    """Moves between [slots, width] and [images, captions, length, width]. The real words' slots come first."""

    def __init__(self, real: Tensor, words: int | None = None) -> None:
        """`words` is the count of the real ones, or more. Counting them here would have the host wait for a GPU."""
        self.shape, self.words = real.shape, int(real.sum()) if words is None else words
        self._is_whole = self.words == real.numel()
        if self._is_whole:
            self.slots = torch.arange(self.words, device=real.device)
        else:  # A CPU compiles and keeps a bfloat16 kernel for each shape, so some padding rounds the count up.
            self.slots = real.flatten().argsort(descending=True, stable=True)[: self.words + -self.words % 64]

    @classmethod
    def whole(cls, tokens: Tensor) -> "Packing":
        """For tokens with no padding among them."""
        return cls(tokens, tokens.numel())

    def unpack(self, words: Tensor) -> Tensor:
        if not self._is_whole:
            words = words.new_zeros(self.shape.numel(), words.shape[-1]).index_copy_(0, self.slots, words)
        return words.unflatten(0, self.shape)

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, -2) if self._is_whole else padded.flatten(0, -2).index_select(0, self.slots)


def attend_to_earlier_words(
    projected: Tensor, heads: int, packing: Packing, past: KeysAndValues | None
) -> tuple[Tensor, KeysAndValues]:
    """Queries, keys and values [slots, 3 * width] -> [slots, width]. With a `past`, each caption has one new word."""
    queries, keys, values = split_heads(packing.unpack(projected).flatten(0, 1), 3 * heads).chunk(3, 1)
    if past:
        keys, values = torch.cat([past.keys, keys], 2), torch.cat([past.values, values], 2)
    seen = KeysAndValues(keys, values)
    return packing.pack(attend(queries, seen, causal=past is None)), seen


def split_heads(sequences: Tensor, heads: int) -> Tensor:
    """[sequences, length, width] -> [sequences, heads, length, width / heads]."""
    return sequences.unflatten(-1, (heads, -1)).transpose(1, 2)


def attend(queries: Tensor, seen: KeysAndValues, causal: bool) -> Tensor:
    """[sequences, heads, length, width / heads] -> [sequences, length, width]."""
    keys, values = seen
    # On a CPU, attention's backward pass is several times slower in bfloat16.
    with torch.autocast("cpu", enabled=False):
        if queries.is_cpu:
            queries, keys, values = queries.float(), keys.float(), values.float()
        return scaled_dot_product_attention(queries, keys, values, is_causal=causal).transpose(1, 2).flatten(2)
