"""Trains the captioner."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.nn.functional import cross_entropy

from data_modules.base import PhotoDataModule
from data_modules.batches import CaptionBatch, CaptionDataset
from data_modules.features import Encoding, Pixels, cached_features, evenly_spaced
from data_modules.records import Split
from lightning_app.length import total_steps
from lightning_app.optimization import Optimization, SecondStage
from lightning_app.task import Sample, TaskModule
from vqa_enrich.captioning.bert_weights import check_fit
from vqa_enrich.captioning.captioner import Captioner, CaptionerSettings, untrained_captioner, usual_words
from vqa_enrich.captioning.search import MAX_CAPTION_WORDS, SearchSettings
from vqa_enrich.captioning.self_critical import Reward, SelfCriticalSettings, self_critical_loss
from vqa_enrich.errors import require_fraction
from vqa_enrich.growing import inherit_weights
from vqa_enrich.metrics.accumulators import CaptionScores, TokenAccuracy
from vqa_enrich.metrics.captions import rouge_l
from vqa_enrich.tokens import tokenize
from vqa_enrich.vocabulary import PAD, UNKNOWN

log = logging.getLogger(__name__)


class CaptionerModule(TaskModule[CaptionerSettings, str]):
    """An image captioner.

    Args:
        label_smoothing: The share of each target's probability that is spread over all words.
    """

    task = "captioner"
    score_names = ("cider", "bleu1", "bleu2", "bleu3", "bleu4", "rouge_l", "token_accuracy")
    merit_name = "rouge_l"
    network: Captioner

    def __init__(
        self,
        network: CaptionerSettings = CaptionerSettings(),
        optimization: Optimization = Optimization(),
        self_critical: SelfCriticalSettings = SelfCriticalSettings(),
        label_smoothing: float = 0.1,
    ) -> None:
        super().__init__(network, optimization)
        require_fraction("model", label_smoothing=label_smoothing)
        self.self_critical, self.label_smoothing = self_critical, label_smoothing
        self.caption_scores, self.token_accuracy = CaptionScores(), TokenAccuracy()

    def require_suitable(self, data: PhotoDataModule[Any], monitors: Iterable[str | None]) -> None:
        super().require_suitable(data, monitors)
        if self.settings.decoder.kind == "bert" and self.trained_on is None:
            check_fit(self.settings.decoder)

    def make_room_for(self, captions: Sequence[str]) -> None:
        """The default `search.max_words` suits the public data sets, and would cut longer captions in mid-sentence."""
        lengths = [len(tokenize(text, self.tokenizer)) for text in captions]
        search, usual = self.settings.search, np.percentile(lengths, 95)
        if search.max_words == SearchSettings.max_words and usual > search.max_words:
            words = min(max(lengths), MAX_CAPTION_WORDS)
            self.settings = replace(self.settings, search=replace(search, max_words=words))
            log.info("Many captions have over %s words, so search.max_words is %s", search.max_words, words)

    def encodings(self, split: Split[str]) -> Iterable[Encoding]:
        if not self.settings.fine_tune_encoder:
            yield Encoding(self.encoder, split.paths, split.digests)
        elif split.name == "train" and self.trained_on is None:  # a few images give the feature statistics
            some = evenly_spaced(len(split.paths), 256)
            yield Encoding(self.encoder, [split.paths[i] for i in some], [split.digests[i] for i in some])

    def build_network(self, train: Split[str], start: Captioner | None) -> Captioner:
        if start:
            return self._grown(start, train)
        (encoding,) = self.encodings(train)
        features = cached_features(*encoding)
        network = untrained_captioner(self.settings, train.items, features.channels)
        network.standardize.fit(features.sample())
        if self.settings.decoder.is_grounded and (vectors := self.word_vectors(network.words.words)) is not None:
            network.decoder.grounding.text_space.fit(vectors, network.standardize, features.sample(256))
        return network

    def _grown(self, start: Captioner, train: Split[str]) -> Captioner:
        known = start.words.words
        network = untrained_captioner(self.settings, train.items, start.channels, known)
        inherit_weights(network, start)
        new = network.words.words[len(known) :]
        if new and self.settings.decoder.is_grounded and (vectors := self.word_vectors(new)) is not None:
            network.decoder.grounding.text_space.add(vectors)
        return network

    def describe_taken(self, train: Split[str]) -> str:
        captions = [self.network.words.encode(tokenize(text, self.tokenizer)) for text in train.items]
        rare = sum(caption.count(UNKNOWN) for caption in captions) / max(1, sum(map(len, captions)))
        cut = sum(len(caption) > MAX_CAPTION_WORDS for caption in captions)
        return (
            f"{len(captions):,} captions of {len(train.examples):,} photos, with {len(self.network.words.words):,} "
            f"words. Left out: rarer words, which are {rare:.1%} of the text, and the ends of {cut:,} captions that "
            f"have over {MAX_CAPTION_WORDS} words"
        )

    def unknown_outputs(self, train: Split[str]) -> list[str]:
        if self.settings.decoder.kind == "bert":  # it spells words from pieces, and drops those that BERT can't
            return []
        words = usual_words(self.settings, [tokenize(text, self.tokenizer) for text in train.items])
        return [word for word, id_ in zip(words, self.network.words.encode(words), strict=True) if id_ == UNKNOWN]

    def parts_that_need_a_text_tower(self) -> list[str]:
        return ["decoder.ground_words"] * self.settings.decoder.is_grounded

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit" and self.network.encoder:
            self.network.encoder.prepare_training()

    def to_dataset(self, split: Split[str]) -> CaptionDataset:
        tuned = self.network.encoder
        images = Pixels(tuned.reader, split.paths) if tuned else self.features(split)
        return CaptionDataset(images, split.counts, list(map(self.network.encode_caption, split.items)))

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        return self.optimization.configure(self, self.was_trained, self.second_stage)

    @property
    def second_stage(self) -> SecondStage | None:
        if not self.self_critical.share:
            return None
        first_step = math.ceil((1 - self.self_critical.share) * total_steps(self.trainer))
        return SecondStage(first_step, self.self_critical.learning_rate)

    @cached_property
    def reward(self) -> Reward:
        return Reward((example.items for example in self.data.split("train").examples), self.network.tokenizer)

    def loss(self, batch: CaptionBatch) -> Tensor:
        features, second = self.network.see(batch.features), self.second_stage
        if second is None or self.global_step < second.first_step:
            return self._cross_entropy(features, batch)
        if self.global_step == second.first_step:  # Adam's moments are those of another loss
            self.trainer.optimizers[0].state.clear()
        references = [self.data.split("train").examples[image].items for image in batch.images.tolist()]
        loss, reward = self_critical_loss(self.network, features, references, self.reward, self.self_critical)
        self.log("train/reward", 100 * reward)
        weight = self.self_critical.cross_entropy
        return loss + weight * self._cross_entropy(features, batch) if weight else loss

    def _cross_entropy(self, features: Tensor, batch: CaptionBatch) -> Tensor:
        logits, targets = self.network(features, batch.captions, batch.words)
        loss = cross_entropy(logits, targets, label_smoothing=self.label_smoothing)
        self.log("train/loss", loss)
        return loss

    def update_scores(self, batch: CaptionBatch, split: Split[str]) -> None:
        examples = [split.examples[image] for image in batch.images.tolist()]
        ids, groups = [example.photo.id for example in examples], [split.groups[i] for i in batch.images.tolist()]
        features = self.network.see(batch.features)
        self.caption_scores.update(ids, self.network.generate(features), [e.items for e in examples], groups)

        logits, targets = self.network(features, batch.captions, batch.words)
        real = batch.captions[:, :, 1:] != PAD
        right = (logits.argmax(1) == targets) & (targets != UNKNOWN)
        self.token_accuracy.update(
            ids, torch.zeros_like(real).masked_scatter(real, right).sum((1, 2)), real.sum((1, 2)), groups
        )

    def collect_scores(self, of_folds: bool) -> dict[str, Tensor]:
        scores = self.caption_scores.compute() | self.token_accuracy.compute()
        self.caption_scores.reset()
        self.token_accuracy.reset()
        return scores

    def results(self, batch: CaptionBatch, split: Split[str]) -> list[dict[str, Any]]:
        captions = zip(batch.images.tolist(), self.network.generate(self.network.see(batch.features)), strict=True)
        return [{"image_id": split.examples[image].photo.id, "caption": caption} for image, caption in captions]

    def samples(self, batch: CaptionBatch, split: Split[str]) -> list[Sample]:
        examples = (split.examples[image] for image in batch.images.tolist())
        captions = (row["caption"] for row in self.results(batch, split))
        return [
            Sample(photo.path, {"caption": caption, "references": " / ".join(references)}, rouge_l(caption, references))
            for (photo, references), caption in zip(examples, captions, strict=True)
        ]
