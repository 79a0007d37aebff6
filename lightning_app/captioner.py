"""Trains the captioner."""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from lightning_app.training.optimization import Optimization, SecondStage
from lightning_app.training.predictions import CaptionRow
from lightning_app.training.task import TaskModule
from vqa_enrich.captioning.captioner import Captioner, CaptionerSettings
from vqa_enrich.captioning.self_critical import Reward, SelfCriticalSettings, self_critical_loss
from vqa_enrich.errors import require_fraction
from vqa_enrich.metrics.accumulators import Rows, TokenAccuracy
from vqa_enrich.metrics.captions import caption_scores
from vqa_enrich.metrics.intervals import flat
from vqa_enrich.preprocessing.caption_batches import CaptionBatch
from vqa_enrich.preprocessing.captions import CaptionPreprocessor
from vqa_enrich.text.vocabulary import PAD, UNKNOWN


class CaptionerModule(TaskModule):
    """An image captioner.

    Args:
        label_smoothing: The share of each target's probability that is spread over all words.
    """

    score_names = ("cider", "bleu1", "bleu2", "bleu3", "bleu4", "rouge_l", "token_accuracy")
    network: Captioner
    preprocessor: CaptionPreprocessor

    def __init__(
        self,
        network: CaptionerSettings = CaptionerSettings(),
        optimization: Optimization = Optimization(),
        self_critical: SelfCriticalSettings = SelfCriticalSettings(),
        label_smoothing: float = 0.1,
    ) -> None:
        super().__init__(CaptionPreprocessor(network), optimization)
        require_fraction("model", label_smoothing=label_smoothing)
        self.self_critical, self.label_smoothing = self_critical, label_smoothing
        self.rows, self.token_accuracy = Rows(CaptionRow), TokenAccuracy()

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit" and self.network.encoder:
            self.network.encoder.prepare_training()

    @property
    def second_stage(self) -> SecondStage | None:
        if not self.self_critical.share:
            return None
        first_step = math.ceil((1 - self.self_critical.share) * self.length.total)
        return SecondStage(first_step, self.self_critical.learning_rate)

    @cached_property
    def reward(self) -> Reward:
        return Reward(self.preprocessor.training_captions, self.network.tokenizer)

    def loss(self, batch: CaptionBatch) -> Tensor:
        features, second = self.network.encode_images(batch.features), self.second_stage
        if second is None or self.step < second.first_step:
            return self._cross_entropy(features, batch)
        if self.step == second.first_step:  # Adam's moments are those of another loss
            self.trainer.optimizers[0].state.clear()
        references = [example.items for example in batch.examples]
        loss, reward = self_critical_loss(self.network, features, references, self.reward, self.self_critical)
        self.log("train/reward", 100 * reward)
        weight = self.self_critical.cross_entropy
        return loss + weight * self._cross_entropy(features, batch) if weight else loss

    def _cross_entropy(self, features: Tensor, batch: CaptionBatch) -> Tensor:
        logits, targets = self.network(features, batch.captions, batch.words)
        loss = cross_entropy(logits, targets, label_smoothing=self.label_smoothing)
        self.log("train/loss", loss)
        return loss

    def update_scores(self, batch: CaptionBatch) -> None:
        ids, features = [photo.id for photo, _ in batch.examples], self.network.encode_images(batch.features)
        written = zip(batch.groups, batch.examples, self.network.generate(features), strict=True)
        self.rows.update(
            ids, [CaptionRow(group, p.id, bytes(p.path), truths, text) for group, (p, truths), text in written]
        )

        logits, targets = self.network(features, batch.captions, batch.words)
        real = batch.captions[:, :, 1:] != PAD
        right = torch.zeros_like(real).masked_scatter(real, (logits.argmax(1) == targets) & (targets != UNKNOWN))
        self.token_accuracy.update(ids, right.sum((1, 2)), real.sum((1, 2)), batch.groups)

    def collect_scores(self) -> tuple[dict[str, float], list[CaptionRow]]:
        rows = sorted(self.rows.compute(), key=lambda row: row.group)
        scores = {}
        if self.trainer.is_global_zero:  # COCO's take gigabytes, which each rank of a node would need at once
            scores = flat(caption_scores(*zip(*((row.caption, row.truths, row.group) for row in rows), strict=True)))
        scores = self.trainer.strategy.broadcast(scores)
        scores |= {name: float(value) for name, value in self.token_accuracy.compute().items()}
        self.rows.reset()
        self.token_accuracy.reset()
        return scores, rows

    def results(self, batch: CaptionBatch) -> list[dict[str, Any]]:
        captions = zip(batch.examples, self.network.generate(self.network.encode_images(batch.features)), strict=True)
        return [{"image_id": example.photo.id, "caption": caption} for example, caption in captions]
