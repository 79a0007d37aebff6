"""find[word]: a map of where the word is."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, relu

from vqa_enrich.nmn.batch import times_own_image
from vqa_enrich.nmn.recurrent import word_vectors
from vqa_enrich.text.vocabulary import PAD
from vqa_enrich.vision.text_space import TextSpace

_FIRST_SHARPNESS = 1.5  # logits for each standard deviation by which a cell matches better than the others
_PRIOR_LOGIT = -2  # most cells hold something else


class Find(nn.Module):
    """sigmoid(v . relu(W cell + E[word])) at each cell."""

    def __init__(self, leaves: int, channels: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(channels, width)
        self.word_vectors = word_vectors(leaves, width, scale=0.1)
        self.score = nn.Linear(width, 1)

    def forward(self, cells: Tensor, image: Tensor, leaves: Tensor) -> Tensor:
        """[images, cells, channels], [questions], [questions, leaves] -> [questions, leaves, cells]."""
        projected = self.project(cells).index_select(0, image)
        words = self.word_vectors(leaves).to(projected.dtype)
        return logsigmoid(self.score(relu(projected.unsqueeze(1) + words.unsqueeze(2))).squeeze(3).float())


class Leaves(NamedTuple):
    """The words to find, and how well each fits the photo by the pretrained encoder's own measure."""

    ids: Tensor  # [questions, leaves]: in the training vocabulary, if they are there
    cell_matches: Tensor  # [questions, leaves, cells]
    photo_matches: Tensor  # [questions, leaves]
    vectors: Tensor  # [questions, leaves, channels]

    @classmethod
    def matched(cls, ids: Tensor, vectors: Tensor, space: TextSpace, features: Tensor, image: Tensor) -> "Leaves":
        """From the text tower's vectors, and standardised features [images, 1 + cells, channels]."""
        vectors = space.from_text(vectors)
        photo_matches = (vectors * space.from_pooled(features[image, :1])).sum(2)
        # The same as scaling the cells, which are many more.
        cell_matches = times_own_image(space.from_cells(vectors), features[:, 1:].mT, image)
        return cls(ids, cell_matches, photo_matches, vectors)


class OpenFind(nn.Module):
    """The encoder's own map of the word, plus a learnt correction. So `find[zebra]` needs no zebra in training."""

    def __init__(self, cells: int, channels: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(channels, width)
        self.positions = nn.Parameter(0.02 * torch.randn(cells, width))
        self.correct = nn.Linear(width, 1)
        self.sharpness = nn.Linear(width, 1)

    def forward(self, cells: Tensor, image: Tensor, queries: Tensor, leaves: Leaves) -> Tensor:
        """Takes the leaves' `queries` [questions, leaves, width], and gives logits [questions, leaves, cells]."""
        matches = leaves.cell_matches
        contrast = (matches - matches.mean(2, keepdim=True)) / (matches.std(2, correction=0, keepdim=True) + 1e-3)
        projected = self.project(cells)
        projected, words = projected + self.positions.to(projected.dtype), queries.to(projected.dtype)
        if cells.is_cpu:  # most leaves are padding, but a GPU would have to tell the host which
            real = (leaves.ids != PAD).nonzero(as_tuple=True)
            hidden = relu(projected.index_select(0, image[real[0]]) + words[real].unsqueeze(1))
            correction = torch.zeros_like(matches).index_put(real, self.correct(hidden).squeeze(2).float())
        else:
            correction = self.correct(relu(projected[image].unsqueeze(1) + words.unsqueeze(2))).squeeze(3)
        return (_FIRST_SHARPNESS + self.sharpness(relu(queries))) * contrast + correction + _PRIOR_LOGIT
