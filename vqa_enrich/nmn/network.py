"""The Neural Module Network: the evidence of its parts, fused with the question into an answer.

The baselines are the same network with fewer parts.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from vqa_enrich.nmn.answer_classes import AnswerClasses
from vqa_enrich.nmn.batch import NMNInput
from vqa_enrich.nmn.blend import Blend
from vqa_enrich.nmn.calibration import Calibration
from vqa_enrich.nmn.doubts import Familiarity
from vqa_enrich.nmn.fusion import FUSIONS
from vqa_enrich.nmn.interpreter import Interpreter
from vqa_enrich.nmn.parts.answer_match import AnswerMatch
from vqa_enrich.nmn.parts.base import Blueprint, Part, Trace
from vqa_enrich.nmn.parts.caption import AttendedCaption, WholeCaption
from vqa_enrich.nmn.parts.copying import CaptionCopy
from vqa_enrich.nmn.parts.executor import Executor, OpenExecutor
from vqa_enrich.nmn.parts.program_executor import ProgramExecutor
from vqa_enrich.nmn.parts.whole_image import WholeImage
from vqa_enrich.nmn.question import QuestionEncoder
from vqa_enrich.nmn.readout import Readout
from vqa_enrich.nmn.settings import NMNSettings
from vqa_enrich.text.vocabulary import Vocabulary
from vqa_enrich.vision.encoder import TopLayers
from vqa_enrich.vision.standardize import Standardize
from vqa_enrich.vision.text_space import TextSpace


class NMN(nn.Module):
    """Answers by classifying: question and evidence -> fusion -> a logit for each known answer."""

    def __init__(self, settings: NMNSettings, vocabularies: Mapping[str, Sequence[str]], channels: int) -> None:
        super().__init__()
        self.settings, self.vocabularies, self.channels = settings, vocabularies, channels
        self.answers = list(vocabularies["answers"])
        self.classes = AnswerClasses(self.answers)

        self.encoder = TopLayers(settings.encoder, settings.tuned_layers) if settings.tuned_layers else None
        self.standardize = Standardize(channels)
        self.text_space = TextSpace(len(self.answers), channels) if settings.use_text_space else None
        self.question = QuestionEncoder(settings, len(Vocabulary(vocabularies["question_words"])), channels)
        sizes = settings.encoder.grid**2, channels, self.question.width, settings.width
        words = Vocabulary(vocabularies["leaves"]), Vocabulary(vocabularies["caption_words"]), self.answers
        self.parts: Any = nn.ModuleDict(_parts_of(Blueprint(settings, *sizes, *words)))
        self.fuse = FUSIONS[settings.fusion](self.question.width, settings.width)
        self.text_dropout, self.hidden_dropout = nn.Dropout(settings.text_dropout), nn.Dropout(settings.hidden_dropout)
        self.classify = nn.Linear(settings.width, len(self.answers))
        self.calibration = Calibration(self.answers)
        self.blend = Blend() if settings.replier.name else None
        self.readout = Readout(settings.width) if settings.use_programs else None
        self.familiarity = Familiarity(channels) if settings.use_programs else None

    @property
    def interpreter(self) -> Interpreter:
        """Of a network that has programs."""
        return self.parts["executor"].interpreter

    def forward(self, batch: NMNInput) -> Tensor:
        """Logits [questions, answers]."""
        return self.trace(batch).logits

    def trace(self, batch: NMNInput) -> Trace:
        """The logits, with all that led to them."""
        features = self.standardize(self.encoder(batch.features) if self.encoder else batch.features)
        question = self.question(batch, features[:, 1:])
        trace = Trace(batch, features, question, self.text_space)

        evidence = question.new_zeros(len(question), self.settings.width)
        for part in self.parts.values():
            if (more := part.evidence(trace)) is not None:
                evidence = evidence + more

        hidden = self.hidden_dropout(self.fuse(self.text_dropout(question), evidence))
        trace.logits = self.classify(hidden).float()
        for part in self.parts.values():
            if (more := part.logits(trace, hidden)) is not None:
                trace.logits = trace.logits + more
        if self.readout:
            assert batch.programs and trace.results
            with trace.full_precision():
                trace.reading = self.readout(batch.programs, trace.results, trace.logits, hidden.float())
            trace.logits = trace.reading.logits
        return trace


def _parts_of(blueprint: Blueprint) -> dict[str, Part]:
    """Those that the settings switch on, in the order in which they run."""
    settings = blueprint.settings
    executor = ProgramExecutor if settings.use_programs else OpenExecutor if settings.use_open_modules else Executor
    ours: list[tuple[str, type[Part], bool]] = [
        ("executor", executor, settings.read_cells == "modules"),
        ("whole_image", WholeImage, settings.use_whole_image),
        ("caption", AttendedCaption if settings.caption_attention else WholeCaption, settings.use_text),
        ("match", AnswerMatch, settings.match_answers),
        ("copy", CaptionCopy, settings.use_text and settings.copy_caption),
    ]
    parts = {name: part(blueprint) for name, part, is_on in ours if is_on}
    return parts | {f"{plugin.name}_{n}": plugin.build(Part, blueprint) for n, plugin in enumerate(settings.parts)}
