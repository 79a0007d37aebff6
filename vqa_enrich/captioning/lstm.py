"""Show and Tell (Vinyals et al., 2015): an LSTM reads the image's pooled vector, and then the words."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from vqa_enrich.captioning.attention import Packing
from vqa_enrich.captioning.decoder import DecoderSettings


class LSTMState(NamedTuple):
    hidden: Tensor  # [layers, sequences, width]
    cell: Tensor

    def select(self, beams: Tensor) -> "LSTMState":
        return LSTMState(self.hidden[:, beams], self.cell[:, beams])


class LSTMDecoder(nn.Module):
    def __init__(self, settings: DecoderSettings, words: int, rows: int, channels: int) -> None:
        super().__init__()
        self.dropout = nn.Dropout(settings.dropout)
        # Without the norm, the projection grows until it saturates the gates.
        self.project_image = nn.Sequential(
            self.dropout, nn.Linear(channels, settings.width), nn.LayerNorm(settings.width)
        )
        self.word_vectors = nn.Embedding(words, settings.width)
        self.lstm = nn.LSTM(settings.width, settings.width, settings.layers, batch_first=True)
        self.classify = nn.Linear(settings.width, words)
        for layer in range(settings.layers):  # the image is read only once, and open forget gates let it last
            nn.init.ones_(getattr(self.lstm, f"bias_hh_l{layer}").chunk(4)[1])

    def forward(self, features: Tensor, tokens: Tensor, packing: Packing) -> Tensor:
        """The next word's logits [real tokens, words] after each of `tokens` [images, captions, length]."""
        return self._decode(self.start(features), tokens, packing)[0]

    def start(self, features: Tensor) -> LSTMState:
        """The state before the first word, from standardised features [images, rows, channels]."""
        return self._read(self.project_image(features[:, :1]), None)[1]

    def step(self, state: LSTMState, tokens: Tensor) -> tuple[Tensor, LSTMState]:
        """The next word's logits [images, beams, words] after one more token [images, beams]."""
        column = tokens.unsqueeze(2)
        logits, state = self._decode(state, column, Packing.whole(column))
        return logits.unflatten(0, tokens.shape), state

    def _decode(self, state: LSTMState, tokens: Tensor, packing: Packing) -> tuple[Tensor, LSTMState]:
        sequences = tokens.flatten(0, 1)
        copies = len(sequences) // state.hidden.shape[1]  # an image's captions all start from its state
        state = LSTMState(*(part.repeat_interleave(copies, 1) for part in state))
        outputs, state = self._read(self.dropout(self.word_vectors(sequences)), state)
        return self.classify(self.dropout(packing.pack(outputs)))[: packing.words], state

    def _read(self, inputs: Tensor, state: LSTMState | None) -> tuple[Tensor, LSTMState]:
        # In float32, so that rounding doesn't add up from word to word.
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            outputs, last = self.lstm(inputs.float(), state)
        return outputs, LSTMState(*last)
