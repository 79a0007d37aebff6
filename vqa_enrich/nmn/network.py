"""The Neural Module Network: the modules' output, the question and any other text, fused into an answer.

The baselines are the same network with other parts in the modules' place, or none.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vqa_enrich.metrics.answers import normalize_answer
from vqa_enrich.nmn.answer_classes import AnswerClasses
from vqa_enrich.nmn.calibration import Calibration
from vqa_enrich.nmn.caption_readers import AttendedCaption, WholeCaption
from vqa_enrich.nmn.coattention import CoAttention
from vqa_enrich.nmn.copying import CaptionCopy
from vqa_enrich.nmn.fusion import FUSIONS
from vqa_enrich.nmn.matching import AnswerMatch
from vqa_enrich.nmn.modules import Maps, ModuleNetwork
from vqa_enrich.nmn.open_modules import Leaves, OpenModuleNetwork
from vqa_enrich.nmn.settings import NMNSettings
from vqa_enrich.nmn.text import TextEncoder
from vqa_enrich.tokens import Tokenizer
from vqa_enrich.vision.standardize import Standardize
from vqa_enrich.vision.text_space import TextSpace
from vqa_enrich.vocabulary import Vocabulary


class NMNInput(NamedTuple):
    features: Tensor  # [images, 1 + cells, channels], with no channels if the network uses none
    captions: Tensor  # [images, length]
    image: Tensor  # [questions]: each question's row in the two above, in rising order
    words: Tensor  # [questions, length]
    sentence: Tensor  # [questions, sentence width]: the pretrained encoder's vector
    leaves: Tensor  # [questions, leaves]
    leaf_vectors: Tensor  # [questions, leaves, channels]: the text tower's, or zeros
    measured: Tensor  # bool [questions]: whether the root is `measure`
    knowledge: Tensor  # [questions, article width]: the mean of the articles' vectors, or zeros


class Trace(NamedTuple):
    logits: Tensor  # [questions, answers]
    maps: Maps | None
    caption_weights: Tensor | None  # [questions, length]
    views: list[Tensor]  # [questions, channels] each, in the text tower's space: the photo, and any attended cells
    expected: Tensor | None  # [questions, channels]: its product with an answer's text vector is in that one's logit


class NMN(nn.Module):
    tokenizer: Tokenizer = "unicode"  # a checkpoint may name another
    is_yes: Tensor
    leaf_vectors: Tensor  # the text tower's, of `leaves`. `ask` then loads the tower for new words only.

    def __init__(self, settings: NMNSettings, vocabularies: Mapping[str, Sequence[str]], channels: int) -> None:
        super().__init__()
        self.settings, self.vocabularies, self.channels = settings, vocabularies, channels
        self.answers = list(vocabularies["answers"])
        self.classes = AnswerClasses(self.answers)
        self.question_words = Vocabulary(vocabularies["question_words"])
        self.caption_words = Vocabulary(vocabularies["caption_words"])
        self.leaves = Vocabulary(vocabularies["leaves"])

        width, dropout, cells = settings.width, settings.dropout, settings.encoder.grid**2
        self.standardize = Standardize(channels)
        if settings.use_text_space:
            self.text_space = TextSpace(len(self.answers), channels)
        if settings.read_cells == "modules" and not settings.use_open_modules:
            self.module_network = ModuleNetwork(settings.modules, len(self.leaves), cells, channels, width, dropout)
        self.read_question: CoAttention | TextEncoder
        if settings.read_cells == "coattention":
            self.read_question = CoAttention(settings.question, len(self.question_words), channels, dropout)
        else:
            self.read_question = TextEncoder(settings.question, len(self.question_words))
        question_width = self.read_question.width
        if settings.sentence.name:
            assert settings.sentence.width, "the settings are not pinned"
            self.read_sentence = nn.Sequential(
                nn.Dropout(settings.question.dropout), nn.Linear(settings.sentence.width, question_width)
            )
        if settings.use_open_modules:
            self.open_modules = OpenModuleNetwork(settings, len(self.leaves), channels, question_width)
            self.register_buffer("leaf_vectors", torch.zeros(len(self.leaves), channels, dtype=torch.float16))
        if settings.use_knowledge:
            # No bias, so that a question with no article starts from zeros.
            self.read_knowledge = nn.Linear(settings.knowledge.width, settings.question.width, bias=False)
        if settings.use_caption:
            words, attention = len(self.caption_words), settings.caption_attention
            self.read_caption = (
                AttendedCaption(settings.caption, words, question_width, attention, width)
                if attention
                else WholeCaption(settings.caption, words, width, settings.text_dropout)
            )
        if settings.use_caption and settings.copy_caption:
            self.copy = CaptionCopy(self.caption_words, self.answers, width)
        if settings.use_whole_image:
            self.read_whole_image = nn.Sequential(nn.Dropout(dropout), nn.Linear(channels, width))
        self.fuse = FUSIONS[settings.fusion](question_width, width)
        self.text_dropout, self.hidden_dropout = nn.Dropout(settings.text_dropout), nn.Dropout(settings.hidden_dropout)
        self.classify = nn.Linear(width, len(self.answers))
        is_yes = torch.tensor([normalize_answer(answer) == "yes" for answer in self.answers])
        self.register_buffer("is_yes", is_yes, persistent=False)
        self.calibration = Calibration(self.answers)
        if settings.match_answers:
            self.match = AnswerMatch(1 + settings.use_open_modules, channels, width)

    def forward(self, batch: NMNInput) -> Tensor:
        """Logits [questions, answers]."""
        return self.trace(batch).logits

    def trace(self, batch: NMNInput) -> Trace:
        settings, features = self.settings, self.standardize(batch.features)
        pooled, cells = features[:, 0], features[:, 1:]

        seed = self.read_knowledge(batch.knowledge) if settings.use_knowledge else None
        if settings.read_cells == "coattention":
            question = self.read_question(batch.words, seed, cells, batch.image)
        else:
            question = self.read_question(batch.words, seed)
        if settings.sentence.name:
            question = question + self.read_sentence(batch.sentence)

        evidence, found, maps, caption_weights = question.new_zeros(len(question), settings.width), None, None, None
        if settings.use_open_modules:
            leaves = Leaves.matched(batch.leaves, batch.leaf_vectors, self.text_space, features, batch.image)
            found = self.open_modules(cells, batch.image, leaves, batch.measured, question)
            evidence, maps = found.evidence, found.maps
        elif settings.read_cells == "modules":
            evidence, maps = self.module_network(cells, batch.image, batch.leaves, batch.measured)
        if settings.use_whole_image:
            evidence = evidence + self.read_whole_image(pooled[batch.image])
        if settings.use_caption:
            read, caption_weights = self.read_caption(batch.captions, batch.image, question)
            evidence = evidence + read

        hidden = self.hidden_dropout(self.fuse(self.text_dropout(question), evidence))
        logits = self.classify(hidden).float()
        if found:
            logits = logits + found.yes * self.is_yes
        views, expected = [], None
        if settings.match_answers:
            views = [self.text_space.from_pooled(pooled[batch.image])]
            views += [self.text_space.from_cells(found.attended)] if found else []
            expected = self.match(views, hidden)
            logits = logits + expected @ self.text_space.vectors.T
        if settings.use_caption and settings.copy_caption:
            logits = logits + self.copy(batch.captions, batch.image, hidden)
        return Trace(logits, maps, caption_weights, views, expected)
