"""Photos and captions -> a captioner's batches."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from vqa_enrich.captioning.bert_weights import PretrainedBert, check_fit
from vqa_enrich.captioning.captioner import Captioner, CaptionerSettings, vocabulary_of
from vqa_enrich.captioning.repeats import repeat_costs
from vqa_enrich.captioning.search import MAX_CAPTION_WORDS, SearchSettings
from vqa_enrich.errors import UserError
from vqa_enrich.inputs.photos import Encodings, Features, PhotoFiles, evenly_spaced
from vqa_enrich.inputs.records import Split
from vqa_enrich.preprocessing.base import Preprocessor, Purpose
from vqa_enrich.preprocessing.batches import ScoredData
from vqa_enrich.preprocessing.caption_batches import CaptionDataset
from vqa_enrich.preprocessing.growing import inherit_weights
from vqa_enrich.text.tokens import tokenize
from vqa_enrich.text.vocabulary import END, START, UNKNOWN, frequent_words
from vqa_enrich.vision.text_space import PHOTOS_TO_FIT

log = logging.getLogger(__name__)

_PHOTOS_FOR_STATISTICS = 256  # where the encoder is fine-tuned, and no others are encoded


class CaptionPreprocessor(Preprocessor[CaptionerSettings, str]):
    """The frozen encoder and the vocabulary of a captioner."""

    task = "captioner"
    training_captions: list[list[str]]  # of each photo, after `fit`
    _features: Features | None  # of the training photos, for a network that starts from nothing
    _new_vectors: dict[str, Tensor]  # the text tower's, of the words that `fit` added
    _bert: PretrainedBert | None = None  # from `fit`, until the network has its weights

    def check(self, split: Split[str], purpose: Purpose) -> None:
        super().check(split, purpose)
        if purpose == "train" and split.origin.as_typed:
            self._make_room_for(split.items)

    def pinned_settings(self) -> CaptionerSettings:
        if self.settings.decoder.kind == "bert" and self.trained_on is None:
            check_fit(self.settings.decoder)
        return super().pinned_settings()

    def fit(self, train: Split[str]) -> None:
        super().fit(train)
        self.training_captions = [example.items for example in train.examples]

    def encodings(self, split: Split[str], purpose: Purpose) -> Encodings:
        photos = PhotoFiles(split.paths, split.digests)
        if not self.settings.fine_tune_encoder:
            yield self.encoder, photos
        elif purpose == "train" and self.trained_on is None:
            yield self.encoder, photos.subset(evenly_spaced(len(split.paths), _PHOTOS_FOR_STATISTICS))

    def build_network(self, start: Captioner | None = None) -> Captioner:
        network = Captioner(self.settings, self.vocabularies, self.channels, self.tokenizer)
        if self.settings.decoder.kind == "bert":
            self._pretrained_bert().initialize(network.decoder, network.words.words)
            self._bert = None
        vectors = torch.stack(list(self._new_vectors.values())) if self._new_vectors else None
        if start:
            inherit_weights(network, start)
            if vectors is not None:
                network.decoder.grounding.text_space.add(vectors)
        else:
            assert self._features
            network.standardize.fit(self._features.sample())
            if vectors is not None:
                space = network.decoder.grounding.text_space
                space.fit(vectors, network.standardize, self._features.sample(PHOTOS_TO_FIT))
        captions = self._encoded(list(chain.from_iterable(self.training_captions)))
        network.repeat_costs = repeat_costs(captions, len(network.words))
        return network

    def _learn_words(self, train: Split[str]) -> None:
        texts, known = [tokenize(text, self.tokenizer) for text in train.items], self.vocabularies.get("words", [])
        if self.settings.decoder.kind == "bert":
            texts = list(map(self._pretrained_bert().pieces.split, texts))
        if not (words := self._usual_words(texts)):
            raise UserError(
                f"No word occurs {self.settings.min_word_count or 1} times in the training captions. "
                "Add captions, or lower --model.network.min_word_count."
            )
        self.vocabularies, self._features = {"words": list(dict.fromkeys([*known, *words]))}, None
        if not known:
            ((encoder, photos),) = self.encodings(train, "train")
            self._features = photos.features(encoder, self.cache)
            self.channels = self._features.channels
        new = self.vocabularies["words"][len(known) :]
        self._new_vectors = self.word_vectors(new) if self.settings.decoder.is_grounded else {}

    def _dataset(self, split: Split[str], data: ScoredData | None) -> CaptionDataset:
        reader = self.encoder.reader if self.settings.fine_tune_encoder else self.encoder
        images = PhotoFiles(split.paths, split.digests).tensors(reader, self.cache)
        captions = [[START, *words[:MAX_CAPTION_WORDS], END] for words in self._encoded(split.items)]
        return CaptionDataset(split, images, captions, data)

    def _pretrained_bert(self) -> PretrainedBert:
        self._bert = self._bert or PretrainedBert(self.settings.decoder)
        return self._bert

    def _encoded(self, captions: Sequence[str]) -> list[list[int]]:
        vocabulary = vocabulary_of(self.settings, self.vocabularies)
        return [vocabulary.encode(tokenize(text, self.tokenizer)) for text in captions]

    def _usual_words(self, texts: Sequence[Sequence[str]]) -> list[str]:
        if self.settings.min_word_count:
            return frequent_words(texts, self.settings.min_word_count)
        return frequent_words(texts, 4, least_coverage=0.95)

    def _make_room_for(self, captions: Sequence[str]) -> None:
        """The default `search.max_words` suits the public data sets, and would cut longer captions in mid-sentence."""
        if (search := self.settings.search).max_words != SearchSettings.max_words:
            return
        lengths = [len(tokenize(text, self.tokenizer)) for text in captions]
        if np.percentile(lengths, 95) > search.max_words:
            words = min(max(lengths), MAX_CAPTION_WORDS)
            self.settings = replace(self.settings, search=replace(search, max_words=words))
            log.info("Many captions have over %s words, so search.max_words is %s", search.max_words, words)

    def _describe_taken(self, train: Split[str]) -> str:
        captions = self._encoded(train.items)
        rare = sum(caption.count(UNKNOWN) for caption in captions) / max(1, sum(map(len, captions)))
        cut = sum(len(caption) > MAX_CAPTION_WORDS for caption in captions)
        return (
            f"{len(captions):,} captions of {len(train.examples):,} photos, with {len(self.vocabularies['words']):,} "
            f"words. Left out: rarer words, which are {rare:.1%} of the text, and the ends of {cut:,} captions that "
            f"have over {MAX_CAPTION_WORDS} words"
        )

    def _unknown_outputs(self, train: Split[str]) -> list[str]:
        if self.settings.decoder.kind == "bert":  # it spells words from pieces, and drops those that BERT can't
            return []
        known, texts = set(self.vocabularies["words"]), [tokenize(text, self.tokenizer) for text in train.items]
        return [word for word in self._usual_words(texts) if word not in known]

    def _parts_that_need_a_text_tower(self) -> list[str]:
        return ["decoder.ground_words"] * self.settings.decoder.is_grounded
