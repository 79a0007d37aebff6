"""The paper's two ways to read a caption.

Both take captions [images, length], each question's image [questions] and the questions' vectors
[questions, question width], and give [questions, width] with the words' weights [questions, length], if they have any.
"""

import torch
from torch import Tensor, nn

from vqa_enrich.nmn.text import TextEncoder, TextSettings, word_vectors
from vqa_enrich.vocabulary import PAD


class WholeCaption(nn.Module):
    """One vector for the caption, whatever the question."""

    def __init__(self, settings: TextSettings, words: int, width: int, dropout: float) -> None:
        super().__init__()
        self.encode = TextEncoder(settings, words)
        self.project = nn.Sequential(nn.Dropout(dropout), nn.Linear(settings.width, width))

    def forward(self, captions: Tensor, image: Tensor, question: Tensor) -> tuple[Tensor, None]:
        return self.project(self.encode(captions))[image], None


class AttendedCaption(nn.Module):
    """The average of the caption's word vectors c, weighted by softmax(w . (sigmoid(Q question) * sigmoid(C c)))."""

    def __init__(self, settings: TextSettings, words: int, question_width: int, hidden: int, width: int) -> None:
        super().__init__()
        table = word_vectors(words, settings.word_width, settings.word_scale)
        self.word_vectors = nn.Sequential(table, nn.Dropout(settings.dropout))
        self.from_question, self.from_word = nn.Linear(question_width, hidden), nn.Linear(settings.word_width, hidden)
        self.score = nn.Linear(hidden, 1, bias=False)
        self.project = nn.Linear(settings.word_width, width)

    def forward(self, captions: Tensor, image: Tensor, question: Tensor) -> tuple[Tensor, Tensor]:
        words = self.word_vectors(captions)
        hidden = self.from_question(question).sigmoid().unsqueeze(1) * self.from_word(words).sigmoid()[image]
        scores = self.score(hidden).float().masked_fill((captions == PAD)[image].unsqueeze(2), -torch.inf)
        weights = scores.softmax(1)
        return self.project((weights * words[image]).sum(1)), weights.squeeze(2)
