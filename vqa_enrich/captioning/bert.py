"""BERT made causal, with the image's pooled vector as a prefix to the caption.

A masked-language BERT sees the words that it predicts, and so scores well in training while it learns nothing
of writing. Here each position sees only those before it.

The layers are BERT's, written out so that they skip padding and share the other decoders' cache. Only the word
pieces of the training captions are kept, which makes the output layer about a tenth of BERT's.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from vqa_enrich.captioning.attention import KeysAndValues, Packing, attend_to_earlier_words
from vqa_enrich.captioning.decoder import DecoderSettings
from vqa_enrich.captioning.search import MAX_CAPTION_WORDS
from vqa_enrich.text.vocabulary import PAD

POSITIONS = 2 + MAX_CAPTION_WORDS  # the image and the start token come first
_EPSILON = 1e-12


class BertState(NamedTuple):
    layers: list[KeysAndValues]

    def select(self, beams: Tensor) -> "BertState":
        return BertState([layer.select(beams) for layer in self.layers])


class BertLayer(nn.Module):
    def __init__(self, settings: DecoderSettings) -> None:
        super().__init__()
        width, self.heads = settings.width, settings.heads
        self.attention_in, self.attention_out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed_forward = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.attention_norm, self.norm = nn.LayerNorm(width, _EPSILON), nn.LayerNorm(width, _EPSILON)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, words: Tensor, packing: Packing, past: KeysAndValues | None) -> tuple[Tensor, KeysAndValues]:
        """`words` is [slots, width]."""
        attended, seen = attend_to_earlier_words(self.attention_in(words), self.heads, packing, past)
        words = self.attention_norm(words + self.dropout(self.attention_out(attended)))
        return self.norm(words + self.dropout(self.feed_forward(words))), seen


class BertDecoder(nn.Module):
    def __init__(self, settings: DecoderSettings, words: int, rows: int, channels: int) -> None:
        super().__init__()
        width = settings.width
        self.dropout = nn.Dropout(settings.dropout)
        self.project_image = nn.Sequential(self.dropout, nn.Linear(channels, width), nn.ReLU())
        self.word_vectors = nn.Embedding(words, width)  # also the output layer's weights
        self.positions = nn.Parameter(torch.zeros(POSITIONS, width))
        self.input_norm = nn.LayerNorm(width, _EPSILON)
        self.layers = nn.ModuleList(BertLayer(settings) for _ in range(settings.layers))
        self.head = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width, _EPSILON))
        self.word_bias = nn.Parameter(torch.zeros(words))

    def forward(self, features: Tensor, tokens: Tensor, packing: Packing) -> Tensor:
        """The next word's logits [real tokens, words] after each of `tokens` [images, captions, length]."""
        prefix = self.project_image(features[:, None, :1]).expand(-1, tokens.shape[1], -1, -1)
        real = torch.cat([tokens[:, :, :1], tokens], 2) != PAD
        with_prefixes = Packing(real, packing.words + tokens.shape[:2].numel())
        outputs, _ = self._read(torch.cat([prefix, self.word_vectors(tokens)], 2), with_prefixes, None)
        return self._logits(outputs[:, :, 1:], packing)

    def start(self, features: Tensor) -> BertState:
        """The state before the first word, from standardised features [images, rows, channels]."""
        prefix = self.project_image(features[:, None, :1])
        return self._read(prefix, Packing.whole(prefix[..., 0]), None)[1]

    def step(self, state: BertState, tokens: Tensor) -> tuple[Tensor, BertState]:
        """The next word's logits [images, beams, words] after one more token [images, beams]."""
        column = tokens.unsqueeze(2)
        packing = Packing.whole(column)
        outputs, state = self._read(self.word_vectors(column), packing, state)
        return self._logits(outputs, packing).unflatten(0, tokens.shape), state

    def _read(self, inputs: Tensor, packing: Packing, past: BertState | None) -> tuple[Tensor, BertState]:
        """Both the inputs and the outputs are [images, captions, length, width]."""
        first = past.layers[0].keys.shape[2] if past else 0
        words = packing.pack(inputs + self.positions[first : first + inputs.shape[2]])
        words, cache = self.dropout(self.input_norm(words)), []
        for depth, layer in enumerate(self.layers):
            words, seen = layer(words, packing, past and past.layers[depth])
            cache.append(seen)
        return packing.unpack(words), BertState(cache)

    def _logits(self, outputs: Tensor, packing: Packing) -> Tensor:
        return linear(self.head(packing.pack(outputs)), self.word_vectors.weight, self.word_bias)[: packing.words]
