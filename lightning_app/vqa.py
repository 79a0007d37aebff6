"""Trains the module network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from data_modules.tables.caption_files import CaptionFiles
from lightning_app.training.confidence import Confidences
from lightning_app.training.optimization import Optimization
from lightning_app.training.task import Sample, TaskModule
from vqa_enrich.errors import UserError, require_positive
from vqa_enrich.inputs.photos import PhotoFiles
from vqa_enrich.metrics.accumulators import VQAAccuracy
from vqa_enrich.metrics.vqa import Graded, credit
from vqa_enrich.nmn.blend import PLACES
from vqa_enrich.nmn.choices import offer_of
from vqa_enrich.nmn.losses import answer_loss, module_loss
from vqa_enrich.nmn.network import NMN
from vqa_enrich.nmn.ranking import Alternative, Ranking
from vqa_enrich.nmn.settings import NMNSettings
from vqa_enrich.preprocessing.question_batches import QuestionBatch
from vqa_enrich.preprocessing.questions import QuestionPreprocessor
from vqa_enrich.replies.consulting import Consultation
from vqa_enrich.sources.base import Asked
from vqa_enrich.sources.combined import TextSources


class VQAModule(TaskModule):
    """A Neural Module Network on a frozen encoder.

    Args:
        captioner: A captioner's checkpoint, or a transformers captioner's hub id or folder. By default, the one of
            `ckpt_path`, or else runs/captioner.ckpt.
        captions: One or more tables of captions, which are read instead of a captioner's.
        caption_temperature: Training reads captions sampled at this temperature, for the images that the captioner
            was trained on. 0 gives them the searched captions that all other images get.
        loss_scale: Multiplies the loss, which is the mean over a question's answers. 10 gives the sum over ten.
    """

    score_names = ("accuracy", "accuracy/yes/no", "accuracy/number", "accuracy/other")
    sample_score = "credit"
    network: NMN
    preprocessor: QuestionPreprocessor

    def __init__(
        self,
        network: NMNSettings = NMNSettings(),
        optimization: Optimization = Optimization(),
        captioner: str | None = None,
        captions: list[str] | str | None = None,
        caption_temperature: float = 0.8,
        loss_scale: float = 1.0,
    ) -> None:
        require_positive("model", loss_scale=loss_scale)
        if captioner and captions:
            raise UserError("Captions come from one source. Set --model.captioner or --model.captions to null.")
        if captions and not network.use_caption:
            raise UserError("This model reads no captions. Add --model.network.use_caption=true, or drop the file.")
        if caption_temperature < 0:
            raise UserError(f"model.caption_temperature must be at least 0, but is {caption_temperature}.")
        files = [Path(file).expanduser() for file in ([captions] if isinstance(captions, str) else captions or ())]
        sources = TextSources(CaptionFiles(files) if files else None, caption_temperature)
        if captioner and network.use_caption:
            sources = sources.with_captioner(captioner)
        super().__init__(QuestionPreprocessor(network, sources), optimization)
        self.loss_scale = loss_scale
        self.accuracy, self.confidences = VQAAccuracy(), Confidences()

    def loss(self, batch: QuestionBatch) -> Tensor:
        trace = self.network.trace(batch.inputs)
        loss = self.loss_scale * answer_loss(trace, batch.targets)
        self.log("train/loss", loss)
        return loss + self.loss_scale * module_loss(self.network, trace, batch.lessons) if trace.results else loss

    def update_scores(self, batch: QuestionBatch) -> list[tuple[Alternative, float]]:
        assert batch.data
        ranking, consultation = self._consult(batch)
        predictions, graded, credits = [], [], torch.zeros(len(batch.records), PLACES)
        for row, record in enumerate(batch.records):
            question, best = record.question, consultation.answers[row][0]
            listed = consultation.candidates.get(row, [best.answer])
            earned = [credit(answer, question.answers, batch.data.as_typed) for answer in listed]
            credits[row, : len(earned)], final = torch.tensor(earned), earned[listed.index(best.answer)]
            predictions.append((best, final))
            graded.append(
                Graded(final, len(question.answers), question.answer_type, question.question_type, record.group)
            )
        keys = [(record.group, record.position) for record in batch.records]
        self.accuracy.update([record.question.id for record in batch.records], graded, keys)
        self.confidences.update(batch.records, ranking, consultation.shortlists, credits)
        return predictions

    def collect_scores(self) -> Mapping[str, Tensor | float]:
        if self.is_fold:
            outcome = self.confidences.of_both_halves(self.network)
        else:
            refit = self.trainer.state.fn == "fit" and not self.trainer.sanity_checking
            outcome = self.confidences.of_one_half(self.network, refit)
        self.accuracy.regraded = outcome.credits  # a new blend may prefer other answers
        scores = self.accuracy.compute() | outcome.error
        self.accuracy.reset()
        self.confidences.reset()
        return scores

    def results(self, batch: QuestionBatch) -> list[dict[str, Any]]:
        answers = zip(batch.records, self._consult(batch)[1].answers, strict=True)
        return [{"question_id": record.question.id, "answer": best.answer} for record, (best, *_) in answers]

    def samples(self, batch: QuestionBatch, predictions: list[tuple[Alternative, float]]) -> list[Sample]:
        samples = []
        for (_, question, photo, *_), (best, earned) in zip(batch.records, predictions, strict=True):
            columns = {"question": question.text, **best._asdict(), "references": ", ".join(question.answers)}
            samples.append(Sample(photo.path, columns, earned))
        return samples

    def _consult(self, batch: QuestionBatch) -> tuple[Ranking, Consultation]:
        if not (records := batch.records):
            raise UserError("These batches are for training. Make them with `preprocessor.dataset(split, 'predict')`.")
        offers = [offer_of(self.network.classes, record.question.choices, as_typed=False) for record in records]
        trace, wordings = self.network.trace(batch.inputs), [record.wording for record in records]
        ranking = Ranking(self.network, trace, offers, self.preprocessor.choice_vectors, wordings)
        photos = PhotoFiles([record.photo.path for record in records], [record.digest for record in records])
        asked = Asked(photos, [record.question.text for record in records], range(len(records)))
        reply = self.preprocessor.replying(asked, [record.caption for record in records])
        return ranking, Consultation(self.network, ranking, reply, asks_all=self.is_fold)
