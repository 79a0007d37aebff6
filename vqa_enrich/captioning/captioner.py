"""The captioner: an image's features in, a sentence out."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from vqa_enrich.captioning.attention import Packing
from vqa_enrich.captioning.bert import BertDecoder
from vqa_enrich.captioning.bert_weights import PretrainedBert
from vqa_enrich.captioning.decoder import DecoderSettings
from vqa_enrich.captioning.lstm import LSTMDecoder
from vqa_enrich.captioning.search import MAX_CAPTION_WORDS, SearchSettings, beam_search, sample
from vqa_enrich.captioning.transformer import TransformerDecoder
from vqa_enrich.errors import UserError, require_positive
from vqa_enrich.tokens import Tokenizer, join_tokens, tokenize
from vqa_enrich.vision.encoder import EncoderSettings, TunedEncoder
from vqa_enrich.vision.standardize import Standardize
from vqa_enrich.vocabulary import END, PAD, START, Vocabulary, WordPieces, frequent_words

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
    tokenizer: Tokenizer = "unicode"  # a checkpoint may name another

    def __init__(self, settings: CaptionerSettings, vocabularies: Mapping[str, Sequence[str]], channels: int) -> None:
        super().__init__()
        self.settings, self.vocabularies, self.channels = settings, vocabularies, channels
        self.words = (WordPieces if settings.decoder.kind == "bert" else Vocabulary)(vocabularies["words"])
        self.encoder = TunedEncoder(settings.encoder) if settings.fine_tune_encoder else None
        self.standardize = Standardize(channels)
        decoder = _DECODERS[settings.decoder.kind]
        self.decoder = decoder(settings.decoder, len(self.words), settings.encoder.rows, channels)

    def encode_caption(self, caption: str) -> list[int]:
        return [START, *self.words.encode(tokenize(caption, self.tokenizer))[:MAX_CAPTION_WORDS], END]

    def see(self, images: Tensor) -> Tensor:
        """The frozen encoder's features, or pixels for our own -> standardised [images, rows, channels]."""
        return self.standardize(self.encoder(images) if self.encoder else images)

    def forward(self, features: Tensor, captions: Tensor, words: int | None = None) -> NextWords:
        """Teacher forcing, on what `see` gave and on captions [images, captions, length] with `words` targets."""
        targets = captions[:, :, 1:]
        real = targets != PAD
        packing = Packing(real, words)
        logits = self.decoder(features, captions[:, :, :-1].where(real, PAD), packing)
        return NextWords(logits, targets.flatten()[packing.slots[: packing.words]])

    @torch.inference_mode()
    def generate(self, features: Tensor) -> list[str]:
        """Takes what `see` gave."""
        return self._texts(beam_search(self.decoder, features, self.settings.search))

    def improvise(self, features: Tensor, seeds: Sequence[int], temperature: float) -> list[str]:
        """A sampled caption for each image, which its seed decides. Takes what `see` gave."""
        length = self.settings.search.max_words + 1
        draws = torch.stack([torch.rand(1, length, generator=torch.Generator().manual_seed(seed)) for seed in seeds])
        return self._texts(sample(self.decoder, features, draws.to(features.device), temperature)[:, 0])

    def _texts(self, captions: Tensor) -> list[str]:
        return [join_tokens(self.words.decode(caption), self.tokenizer) for caption in captions.tolist()]


def caption_vocabulary(
    settings: CaptionerSettings, captions: Iterable[str], bert: PretrainedBert | None = None
) -> list[str]:
    texts = [bert.pieces.split(words) if bert else words for words in map(tokenize, captions)]
    words = usual_words(settings, texts)
    if not words:
        raise UserError(
            f"No word occurs {settings.min_word_count or 1} times in the training captions. "
            "Add captions, or lower --model.network.min_word_count."
        )
    return words


def usual_words(settings: CaptionerSettings, texts: Sequence[Sequence[str]]) -> list[str]:
    return frequent_words(texts, settings.min_word_count or _count_that_keeps_most(texts))


def untrained_captioner(
    settings: CaptionerSettings, captions: Iterable[str], channels: int, known_words: Sequence[str] = ()
) -> Captioner:
    """With the known words, then those of these training captions, and any pretrained weights that it names."""
    bert = PretrainedBert(settings.decoder) if settings.decoder.kind == "bert" else None
    words = list(dict.fromkeys([*known_words, *caption_vocabulary(settings, captions, bert)]))
    captioner = Captioner(settings, {"words": words}, channels)
    if bert:
        bert.initialize(captioner.decoder, words)
    return captioner


def _count_that_keeps_most(texts: Iterable[Iterable[str]]) -> int:
    counts = Counter(chain.from_iterable(texts)).values()
    return next(least for least in (4, 3, 2, 1) if sum(n for n in counts if n >= least) >= 0.95 * sum(counts))
