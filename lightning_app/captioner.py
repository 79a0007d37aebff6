"""Trains the captioner."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from data_modules.base import PhotoDataModule
from data_modules.batches import CaptionBatch, CaptionDataset
from data_modules.features import Features, Pixels, cached_features, evenly_spaced
from data_modules.records import Split
from lightning_app.optimization import Optimization
from lightning_app.task import TaskModule
from vqa_enrich.captioning.bert_weights import check_fit
from vqa_enrich.captioning.captioner import Captioner, CaptionerSettings, untrained_captioner
from vqa_enrich.errors import require_fraction
from vqa_enrich.metrics.accumulators import CaptionScores, TokenAccuracy
from vqa_enrich.vocabulary import PAD, UNKNOWN


class CaptionerModule(TaskModule[CaptionerSettings, str]):
    """An image captioner.

    Args:
        label_smoothing: The share of each target's probability that is spread over all words.
    """

    task = "captioner"
    score_names = ("cider", "bleu1", "bleu2", "bleu3", "bleu4", "rouge_l", "token_accuracy")
    network: Captioner

    def __init__(
        self,
        network: CaptionerSettings = CaptionerSettings(),
        optimization: Optimization = Optimization(),
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(network, optimization)
        require_fraction("model", label_smoothing=label_smoothing)
        self.label_smoothing = label_smoothing
        self.caption_scores, self.token_accuracy = CaptionScores(), TokenAccuracy()

    def require_suitable(self, data: PhotoDataModule[Any], monitors: Iterable[str | None]) -> None:
        super().require_suitable(data, monitors)
        if self.settings.decoder.kind == "bert" and self.trained_on is None:
            check_fit(self.settings.decoder)

    def fill_cache(self, split: Split[str]) -> None:
        if not self.settings.fine_tune_encoder:
            self.features(split)
        elif split.name == "train" and self.trained_on is None:
            self.starting_features(split)

    def starting_features(self, train: Split[str]) -> Features:
        """For the feature statistics. A fine-tuned encoder needs no others, so a few images are enough."""
        if not self.settings.fine_tune_encoder:
            return self.features(train)
        some = evenly_spaced(len(train.paths), 256)
        return cached_features(self.encoder, [train.paths[i] for i in some], [train.digests[i] for i in some])

    def build_network(self, train: Split[str]) -> Captioner:
        features = self.starting_features(train)
        network = untrained_captioner(self.settings, train.items, features.channels)
        network.standardize.fit(features.sample())
        return network

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit" and self.network.encoder:
            self.network.encoder.prepare_training()

    def to_dataset(self, split: Split[str]) -> CaptionDataset:
        tuned = self.network.encoder
        images = Pixels(tuned.reader, split.paths) if tuned else self.features(split)
        return CaptionDataset(images, split.counts, list(map(self.network.encode_caption, split.items)))

    def training_step(self, batch: CaptionBatch) -> Tensor:
        logits, targets = self.network(self.network.see(batch.features), batch.captions)
        loss = cross_entropy(logits, targets, label_smoothing=self.label_smoothing)
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def update_scores(self, batch: CaptionBatch, split: Split[str]) -> None:
        examples = [split.examples[image] for image in batch.images.tolist()]
        ids = [example.photo.id for example in examples]
        features = self.network.see(batch.features)
        self.caption_scores.update(ids, self.network.generate(features), [e.items for e in examples])

        logits, targets = self.network(features, batch.captions)
        real = batch.captions[:, :, 1:] != PAD
        right = (logits.argmax(1) == targets) & (targets != UNKNOWN)
        self.token_accuracy.update(
            ids, torch.zeros_like(real).masked_scatter(real, right).sum((1, 2)), real.sum((1, 2))
        )

    def collect_scores(self) -> dict[str, Tensor]:
        scores = self.caption_scores.compute() | {"token_accuracy": self.token_accuracy.compute()}
        self.caption_scores.reset()
        self.token_accuracy.reset()
        return scores

    def results(self, batch: CaptionBatch, split: Split[str]) -> list[dict[str, Any]]:
        captions = zip(batch.images.tolist(), self.network.generate(self.network.see(batch.features)), strict=True)
        return [{"image_id": split.examples[image].photo.id, "caption": caption} for image, caption in captions]
