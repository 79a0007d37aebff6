"""The paper's two ways to read a caption."""

import torch
from torch import Tensor, nn

from vqa_enrich.nmn.parts.base import Blueprint, Part, Trace
from vqa_enrich.nmn.recurrent import TextEncoder, word_vectors
from vqa_enrich.text.vocabulary import PAD


class WholeCaption(Part):
    """One vector for the caption, whatever the question."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        settings = blueprint.settings
        self.encode = TextEncoder(settings.caption, len(blueprint.caption_words))
        self.project = nn.Sequential(nn.Dropout(settings.text_dropout), nn.Linear(self.encode.width, blueprint.width))

    def evidence(self, trace: Trace) -> Tensor:
        return self.project(self.encode(trace.batch.captions))[trace.batch.caption]


class AttendedCaption(Part):
    """The average of the caption's word vectors c, weighted by softmax(w . (sigmoid(Q question) * sigmoid(C c)))."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        text, hidden = blueprint.settings.caption, blueprint.settings.caption_attention
        assert hidden
        table = word_vectors(len(blueprint.caption_words), text.word_width, text.word_scale)
        self.word_vectors = nn.Sequential(table, nn.Dropout(text.dropout))
        self.from_question = nn.Linear(blueprint.question_width, hidden)
        self.from_word = nn.Linear(text.word_width, hidden)
        self.score = nn.Linear(hidden, 1, bias=False)
        self.project = nn.Linear(text.word_width, blueprint.width)

    def evidence(self, trace: Trace) -> Tensor:
        captions, own = trace.batch.captions, trace.batch.caption
        words = self.word_vectors(captions)
        hidden = self.from_question(trace.question).sigmoid().unsqueeze(1) * self.from_word(words).sigmoid()[own]
        weights = self.score(hidden).float().masked_fill((captions == PAD)[own].unsqueeze(2), -torch.inf).softmax(1)
        trace.caption_weights = weights.squeeze(2)
        return self.project((weights * words[own]).sum(1))
