"""The modules for any word: a leaf is the text tower's vector, and the cells lie in the same space.

`find[zebra]` then starts from the encoder's own idea of a zebra, whether or not training met one. As in
`modules.py`, maps are logarithms, and every batch is the same graph.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, logsigmoid, relu

from vqa_enrich.nmn.modules import Maps, times_own_image
from vqa_enrich.nmn.settings import NMNSettings
from vqa_enrich.nmn.text import word_vectors
from vqa_enrich.vision.text_space import TextSpace
from vqa_enrich.vocabulary import PAD

_STRONG_MATCH = 3  # in spreads


class Leaves(NamedTuple):
    ids: Tensor  # [questions, leaves]: in the training vocabulary, if they are there
    cell_matches: Tensor  # [questions, leaves, cells]: by the encoder's own measure
    photo_matches: Tensor  # [questions, leaves]
    vectors: Tensor  # [questions, leaves, channels]

    @classmethod
    def matched(cls, ids: Tensor, vectors: Tensor, space: TextSpace, features: Tensor, image: Tensor) -> "Leaves":
        """Takes the text tower's vectors, and standardised features [images, 1 + cells, channels]."""
        vectors = space.from_text(vectors)
        photo_matches = (vectors * space.from_pooled(features[image, :1])).sum(2)
        # The same as scaling the cells, which are many more.
        cell_matches = times_own_image(space.from_cells(vectors), features[:, 1:].mT, image)
        return cls(ids, cell_matches, photo_matches, vectors)


class Found(NamedTuple):
    maps: Maps
    evidence: Tensor  # [questions, width]
    attended: Tensor  # [questions, channels]: the cells' average under the maps' `and`
    yes: Tensor  # [questions, 1]: how far all leaves were found, and in one place


class OpenFind(nn.Module):
    """Where is this word? The encoder's own map, and a learnt correction to it."""

    def __init__(self, cells: int, channels: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(channels, width)
        self.positions = nn.Parameter(0.02 * torch.randn(cells, width))
        self.correct = nn.Linear(width, 1)
        self.sharpness = nn.Linear(width, 1)

    def forward(self, cells: Tensor, image: Tensor, queries: Tensor, matches: Tensor) -> Tensor:
        """Takes the leaves' `queries` [questions, leaves, width], and gives logits [questions, leaves, cells]."""
        contrast = (matches - matches.mean(2, keepdim=True)) / (matches.std(2, correction=0, keepdim=True) + 1e-3)
        projected = self.project(cells)
        projected = (projected + self.positions.to(projected.dtype)).index_select(0, image)
        correction = self.correct(relu(projected.unsqueeze(1) + queries.to(projected.dtype).unsqueeze(2))).squeeze(3)
        return (1.5 + self.sharpness(relu(queries))) * contrast + correction - 2  # most cells hold something else


class SoftAnd(nn.Module):
    """The product of the maps, each to a learnt power: in "the man's shirt", the shirt counts most.

    It also reports how well each leaf was found, which is what most yes/no questions ask.
    """

    def __init__(self, find_width: int, width: int) -> None:
        super().__init__()
        self.power = nn.Linear(find_width, 1)
        self.read_matches, self.judge = nn.Linear(7, find_width), nn.Linear(find_width, find_width)
        self.report, self.yes = nn.Linear(2 * find_width, width), nn.Linear(2 * find_width, 1)

    def forward(self, logits: Tensor, queries: Tensor, leaves: Leaves) -> tuple[Tensor, Tensor, Tensor]:
        """The map [questions, cells], the report [questions, width] and its lean to yes [questions, 1]."""
        present, matches = (leaves.ids != PAD).unsqueeze(2), leaves.cell_matches
        maps = logsigmoid(logits) * 2 * self.power(relu(queries)).float().sigmoid() * present
        joint = maps.sum(1, keepdim=True)
        where_all_are = (joint.softmax(2) * matches).sum(2)
        where_the_others_are = ((joint - maps).softmax(2) * matches).sum(2)
        anywhere = (leaves.photo_matches, matches.amax(2), matches.mean(2), matches.std(2, correction=0))
        area = logits.sigmoid().mean(2)
        signs = torch.stack([*anywhere, where_all_are, where_the_others_are, area], 2)
        verdicts = self.judge(gelu(self.read_matches(signs) + 0.5 * queries))
        mean, highest = (verdicts * present).sum(1) / present.sum(1), verdicts.masked_fill(~present, -torch.inf).amax(1)
        summary = torch.cat([mean, highest], 1)
        return joint.squeeze(1), self.report(summary), self.yes(summary)


class OpenModuleNetwork(nn.Module):
    def __init__(self, settings: NMNSettings, leaves: int, channels: int, question_width: int) -> None:
        super().__init__()
        find_width, width, cells = settings.modules.find_width, settings.width, settings.encoder.grid**2
        self.own_vectors = word_vectors(leaves, find_width, scale=0.1)  # all that an encoder with no text tower has
        self.ranks = nn.Parameter(0.1 * torch.randn(settings.layout.max_leaves, find_width))
        self.from_text = nn.Linear(channels, find_width)
        self.from_question = nn.Linear(question_width, find_width)
        self.find = OpenFind(cells, channels, find_width)
        self.intersect = SoftAnd(find_width, width)
        self.describe = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(channels, width))
        self.measure = nn.Sequential(nn.Linear(2 * cells, find_width), nn.ReLU(), nn.Linear(find_width, width))

    def forward(self, cells: Tensor, image: Tensor, leaves: Leaves, measured: Tensor, question: Tensor) -> Found:
        """`cells` is [images, cells, channels], and `measured` is bool [questions]."""
        queries = self.own_vectors(leaves.ids) + 0.5 * self.from_text(leaves.vectors)
        queries = queries + self.ranks[: queries.shape[1]] + self.from_question(question).unsqueeze(1)
        logits = self.find(cells, image, queries, leaves.cell_matches)
        attention, report, yes = self.intersect(logits, queries, leaves)

        attended = times_own_image(attention.softmax(1), cells, image)
        # A count reads the map's shape and the first leaf's matches in order of strength, beside what is there.
        extent = torch.cat([attention.exp(), leaves.cell_matches[:, 0].sort(1).values / _STRONG_MATCH], 1)
        evidence = report + self.describe(attended) + self.measure(extent) * measured.unsqueeze(1)
        return Found(Maps(logsigmoid(logits), attention), evidence, attended, yes)
