"""The captioner: frozen image features in, a sentence out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vqa_enrich.captioning.search import MAX_CAPTION_WORDS, SearchSettings, beam_search
from vqa_enrich.captioning.transformer import DecoderSettings, TransformerDecoder
from vqa_enrich.errors import UserError, require_positive
from vqa_enrich.tokens import join_tokens, tokenize
from vqa_enrich.vision.encoder import EncoderSettings
from vqa_enrich.vision.standardize import Standardize
from vqa_enrich.vocabulary import END, PAD, START, Vocabulary, frequent_words


@dataclass(frozen=True)
class CaptionerSettings:
    """The captioner's parts.

    Args:
        min_word_count: Words that the training captions use less often are never written.
    """

    encoder: EncoderSettings = field(default_factory=EncoderSettings)
    decoder: DecoderSettings = field(default_factory=DecoderSettings)
    search: SearchSettings = field(default_factory=SearchSettings)
    min_word_count: int = 4

    def __post_init__(self) -> None:
        require_positive("network", min_word_count=self.min_word_count)


class NextWords(NamedTuple):
    logits: Tensor  # [real tokens, words]
    targets: Tensor  # [real tokens]


class Captioner(nn.Module):
    def __init__(self, settings: CaptionerSettings, vocabularies: Mapping[str, Sequence[str]], channels: int) -> None:
        super().__init__()
        self.settings, self.vocabularies, self.channels = settings, vocabularies, channels
        self.words = Vocabulary(vocabularies["words"])
        self.standardize = Standardize(channels)
        self.decoder = TransformerDecoder(
            settings.decoder, len(self.words), MAX_CAPTION_WORDS + 1, settings.encoder.rows, channels
        )

    def encode_caption(self, caption: str) -> list[int]:
        return [START, *self.words.encode(tokenize(caption)[:MAX_CAPTION_WORDS]), END]

    def forward(self, features: Tensor, captions: Tensor) -> NextWords:
        """Teacher forcing, on features [images, rows, channels] and captions [images, captions, length]."""
        targets = captions[:, :, 1:]
        real = targets != PAD
        logits = self.decoder(self.standardize(features), captions[:, :, :-1].where(real, PAD))
        return NextWords(logits, targets[real])

    @torch.no_grad()
    def generate(self, features: Tensor) -> list[str]:
        tokens = beam_search(self.decoder, self.standardize(features), self.settings.search)
        return [join_tokens(self.words.decode(caption)) for caption in tokens.tolist()]


def caption_vocabularies(settings: CaptionerSettings, captions: Iterable[str]) -> dict[str, list[str]]:
    words = frequent_words(map(tokenize, captions), settings.min_word_count)
    if not words:
        raise UserError(
            f"No word occurs {settings.min_word_count} times in the training captions. "
            "Add captions, or lower --model.network.min_word_count."
        )
    return {"words": words}
