"""Trains the module network, with a frozen captioner as a source of text."""

import logging
from collections.abc import Iterator
from typing import Any

from torch import Tensor
from torch.nn.functional import cross_entropy

from data_modules.batches import QuestionBatch, QuestionDataset
from data_modules.features import Features
from data_modules.frozen_text import cached_captions, cached_layouts, cached_text_vectors
from data_modules.records import Question, Split
from lightning_app.optimization import Optimization
from lightning_app.task import TaskModule
from vqa_enrich.captioning.frozen import FrozenCaptioner
from vqa_enrich.checkpoint import Checkpoint
from vqa_enrich.errors import UserError
from vqa_enrich.metrics.accumulators import VQAAccuracy
from vqa_enrich.nmn.inputs import EncodedQuestions, SoftTargets, commonest_answers, nmn_vocabularies
from vqa_enrich.nmn.layouts import Layout
from vqa_enrich.nmn.matching import answer_prompt
from vqa_enrich.nmn.network import NMN, NMNSettings

log = logging.getLogger(__name__)


class VQAModule(TaskModule[NMNSettings, Question]):
    """A Neural Module Network on a frozen encoder.

    Args:
        captioner: A captioner's checkpoint. By default, the one inside `ckpt_path`, or else runs/captioner.ckpt.
    """

    task = "vqa"
    score_names = ("accuracy", "accuracy/yes/no", "accuracy/number", "accuracy/other")
    network: NMN

    def __init__(
        self,
        network: NMNSettings = NMNSettings(),
        optimization: Optimization = Optimization(),
        captioner: str | None = None,
    ) -> None:
        super().__init__(network, optimization)
        self.accuracy = VQAAccuracy()
        self.captioner: FrozenCaptioner | None = None
        if captioner and network.use_caption:
            self.use_captioner(Checkpoint.read(captioner, "captioner"))

    def use_captioner(self, checkpoint: Checkpoint) -> None:
        log.info("Captions come from %s, trained on %s", checkpoint.source, checkpoint.manifest.trained_on.description)
        self.captioner = FrozenCaptioner(checkpoint, self.device)

    def held_captioner(self) -> Checkpoint | None:
        return self.captioner.checkpoint if self.captioner else None

    def restore(self, checkpoint: Checkpoint) -> None:
        super().restore(checkpoint)
        if not self.settings.use_caption:
            self.captioner = None
        elif self.captioner is None and (held := checkpoint.captioner()):
            self.use_captioner(held)

    def prepare_data(self) -> None:
        if self.settings.use_caption and self.captioner is None:
            raise UserError("The model reads captions. Set --model.captioner, or --model.network.use_caption=false.")
        super().prepare_data()

    def refuse_leaks(self, split: Split[Question]) -> None:
        super().refuse_leaks(split)
        if held := self.held_captioner():
            trained_on = held.manifest.trained_on
            if seen := trained_on.count_among(split.image_names()):
                raise UserError(
                    f"The captioner was trained on {seen:,} of the {len(split.examples):,} {split.name} images, so "
                    f"its captions would give answers away. {held.source} had {trained_on.description}. Train one "
                    "with the same HOLDOUT as this run (make train-captioner DATASET=coco), or name another CAPTIONER."
                )

    def fill_cache(self, split: Split[Question]) -> None:
        self.layouts(split)
        self.features(split)
        self.captions(split)
        if split.name == "train" and self.trained_on is None:
            self.answer_vectors(split)

    def layouts(self, split: Split[Question]) -> list[Layout]:
        return cached_layouts([question.text for question in split.items], self.settings.layout)

    def captions(self, split: Split[Question]) -> list[str]:
        if self.captioner is None:
            return [""] * len(split.examples)
        self.captioner.to(self.trainer.strategy.root_device)
        return cached_captions(self.captioner, split.paths, split.digests)

    def answer_vectors(self, train: Split[Question]) -> Tensor | None:
        if not (self.settings.match_answers and (tower := self.encoder.text_tower())):
            return None
        answers = commonest_answers(_all_answers(train), self.settings.max_answers)
        return cached_text_vectors(tower, [answer_prompt(answer) for answer in answers])

    def build_network(self, train: Split[Question], features: Features) -> NMN:
        texts = (question.text for question in train.items)
        layouts, captions = self.layouts(train), self.captions(train)
        vocabularies = nmn_vocabularies(self.settings, texts, layouts, captions, _all_answers(train))
        network = NMN(self.settings, vocabularies, features.channels)
        if (vectors := self.answer_vectors(train)) is not None:
            network.match.fit(vectors, features.sample())
        return network

    def to_dataset(self, split: Split[Question]) -> QuestionDataset:
        texts = (question.text for question in split.items)
        return QuestionDataset(
            self.features(split),
            split.counts,
            EncodedQuestions(self.network, texts, self.layouts(split), self.captions(split)),
            SoftTargets(self.network, [question.answers for question in split.items]),
        )

    def training_step(self, batch: QuestionBatch) -> Tensor:
        loss = cross_entropy(self.network(batch.inputs), batch.targets)
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def update_scores(self, batch: QuestionBatch, split: Split[Question]) -> None:
        ids, _, answers, answer_types, question_types = zip(
            *(split.items[question] for question in batch.questions.tolist()), strict=True
        )
        self.accuracy.update(ids, self._answers(batch), answers, answer_types, question_types)

    def collect_scores(self) -> dict[str, Tensor]:
        scores = self.accuracy.compute()
        self.accuracy.reset()
        return scores

    def results(self, batch: QuestionBatch, split: Split[Question]) -> list[dict[str, Any]]:
        answers = zip(batch.questions.tolist(), self._answers(batch), strict=True)
        return [{"question_id": split.items[question].id, "answer": answer} for question, answer in answers]

    def _answers(self, batch: QuestionBatch) -> list[str]:
        return [self.network.answers[place] for place in self.network(batch.inputs).argmax(1).tolist()]


def _all_answers(split: Split[Question]) -> Iterator[str]:
    return (answer for question in split.items for answer in question.answers)
