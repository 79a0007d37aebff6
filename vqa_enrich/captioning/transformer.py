"""A small causal transformer that writes words while it attends to an image's features.

Words are laid out as [images, captions, length]. An image's captions, or beams, share its cross-attention
keys and values. Only attention sees that padded shape: all else works on the real words alone.
"""

from dataclasses import dataclass
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, scaled_dot_product_attention

from vqa_enrich.errors import UserError, require_fraction, require_positive
from vqa_enrich.vocabulary import PAD


@dataclass(frozen=True)
class DecoderSettings:
    """The transformer that writes the caption.

    Args:
        width: The size of its word vectors.
        layers: How many layers it has.
        heads: Attention heads in a layer. They must divide the width.
        dropout: The share of activations that training drops.
    """

    width: int = 256
    layers: int = 2
    heads: int = 4
    dropout: float = 0.2

    def __post_init__(self) -> None:
        require_positive("decoder", width=self.width, layers=self.layers, heads=self.heads)
        require_fraction("decoder", dropout=self.dropout)
        if self.width % self.heads:
            raise UserError(f"decoder.heads ({self.heads}) must divide decoder.width ({self.width}).")


class KeysAndValues(NamedTuple):
    keys: Tensor  # [sequences, heads, length, width / heads]
    values: Tensor


class DecoderState(NamedTuple):
    """The key-value cache: an entry a layer."""

    image: list[KeysAndValues]
    words: list[KeysAndValues] | None

    def select(self, beams: Tensor) -> "DecoderState":
        """Go on from these beams, each numbered within all [images * beams]."""
        words = self.words and [KeysAndValues(keys[beams], values[beams]) for keys, values in self.words]
        return DecoderState(self.image, words)


class Packing:
    """Moves between [slots, width] and [images, captions, length, width]. The real words' slots come first."""

    def __init__(self, real: Tensor) -> None:
        self.shape, self.words = real.shape, int(real.sum())
        # A CPU compiles and keeps a bfloat16 kernel for each shape, so some padding rounds the count up.
        self.slots = real.flatten().argsort(descending=True, stable=True)[: self.words + -self.words % 64]

    def unpack(self, words: Tensor) -> Tensor:
        padded = words.new_zeros(self.shape.numel(), words.shape[-1])
        return padded.index_copy_(0, self.slots, words).unflatten(0, self.shape)

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, -2).index_select(0, self.slots)


class Layer(nn.Module):
    def __init__(self, settings: DecoderSettings) -> None:
        super().__init__()
        width, self.heads = settings.width, settings.heads
        self.word_attention_in = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.word_attention_out = nn.Linear(width, width)
        self.image_query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.image_keys_and_values = nn.Linear(width, 2 * width)
        self.image_attention_out = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.dropout = nn.Dropout(settings.dropout)

    def read_image(self, image: Tensor) -> KeysAndValues:
        """Takes [images, rows, width]."""
        return KeysAndValues(*map(self._split_heads, self.image_keys_and_values(image).chunk(2, -1)))

    def forward(
        self, words: Tensor, packing: Packing, image: KeysAndValues, past: KeysAndValues | None
    ) -> tuple[Tensor, KeysAndValues]:
        """`words` is [slots, width]. With a `past`, it holds one new word a caption."""
        by_caption = packing.unpack(self.word_attention_in(words)).flatten(0, 1)
        queries, keys, values = map(self._split_heads, by_caption.chunk(3, -1))
        if past:
            keys, values = torch.cat([past.keys, keys], 2), torch.cat([past.values, values], 2)
        attended = _attend(queries, keys, values, causal=past is None)
        words = words + self.dropout(self.word_attention_out(packing.pack(attended)))

        by_image = packing.unpack(self.image_query(words)).flatten(1, 2)
        attended = _attend(self._split_heads(by_image), *image, causal=False)
        words = words + self.dropout(self.image_attention_out(packing.pack(attended)))

        return words + self.dropout(self.feed_forward(words)), KeysAndValues(keys, values)

    def _split_heads(self, sequences: Tensor) -> Tensor:
        return sequences.unflatten(-1, (self.heads, -1)).transpose(1, 2)


def _attend(queries: Tensor, keys: Tensor, values: Tensor, causal: bool) -> Tensor:
    # On a CPU, attention's backward pass is several times slower in bfloat16.
    with torch.autocast("cpu", enabled=False):
        if queries.is_cpu:
            queries, keys, values = queries.float(), keys.float(), values.float()
        return scaled_dot_product_attention(queries, keys, values, is_causal=causal).transpose(1, 2).flatten(2)


class TransformerDecoder(nn.Module):
    def __init__(self, settings: DecoderSettings, words: int, length: int, rows: int, channels: int) -> None:
        super().__init__()
        width = settings.width
        self.project_image = nn.Linear(channels, width)
        self.image_positions = nn.Parameter(0.02 * torch.randn(rows, width))
        self.image_norm = nn.LayerNorm(width)
        self.word_vectors = nn.Embedding(words, width)  # also the output layer's weights
        self.word_positions = nn.Embedding(length, width)
        self.word_bias = nn.Parameter(torch.zeros(words))
        self.layers = nn.ModuleList(Layer(settings) for _ in range(settings.layers))
        self.output_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(settings.dropout)
        for table in (self.word_vectors, self.word_positions):
            nn.init.normal_(table.weight, std=width**-0.5)

    def forward(self, features: Tensor, tokens: Tensor) -> Tensor:
        """The next word's logits [real tokens, words] after each of `tokens` [images, captions, length]."""
        return self._decode(self.start(features), tokens, tokens != PAD)[0]

    def start(self, features: Tensor) -> DecoderState:
        """Takes standardised features [images, rows, channels]."""
        image = self.dropout(self.image_norm(self.project_image(features) + self.image_positions))
        return DecoderState([cast(Layer, layer).read_image(image) for layer in self.layers], None)

    def step(self, state: DecoderState, tokens: Tensor) -> tuple[Tensor, DecoderState]:
        """The next word's logits [images, beams, words] after one more token [images, beams]."""
        column = tokens.unsqueeze(2)
        logits, state = self._decode(state, column, torch.ones_like(column, dtype=torch.bool))
        return logits.unflatten(0, tokens.shape), state

    def _decode(self, state: DecoderState, tokens: Tensor, real: Tensor) -> tuple[Tensor, DecoderState]:
        packing = Packing(real)
        seen = state.words[0].keys.shape[2] if state.words else 0
        positions = seen + packing.slots % tokens.shape[2]
        words = self.word_vectors(tokens.flatten()[packing.slots]) + self.word_positions(positions)
        words = self.dropout(words)
        cache = []
        for depth, layer in enumerate(self.layers):
            words, kept = layer(words, packing, state.image[depth], state.words and state.words[depth])
            cache.append(kept)
        logits = linear(self.output_norm(words), self.word_vectors.weight, self.word_bias)
        return logits[: packing.words], DecoderState(state.image, cache)
