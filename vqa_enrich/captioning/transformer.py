"""A small causal transformer that writes words while it attends to an image's features.

An image's captions, or beams, share its cross-attention keys and values.
"""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear, pad

from vqa_enrich.captioning.attention import KeysAndValues, Packing, attend, attend_to_earlier_words, split_heads
from vqa_enrich.captioning.decoder import DecoderSettings
from vqa_enrich.captioning.grounding import Grounding, Grounds
from vqa_enrich.captioning.search import MAX_CAPTION_WORDS
from vqa_enrich.text.vocabulary import END, UNKNOWN


class DecoderState(NamedTuple):
    """The key-value cache: an entry a layer."""

    image: list[KeysAndValues]
    words: list[KeysAndValues] | None
    word_vectors: Tensor
    grounds: Grounds | None

    def select(self, beams: Tensor) -> "DecoderState":
        """Go on from these beams, each numbered within all [images * beams]."""
        words = self.words and [layer.select(beams) for layer in self.words]
        return self._replace(words=words)


class Layer(nn.Module):
    """Attention to the earlier words, then to the image, then a feed-forward network."""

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
        """The keys and values for attending to images [images, rows, width]."""
        return KeysAndValues(*split_heads(self.image_keys_and_values(image), 2 * self.heads).chunk(2, 1))

    def forward(
        self, words: Tensor, packing: Packing, image: KeysAndValues, past: KeysAndValues | None
    ) -> tuple[Tensor, KeysAndValues]:
        """`words` is [slots, width]. With a `past`, it holds one new word a caption."""
        attended, kept = attend_to_earlier_words(self.word_attention_in(words), self.heads, packing, past)
        words = words + self.dropout(self.word_attention_out(attended))

        by_image = packing.unpack(self.image_query(words)).flatten(1, 2)
        attended = attend(split_heads(by_image, self.heads), image, causal=False)
        words = words + self.dropout(self.image_attention_out(packing.pack(attended)))

        return words + self.dropout(self.feed_forward(words)), kept


class TransformerDecoder(nn.Module):
    """The default decoder. Training hides some of the image's cells and features, and some earlier words."""

    def __init__(self, settings: DecoderSettings, words: int, rows: int, channels: int) -> None:
        super().__init__()
        width = settings.width
        self.project_image = nn.Linear(channels, width)
        self.image_positions = nn.Parameter(0.02 * torch.randn(rows, width))
        self.image_norm = nn.LayerNorm(width)
        self.word_vectors = nn.Embedding(words, width)  # also the output layer's weights
        self.word_positions = nn.Embedding(MAX_CAPTION_WORDS + 1, width)
        self.word_bias = nn.Parameter(torch.zeros(words))
        self.layers = nn.ModuleList(Layer(settings) for _ in range(settings.layers))
        self.output_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(settings.dropout)
        for table in (self.word_vectors, self.word_positions):
            nn.init.normal_(table.weight, std=width**-0.5)
        self.grounding = Grounding(words, channels, width) if settings.ground_words else None
        self.feature_dropout = nn.Dropout(settings.feature_dropout)
        self.cell_dropout, self.word_dropout = settings.cell_dropout, settings.word_dropout
        self.output: nn.Module | None = None

    def fix_word_vectors(self) -> None:
        """For a decoder that is trained no more. Each search is spared working them out."""
        self.word_vectors.weight.data = self._word_vectors().detach()
        self.output = nn.Linear(self.word_vectors.embedding_dim, self.word_vectors.num_embeddings, device="meta")
        self.output.weight, self.output.bias = self.word_vectors.weight, self.word_bias

    def forward(self, features: Tensor, tokens: Tensor, packing: Packing) -> Tensor:
        """The next word's logits [real tokens, words] after each of `tokens` [images, captions, length]."""
        return self._decode(self.start(features), tokens, packing)[0]

    def start(self, features: Tensor) -> DecoderState:
        """The state before the first word, from standardised features [images, rows, channels]."""
        positions: Tensor = self.image_positions
        if self.training and self.cell_dropout:  # the same cells for a whole batch, which then has less to compute
            cells = torch.randperm(len(positions) - 1, device=features.device)
            rows = pad(1 + cells[int(self.cell_dropout * len(cells)) :], (1, 0))
            features, positions = features.index_select(1, rows), positions[rows]
        dropped_out = self.feature_dropout(features)
        image = self.dropout(self.image_norm(self.project_image(dropped_out) + positions))
        grounds = self.grounding(features[:, 0], dropped_out[:, 0]) if self.grounding else None
        word_vectors = self.word_vectors.weight if self.output else self._word_vectors()
        return DecoderState(
            [cast(Layer, layer).read_image(image) for layer in self.layers], None, word_vectors, grounds
        )

    def step(self, state: DecoderState, tokens: Tensor) -> tuple[Tensor, DecoderState]:
        """The next word's logits [images, beams, words] after one more token [images, beams]."""
        column = tokens.unsqueeze(2)
        logits, state = self._decode(state, column, Packing.whole(column))
        return logits.unflatten(0, tokens.shape), state

    def _word_vectors(self) -> Tensor:
        return self.word_vectors.weight + self.grounding.word_vectors() if self.grounding else self.word_vectors.weight

    def _decode(self, state: DecoderState, tokens: Tensor, packing: Packing) -> tuple[Tensor, DecoderState]:
        seen = state.words[0].keys.shape[2] if state.words else 0
        positions = seen + packing.slots % tokens.shape[2]
        image, tokens = packing.slots // tokens[0].numel(), tokens.flatten()[packing.slots]
        if self.training and self.word_dropout:
            dropped = torch.rand(tokens.shape, device=tokens.device) < self.word_dropout
            tokens = tokens.masked_fill(dropped & (tokens > END), UNKNOWN)
        words = embedding(tokens, state.word_vectors) + self.word_positions(positions)
        words = self.dropout(words + state.grounds.context.index_select(0, image) if state.grounds else words)
        cache = []
        for depth, layer in enumerate(self.layers):
            words, kept = layer(words, packing, state.image[depth], state.words and state.words[depth])
            cache.append(kept)
        words = self.output_norm(words)
        logits = self.output(words) if self.output else linear(words, state.word_vectors, self.word_bias)
        if self.grounding and state.grounds:
            logits = self.grounding.favour(logits, words, state.grounds.matches.index_select(0, image))
        return logits[: packing.words], state._replace(words=cache)
