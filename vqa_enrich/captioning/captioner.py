"""The captioner: an image's features in, a sentence out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from vqa_enrich.captioning.attention import Packing
from vqa_enrich.captioning.bert import BertDecoder
from vqa_enrich.captioning.decoder import DecoderSettings
from vqa_enrich.captioning.lstm import LSTMDecoder
from vqa_enrich.captioning.search import SearchSettings, beam_search, sample
from vqa_enrich.captioning.transformer import TransformerDecoder
from vqa_enrich.errors import require_positive
from vqa_enrich.text.tokens import Tokenizer, join_tokens
from vqa_enrich.text.vocabulary import PAD, Vocabulary, WordPieces
from vqa_enrich.vision.encoder import TunedEncoder
from vqa_enrich.vision.settings import EncoderSettings
from vqa_enrich.vision.standardize import Standardize

_DECODERS: dict[str, Any] = {"transformer": TransformerDecoder, "lstm": LSTMDecoder, "bert": BertDecoder}


@dataclass(frozen=True)
class CaptionerSettings:
    """The captioner's parts.

    Args:
        fine_tune_encoder: Whether the encoder is trained too. It then reads pixels, and nothing is cached.
        min_word_count: Words that the training captions use less often are never written. By default 4, or as
            much lower as it takes to keep 95% of the text.
    """

    encoder: EncoderSettings = field(default_factory=EncoderSettings)
    decoder: DecoderSettings = field(default_factory=DecoderSettings)
    search: SearchSettings = field(default_factory=SearchSettings)
    fine_tune_encoder: bool = False
    min_word_count: int | None = None

    def __post_init__(self) -> None:
        require_positive("network", min_word_count=self.min_word_count)

    def pinned(self) -> Self:
        return replace(self, encoder=self.encoder.pinned())


class NextWords(NamedTuple):
    logits: Tensor  # [real tokens, words]
    targets: Tensor  # [real tokens]


class Captioner(nn.Module):
    """A decoder on standardised features. It holds the image encoder only if that is fine-tuned."""

    repeat_costs: Tensor

    def __init__(
        self,
        settings: CaptionerSettings,
        vocabularies: Mapping[str, Sequence[str]],
        channels: int,
        tokenizer: Tokenizer = "unicode",
    ) -> None:
        super().__init__()
        self.settings, self.vocabularies, self.channels = settings, vocabularies, channels
        self.words = vocabulary_of(settings, vocabularies)
        self.tokenizer: Tokenizer = tokenizer
        self.encoder = TunedEncoder(settings.encoder) if settings.fine_tune_encoder else None
        self.standardize = Standardize(channels)
        decoder = _DECODERS[settings.decoder.kind]
        self.decoder = decoder(settings.decoder, len(self.words), settings.encoder.rows, channels)
        self.register_buffer("repeat_costs", torch.zeros(len(self.words)))

    def encode_images(self, images: Tensor) -> Tensor:
        """The frozen encoder's features, or pixels for our own -> standardised [images, rows, channels]."""
        return self.standardize(self.encoder(images) if self.encoder else images)

    def forward(self, features: Tensor, captions: Tensor, words: int | None = None) -> NextWords:
        """Teacher forcing: [images, rows, channels], and captions [images, captions, length] with `words` targets."""
        targets = captions[:, :, 1:]
        real = targets != PAD
        packing = Packing(real, words)
        logits = self.decoder(features, captions[:, :, :-1].where(real, PAD), packing)
        return NextWords(logits, targets.flatten()[packing.slots[: packing.words]])

    @torch.inference_mode()
    def generate(self, features: Tensor) -> list[str]:
        """Beam search: standardised features [images, rows, channels] -> each image's best caption."""
        return self._texts(beam_search(self.decoder, features, self.settings.search, self.repeat_costs))

    def sample(self, features: Tensor, seeds: Sequence[int], temperature: float) -> list[str]:
        """Standardised features [images, rows, channels] -> a random caption of each image, which its seed decides."""
        length = self.settings.search.max_words + 1
        draws = torch.stack([torch.rand(1, length, generator=torch.Generator().manual_seed(seed)) for seed in seeds])
        return self._texts(sample(self.decoder, features, draws.to(features.device), temperature)[:, 0])

    def _texts(self, captions: Tensor) -> list[str]:
        return [join_tokens(self.words.decode(caption), self.tokenizer) for caption in captions.tolist()]


def vocabulary_of(settings: CaptionerSettings, vocabularies: Mapping[str, Sequence[str]]) -> Vocabulary:
    return (WordPieces if settings.decoder.kind == "bert" else Vocabulary)(vocabularies["words"])
