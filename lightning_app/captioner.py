"""Trains the captioner."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from data_modules.batches import CaptionBatch, CaptionDataset
from data_modules.features import Features
from data_modules.records import Split
from lightning_app.optimization import Optimization
from lightning_app.task import TaskModule
from vqa_enrich.captioning.captioner import Captioner, CaptionerSettings, caption_vocabularies
from vqa_enrich.errors import require_fraction
from vqa_enrich.metrics.accumulators import CaptionScores, TokenAccuracy
from vqa_enrich.vocabulary import PAD, UNKNOWN


class CaptionerModule(TaskModule[CaptionerSettings, str]):
    """An image captioner on a frozen encoder.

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

    def build_network(self, train: Split[str], features: Features) -> Captioner:
        return Captioner(self.settings, caption_vocabularies(self.settings, train.items), features.channels)

    def to_dataset(self, split: Split[str]) -> CaptionDataset:
        return CaptionDataset(self.features(split), split.counts, list(map(self.network.encode_caption, split.items)))

    def training_step(self, batch: CaptionBatch) -> Tensor:
        logits, targets = self.network(batch.features, batch.captions)
        loss = cross_entropy(logits, targets, label_smoothing=self.label_smoothing)
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def update_scores(self, batch: CaptionBatch, split: Split[str]) -> None:
        examples = [split.examples[image] for image in batch.images.tolist()]
        ids = [example.photo.id for example in examples]
        self.caption_scores.update(ids, self.network.generate(batch.features), [e.items for e in examples])

        logits, targets = self.network(batch.features, batch.captions)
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
        captions = zip(batch.images.tolist(), self.network.generate(batch.features), strict=True)
        return [{"image_id": split.examples[image].photo.id, "caption": caption} for image, caption in captions]
