"""Trains the module network."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from data_modules.tables.caption_files import CaptionFiles
from lightning_app.training.confidence import Confidences
from lightning_app.training.optimization import Optimization
from lightning_app.training.predictions import AnswerRow
from lightning_app.training.task import TaskModule
from vqa_enrich.errors import UserError, require_positive
from vqa_enrich.inference.explanation import module_maps
from vqa_enrich.inputs.photos import PhotoFiles
from vqa_enrich.metrics.accumulators import Rows
from vqa_enrich.metrics.intervals import flat
from vqa_enrich.metrics.vqa import credit, vqa_scores
from vqa_enrich.nmn.blend import PLACES
from vqa_enrich.nmn.choices import offer_of
from vqa_enrich.nmn.losses import answer_loss, module_loss
from vqa_enrich.nmn.network import NMN
from vqa_enrich.nmn.parts.base import Trace
from vqa_enrich.nmn.ranking import Ranking
from vqa_enrich.nmn.settings import NMNSettings
from vqa_enrich.preprocessing.question_batches import QuestionBatch
from vqa_enrich.preprocessing.questions import QuestionPreprocessor
from vqa_enrich.replies.consulting import Consultation
from vqa_enrich.sources.base import Asked
from vqa_enrich.sources.combined import TextSources

_MISTAKES_WITH_MAPS = 24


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
        self.rows, self.confidences = Rows(AnswerRow), Confidences()
        self._surest_mistakes: defaultdict[int, list[float]] = defaultdict(list)  # their confidences, by kind

    def loss(self, batch: QuestionBatch) -> Tensor:
        trace = self.network.trace(batch.inputs)
        loss = self.loss_scale * answer_loss(trace, batch.targets)
        self.log("train/loss", loss)
        return loss + self.loss_scale * module_loss(self.network, trace, batch.lessons) if trace.results else loss

    def update_scores(self, batch: QuestionBatch) -> None:
        assert batch.data
        trace, ranking, consultation = self._consult(batch)
        rows, credits = [], torch.zeros(len(batch.records), PLACES)
        for number, (record, kind) in enumerate(zip(batch.records, ranking.kinds.tolist(), strict=True)):
            question, layout, best = record.question, record.wording.layout, consultation.answers[number][0]
            listed = consultation.candidates.get(number, [best.answer])
            earned = [credit(answer, question.answers, batch.data.as_typed, question.accepts_any) for answer in listed]
            credits[number, : len(earned)] = torch.tensor(earned)
            is_shown = not earned[listed.index(best.answer)] and self._is_among_the_surest(best.confidence, kind)
            maps = module_maps(layout, trace, number, consultation.own[number][0]) if is_shown else []
            rows.append(
                AnswerRow(
                    record.group,
                    record.position,
                    question.id,
                    bytes(record.photo.path),
                    question.text,
                    question.answers,
                    question.votes,
                    question.answer_type,
                    question.question_type,
                    str(layout) if trace.maps else "",
                    ranking.doubts[number],
                    list(zip(listed, earned, strict=True)),
                    [(module, cells.tolist(), words, strength) for module, cells, words, strength in maps],
                )
            )
        self.rows.update([row.id for row in rows], rows)
        self.confidences.update(batch.records, ranking, consultation.shortlists, credits)

    def collect_scores(self) -> tuple[dict[str, float], list[AnswerRow]]:
        if self.is_fold:
            outcome = self.confidences.of_both_halves(self.network)
        else:
            refit = self.trainer.state.fn == "fit" and not self.trainer.sanity_checking
            outcome = self.confidences.of_one_half(self.network, refit)
        rows = sorted(self.rows.compute(), key=lambda row: (row.group, row.position))
        for row in rows:
            row.place, row.confidence = outcome.answers[row.group, row.position]
        self.rows.reset()
        self.confidences.reset()
        self._surest_mistakes.clear()
        return flat(vqa_scores([row.graded for row in rows]).named()) | outcome.error, rows

    def results(self, batch: QuestionBatch) -> list[dict[str, Any]]:
        answers = zip(batch.records, self._consult(batch)[2].answers, strict=True)
        return [{"question_id": record.question.id, "answer": best.answer} for record, (best, *_) in answers]

    def _is_among_the_surest(self, confidence: float, kind: int) -> bool:
        """Of the mistakes so far with that kind of answer, since calibration may yet reorder the kinds."""
        if self.trainer.state.fn == "fit":
            return False
        surest = self._surest_mistakes[kind] = sorted([*self._surest_mistakes[kind], confidence])[-_MISTAKES_WITH_MAPS:]
        return confidence > surest[0] or len(surest) < _MISTAKES_WITH_MAPS

    def _consult(self, batch: QuestionBatch) -> tuple[Trace, Ranking, Consultation]:
        if not (records := batch.records):
            raise UserError("These batches are for training. Make them with `preprocessor.dataset(split, 'predict')`.")
        offers = [offer_of(self.network.classes, record.question.choices, as_typed=False) for record in records]
        trace, wordings = self.network.trace(batch.inputs), [record.wording for record in records]
        ranking = Ranking(self.network, trace, offers, self.preprocessor.choice_vectors, wordings)
        photos = PhotoFiles([record.photo.path for record in records], [record.digest for record in records])
        asked = Asked(photos, [record.question.text for record in records], range(len(records)))
        reply = self.preprocessor.replying(asked, [record.caption for record in records])
        return trace, ranking, Consultation(self.network, ranking, reply, asks_all=self.is_fold)
