"""Find, And, Describe and Measure, and their assembly for a batch of different layouts.

Attention maps are logarithms here. `And`, a product of maps, is then a sum that can't underflow, and an absent
leaf is a zero in that sum. Both roots run on every question and a mask picks one, so every batch is the same
graph and every parameter gets a gradient.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, relu

from vqa_enrich.errors import require_positive
from vqa_enrich.nmn.text import word_vectors
from vqa_enrich.vocabulary import PAD


@dataclass(frozen=True)
class ModuleSettings:
    """The modules that layouts are made of.

    Args:
        open_vocabulary: Whether leaves are the text tower's vectors, so that any word can be found. If not, the
            modules are the paper's.
        find_width: The size of the space in which `find` compares a word with a cell.
        min_leaf_count: Leaves that occur less often in training share one learnt vector.
    """

    open_vocabulary: bool = True
    find_width: int = 128
    min_leaf_count: int = 2

    def __post_init__(self) -> None:
        require_positive("modules", find_width=self.find_width, min_leaf_count=self.min_leaf_count)


class Maps(NamedTuple):
    """Where the modules looked, as logarithms."""

    finds: Tensor  # [questions, leaves, cells]
    joint: Tensor  # [questions, cells]: their `and`, which the root reads


class Find(nn.Module):
    """Where is this word? sigmoid(v . relu(W cell + E[word])) at each cell."""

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


def intersect(maps: Tensor, present: Tensor) -> Tensor:
    """And: [questions, leaves, cells] and bool [questions, leaves] -> [questions, cells]."""
    return maps.where(present.unsqueeze(2), 0).sum(1)


class Describe(nn.Module):
    """What is there? The attention-weighted average of the cells, through a linear layer."""

    def __init__(self, channels: int, width: int, dropout: float) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Dropout(dropout), nn.Linear(channels, width))

    def forward(self, attention: Tensor, cells: Tensor, image: Tensor) -> Tensor:
        """[questions, cells], [images, cells, channels], [questions] -> [questions, width]."""
        return self.project(times_own_image(attention.softmax(1), cells, image))


def times_own_image(rows: Tensor, matrices: Tensor, image: Tensor) -> Tensor:
    """[questions, ..., m] times the [images, m, n] of each question's image, sorted [questions] -> [questions, ..., n].

    On a CPU the rows are gathered by image, since a copy of the cells for each question would be far larger. A GPU
    copies sooner than it could tell the host how many questions an image has.
    """
    if not rows.is_cpu:
        return torch.einsum("q...m,qmn->q...n", rows, matrices[image]).float()
    turn = torch.arange(len(image), device=image.device) - torch.searchsorted(image, image)
    by_image = rows.new_zeros(len(matrices), int(turn.max()) + 1, *rows.shape[1:]).index_put((image, turn), rows)
    with torch.autocast("cpu", enabled=False):  # a CPU would compile a bfloat16 kernel for each shape
        products = by_image.flatten(1, -2).float() @ matrices.float()
    return products.unflatten(1, by_image.shape[1:-1])[image, turn].float()


class Measure(nn.Module):
    """Is it there, and how much of it? Reads the map alone."""

    def __init__(self, cells: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(cells, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, attention: Tensor) -> Tensor:
        """[questions, cells] -> [questions, width]."""
        return self.layers(attention.exp())


class ModuleNetwork(nn.Module):
    def __init__(
        self, settings: ModuleSettings, leaves: int, cells: int, channels: int, width: int, dropout: float
    ) -> None:
        super().__init__()
        self.find = Find(leaves, channels, settings.find_width)
        self.describe = Describe(channels, width, dropout)
        self.measure = Measure(cells, width)

    def forward(self, cells: Tensor, image: Tensor, leaves: Tensor, measured: Tensor) -> tuple[Tensor, Maps]:
        """Each question's root output, [questions, width]. `measured` is bool [questions]."""
        finds = self.find(cells, image, leaves)
        attention = intersect(finds, leaves != PAD)
        described = self.describe(attention, cells, image)
        return torch.where(measured.unsqueeze(1), self.measure(attention), described), Maps(finds, attention)
