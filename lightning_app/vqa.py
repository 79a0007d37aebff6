"""Trains the module network, with a frozen captioner and retrieved articles as sources of text."""

import logging
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from torch import Tensor
from torch.nn.functional import cross_entropy

from data_modules.batches import QuestionBatch, QuestionDataset
from data_modules.caption_files import CaptionFiles
from data_modules.features import Encoding, NoFeatures
from data_modules.frozen_text import (
    cached_knowledge,
    cached_parses,
    cached_text_vectors,
    captions_of_split,
    encodings_for_captions,
)
from data_modules.overlaps import describe_leak
from data_modules.records import Question, Split
from lightning_app.confidence import Confidences
from lightning_app.optimization import Optimization
from lightning_app.task import Sample, TaskModule
from vqa_enrich.captioning.frozen import FrozenCaptioner
from vqa_enrich.checkpoint import Checkpoint
from vqa_enrich.errors import UserError, require_positive
from vqa_enrich.growing import inherit_weights, joined_vocabularies
from vqa_enrich.knowledge.index import KnowledgeIndex
from vqa_enrich.metrics.accumulators import VQAAccuracy
from vqa_enrich.metrics.vqa import Graded, credit
from vqa_enrich.nmn.answer_classes import commonest_answers
from vqa_enrich.nmn.choices import offer_of, scores_new_answers
from vqa_enrich.nmn.inputs import (
    EncodedQuestions,
    FrozenVectors,
    SoftTargets,
    distinct_leaves,
    nmn_vocabularies,
)
from vqa_enrich.nmn.layouts import UNPARSED, Layout, Parse, make_layout
from vqa_enrich.nmn.network import NMN
from vqa_enrich.nmn.ranking import Ranking
from vqa_enrich.nmn.sentences import QuestionVectors
from vqa_enrich.nmn.settings import NMNSettings

log = logging.getLogger(__name__)


class SplitText(NamedTuple):
    questions: list[str]
    parses: list[Parse]
    layouts: list[Layout]
    captions: list[str]  # one an image


class VQAModule(TaskModule[NMNSettings, Question]):
    """A Neural Module Network on a frozen encoder.

    Args:
        captioner: A captioner's checkpoint. By default, the one inside `ckpt_path`, or else runs/captioner.ckpt.
        captions: One or more files in COCO's format, whose captions are read instead of a captioner's.
        caption_temperature: Training reads captions sampled at this temperature, for the images that the captioner
            was trained on. 0 gives them the searched captions that all other images get.
        loss_scale: Multiplies the loss, which is the mean over a question's answers. 10 gives the sum over ten.
    """

    task = "vqa"
    score_names = ("accuracy", "accuracy/yes/no", "accuracy/number", "accuracy/other")
    merit_name = "credit"
    network: NMN

    def __init__(
        self,
        network: NMNSettings = NMNSettings(),
        optimization: Optimization = Optimization(),
        captioner: str | None = None,
        captions: list[str] | str | None = None,
        caption_temperature: float = 0.8,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(network, optimization)
        require_positive("model", loss_scale=loss_scale)
        if captioner and captions:
            raise UserError("Captions come from one source. Set --model.captioner or --model.captions to null.")
        if captions and not network.use_caption:
            raise UserError("This model reads no captions. Add --model.network.use_caption=true, or drop the file.")
        if caption_temperature < 0:
            raise UserError(f"model.caption_temperature must be at least 0, but is {caption_temperature}.")
        self.caption_temperature, self.loss_scale = caption_temperature, loss_scale
        files = [captions] if isinstance(captions, str) else captions
        self.caption_files = CaptionFiles([Path(file).expanduser() for file in files]) if files else None
        self.accuracy, self.confidences = VQAAccuracy(), Confidences()
        self._text_read: dict[str, SplitText] = {}  # from `build_network`, for `to_dataset`
        self._choice_vectors: dict[str, Tensor] = {}  # the text tower's, of the choices that are no known answer
        self.captioner: FrozenCaptioner | None = None
        if captioner and network.use_caption:
            self.use_captioner(Checkpoint.read(captioner, "captioner"))

    @property
    def lacks_captions(self) -> bool:
        return self.settings.use_caption and not (self.captioner or self.caption_files)

    def use_captioner(self, checkpoint: Checkpoint) -> None:
        log.info("Captions come from %s, trained on %s", checkpoint.source, checkpoint.manifest.trained_on.description)
        self.captioner = FrozenCaptioner(checkpoint, self.device)

    def held_captioner(self) -> Checkpoint | None:
        return self.captioner.checkpoint if self.captioner else None

    def follow(self, other: Self, with_captions: bool) -> None:
        super().follow(other, with_captions)
        self.captioner, self.caption_files = other.captioner, other.caption_files

    def take_calibration(self, fold: Self) -> None:
        self.network.calibration.load_state_dict(fold.network.calibration.state_dict())

    def restore(self, checkpoint: Checkpoint) -> None:
        super().restore(checkpoint)
        if not self.settings.use_caption:
            self.captioner = None
        elif self.lacks_captions and (held := checkpoint.captioner()):
            self.use_captioner(held)

    def prepare_data(self) -> None:
        if self.lacks_captions:
            raise UserError("The model reads captions. Set --model.captioner, or --model.captions to a file of them.")
        if self.caption_files:
            for name in self.data.splits_for(self.data.stage):
                self.captions(self.data.split(name))  # refuses an image that has none
        super().prepare_data()

    def refuse_leaks(self, split: Split[Question]) -> None:
        super().refuse_leaks(split)
        if self.reads_captions and (held := self.held_captioner()):
            trained_on = held.manifest.trained_on
            if seen := describe_leak(split, trained_on):
                raise UserError(
                    f"The captioner was trained on {seen}, so its captions would give answers away. {held.source} had "
                    f"{trained_on.description}. Train one with the same HOLDOUT as this run (make train-captioner), "
                    "or name another CAPTIONER."
                )

    def encodings(self, split: Split[Question]) -> Iterator[Encoding]:
        if self.settings.use_features:
            yield Encoding(self.encoder, split.paths, split.digests)
        if self.captioner and self.reads_captions and not self.caption_files:
            self.captioner.to(self.trainer.strategy.root_device)
            yield from encodings_for_captions(self.captioner, split, self._caption_temperature(split))

    def read_text(self, split: Split[Question]) -> SplitText:
        questions = [question.text for question in split.items]
        parses = cached_parses(questions, self.tokenizer) if self.settings.use_parse else [UNPARSED] * len(questions)
        layouts = [make_layout(parse, self.settings.layout) for parse in parses]
        return SplitText(questions, parses, layouts, self.captions(split))

    def frozen_vectors(self, text: SplitText) -> FrozenVectors:
        settings, sentences = self.settings, None
        if settings.sentence.name:
            encoder = QuestionVectors(settings.sentence, self.trainer.strategy.root_device, self.tokenizer)
            sentences = cached_text_vectors(encoder, text.questions, "Encoding questions")
        return FrozenVectors(
            sentences,
            self.word_vectors(distinct_leaves(text.layouts)) if settings.use_open_modules else None,
            cached_knowledge(KnowledgeIndex(settings.knowledge), text.parses) if settings.use_knowledge else None,
        )

    def captions(self, split: Split[Question]) -> list[str]:
        if self.caption_files:
            return self.caption_files.of(split, self.data.photo_names(split.examples))
        if self.captioner is None or not self.reads_captions:
            return [""] * len(split.examples)
        self.captioner.to(self.trainer.strategy.root_device)
        return captions_of_split(self.captioner, split, self._caption_temperature(split))

    def _caption_temperature(self, split: Split[Question]) -> float:
        return self.caption_temperature if split.name == "train" and self.data.stage == "fit" else 0

    def build_network(self, train: Split[Question], start: NMN | None) -> NMN:
        settings, known = self.settings, start.answers if start else []
        text = self._text_read[train.name] = self.read_text(train)
        answers = commonest_answers(_all_answers(train), settings.max_answers, self.data.answers_as_typed, known)
        vocabularies = nmn_vocabularies(settings, text.questions, text.layouts, text.captions, answers)
        if start:
            network = NMN(settings, joined_vocabularies(start.vocabularies, vocabularies), start.channels)
            inherit_weights(network, start)
            network.calibration.is_fitted.fill_(False)  # its temperatures are those of other weights and data
            new = answers[len(known) :]
            if new and settings.use_text_space and (vectors := self.word_vectors(new)) is not None:
                network.text_space.add(vectors)
        elif settings.use_features:
            features = self.features(train)
            network = NMN(settings, vocabularies, features.channels)
            network.standardize.fit(features.sample())
            if settings.use_text_space and (vectors := self.word_vectors(answers)) is not None:
                network.text_space.fit(vectors, network.standardize, features.sample(256))
        else:
            network = NMN(settings, vocabularies, channels=0)

        new = network.leaves.words[len(start.leaves.words) if start else 0 :]
        if new and settings.use_open_modules and (vectors := self.word_vectors(new)) is not None:
            network.leaf_vectors[-len(new) :] = vectors
        return network

    def describe_taken(self, train: Split[Question]) -> str:
        place = partial(self.network.classes.place, as_typed=self.data.answers_as_typed)
        rare = {answer for answer in set(_all_answers(train)) if place(answer) is None}
        lost = sum(rare.issuperset(question.answers) for question in train.items)
        taken = f"{len(train.items):,} questions about {len(train.examples):,} photos"
        taken += f", with {len(self.network.answers):,} answers"
        if not rare:
            return f"{taken}. No answer is left out"
        return (
            f"{taken}. Left out: {len(rare):,} rarer answers past network.max_answers={self.settings.max_answers}, "
            f"and so {lost:,} questions that have no other"
        )

    def unknown_outputs(self, train: Split[Question]) -> list[str]:
        as_typed = self.data.answers_as_typed
        answers = commonest_answers(_all_answers(train), self.settings.max_answers, as_typed)
        return [answer for answer in answers if self.network.classes.place(answer, as_typed) is None]

    def parts_that_need_a_text_tower(self) -> list[str]:
        parts = {
            "modules.open_vocabulary": self.settings.use_open_modules,
            "match_answers": self.settings.match_answers,
        }
        return [name for name, is_on in parts.items() if is_on]

    def to_dataset(self, split: Split[Question]) -> QuestionDataset:
        choices = {choice for question in split.items for choice in question.choices}
        new = sorted(choice for choice in choices if self.network.classes.place(choice, False) is None)
        if new and scores_new_answers(self.network) and (vectors := self.word_vectors(new)) is not None:
            self._choice_vectors.update(zip(new, vectors, strict=True))
        text = self._text_read.pop(split.name, None) or self.read_text(split)
        return QuestionDataset(
            self.features(split) if self.settings.use_features else NoFeatures(),
            split.counts,
            EncodedQuestions(self.network, text.questions, text.layouts, text.captions, self.frozen_vectors(text)),
            SoftTargets(self.network, [question.answers for question in split.items], self.data.answers_as_typed),
        )

    def loss(self, batch: QuestionBatch) -> Tensor:
        loss = self.loss_scale * cross_entropy(self.network(batch.inputs), batch.targets)
        self.log("train/loss", loss)
        return loss

    def update_scores(self, batch: QuestionBatch, split: Split[Question]) -> None:
        positions, ranking, graded = batch.questions.tolist(), self._ranking(batch, split), []
        questions = [split.items[position] for position in positions]
        for question, image, (best,) in zip(questions, split.images_of(positions), ranking.best(1), strict=True):
            earned = credit(best.answer, question.answers, self.data.answers_as_typed)
            types = question.answer_type, question.question_type
            graded.append(Graded(earned, len(question.answers), *types, split.groups[image]))
        self.accuracy.update([question.id for question in questions], graded)
        self.confidences.update(split, positions, ranking, [grades.credit for grades in graded])

    def collect_scores(self, of_folds: bool) -> Mapping[str, Tensor | float]:
        if of_folds:
            error = self.confidences.of_both_halves(self.network.calibration)
        else:
            error = self.confidences.of_one_half(self.network.calibration, refit=self.data.stage == "fit")
        scores = self.accuracy.compute() | error
        self.accuracy.reset()
        self.confidences.reset()
        return scores

    def results(self, batch: QuestionBatch, split: Split[Question]) -> list[dict[str, Any]]:
        answers = zip(batch.questions.tolist(), self._ranking(batch, split).best(1), strict=True)
        return [{"question_id": split.items[question].id, "answer": best.answer} for question, (best,) in answers]

    def samples(self, batch: QuestionBatch, split: Split[Question]) -> list[Sample]:
        positions, samples = batch.questions.tolist(), []
        images = split.images_of(positions)
        for position, image, (best,) in zip(positions, images, self._ranking(batch, split).best(1), strict=True):
            question = split.items[position]
            columns = {"question": question.text, **best._asdict(), "references": ", ".join(question.answers)}
            earned = credit(best.answer, question.answers, self.data.answers_as_typed)
            samples.append(Sample(split.paths[image], columns, earned))
        return samples

    def _ranking(self, batch: QuestionBatch, split: Split[Question]) -> Ranking:
        offers = [offer_of(self.network, split.items[i].choices, as_typed=False) for i in batch.questions.tolist()]
        return Ranking(self.network, self.network.trace(batch.inputs), offers, self._choice_vectors)


def _all_answers(split: Split[Question]) -> Iterator[str]:
    return (answer for question in split.items for answer in question.answers)
