"""Hierarchical question-image co-attention (Lu et al., 2016), in its alternating form. It uses no layout.

The question is read as words, as phrases of up to three words, and as a sentence. At each level a summary of the
question picks cells, and those cells pick words in turn.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from vqa_enrich.nmn.batch import times_own_image
from vqa_enrich.nmn.recurrent import Recurrent, TextSettings, word_vectors
from vqa_enrich.text.vocabulary import PAD


class Attention(nn.Module):
    """softmax(w . tanh(X item + G guide)) over the items."""

    def __init__(self, width: int, guided: bool = True) -> None:
        super().__init__()
        self.from_item, self.score = nn.Linear(width, width), nn.Linear(width, 1, bias=False)
        if guided:
            self.from_guide = nn.Linear(width, width, bias=False)

    def of_words(self, words: Tensor, real: Tensor, guide: Tensor | None = None) -> Tensor:
        """[questions, length, width], bool [questions, length], [questions, width] -> [questions, width]."""
        scores = self._scores(self.from_item(words), guide).masked_fill(~real, -torch.inf)
        return (scores.softmax(1).unsqueeze(2) * words).sum(1)

    def of_cells(self, cells: Tensor, image: Tensor, guide: Tensor) -> Tensor:
        """[images, cells, width], [questions], [questions, width] -> [questions, width]."""
        scores = self._scores(self.from_item(cells).index_select(0, image), guide)
        return times_own_image(scores.softmax(1), cells, image)

    def _scores(self, items: Tensor, guide: Tensor | None) -> Tensor:
        if guide is not None:
            items = items + self.from_guide(guide).unsqueeze(1)
        return self.score(items.tanh()).squeeze(2).float()


class Level(nn.Module):
    """One round: the words' summary picks cells, and those cells pick words."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.summary, self.look, self.reread = Attention(width, guided=False), Attention(width), Attention(width)

    def forward(self, words: Tensor, real: Tensor, cells: Tensor, image: Tensor) -> Tensor:
        """The attended cells plus the attended words, [questions, width]."""
        seen = self.look.of_cells(cells, image, self.summary.of_words(words, real))
        return seen + self.reread.of_words(words, real, seen)


class CoAttention(nn.Module):
    """Reads the question and the cells together, at three levels, into one vector."""

    def __init__(self, settings: TextSettings, words: int, channels: int, dropout: float) -> None:
        super().__init__()
        width = settings.width  # words and cells are added, so they share it
        self.width = 2 * width
        table = word_vectors(words, width, settings.word_scale)
        self.word_vectors = nn.Sequential(table, nn.Tanh(), nn.Dropout(settings.dropout))
        self.phrases = nn.ModuleList(nn.Linear(size * width, width) for size in (1, 2, 3))
        self.sentence = Recurrent(settings, width)
        self.project_cells = nn.Sequential(nn.Linear(channels, width), nn.Tanh())
        self.levels = nn.ModuleList(Level(width) for _ in range(3))
        self.dropout = nn.Dropout(dropout)
        self.from_words, self.from_phrases = nn.Linear(width, width), nn.Linear(2 * width, width)

    def forward(self, tokens: Tensor, seed: Tensor | None, cells: Tensor, image: Tensor) -> Tensor:
        """[questions, length], [questions, width], [images, cells, channels], [questions] -> [questions, 2 * width]."""
        real = tokens != PAD
        words = self.word_vectors(tokens) * real.unsqueeze(2)
        phrases = self._phrases(words)
        cells = self.project_cells(cells)
        by_word, by_phrase, by_sentence = (
            level(text, real, cells, image)
            for level, text in zip(self.levels, (words, phrases, self.sentence(phrases, real, seed)), strict=True)
        )
        hidden = self.from_words(self.dropout(by_word)).tanh()
        hidden = self.from_phrases(self.dropout(torch.cat([by_phrase, hidden], 1))).tanh()
        return torch.cat([by_sentence, hidden], 1)  # the fusion is the paper's last such layer

    def _phrases(self, words: Tensor) -> Tensor:
        """At each word, the strongest response to the one, two or three words that start there."""
        trigrams = pad(words, (0, 0, 0, 2)).unfold(1, 3, 1).transpose(2, 3)  # [questions, length, 3, width]
        responses = [layer(trigrams[:, :, :size].flatten(2)) for size, layer in enumerate(self.phrases, 1)]
        return torch.stack(responses).amax(0).tanh()
