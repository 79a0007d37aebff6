"""and(maps): a map of where all the words are."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, logsigmoid, relu

from vqa_enrich.nmn.modules.find import Leaves
from vqa_enrich.text.vocabulary import PAD

_HIGHEST_POWER = 2  # so that an untrained gate, at one half, gives the plain product
_QUERY_WEIGHT = 0.5  # beside the match statistics
_STATISTICS = 7  # of each leaf's matches


def intersect(maps: Tensor, present: Tensor) -> Tensor:
    """The product: [questions, leaves, cells] and bool [questions, leaves] -> [questions, cells]."""
    return maps.where(present.unsqueeze(2), 0).sum(1)


class Intersection(NamedTuple):
    attention: Tensor  # [questions, cells]
    report: Tensor  # [questions, width]
    yes: Tensor  # [questions, 1]: a logit of how far all leaves were found, and in one place


class SoftAnd(nn.Module):
    """The product of the maps, each to a learnt power: in "the man's shirt", the shirt counts most.

    It also reports how well each leaf was found, which is what most yes/no questions ask.
    """

    def __init__(self, find_width: int, width: int) -> None:
        super().__init__()
        self.power = nn.Linear(find_width, 1)
        self.read_matches, self.presence = nn.Linear(_STATISTICS, find_width), nn.Linear(find_width, find_width)
        self.report, self.yes = nn.Linear(2 * find_width, width), nn.Linear(2 * find_width, 1)

    def forward(
        self, logits: Tensor, queries: Tensor, leaves: Leaves, focus: Tensor, is_anchor: Tensor
    ) -> Intersection:
        """Takes `find`'s logits [questions, leaves, cells] and its queries [questions, leaves, find width].

        A program's `focus` [questions, cells] stands in for the maps of its anchors, bool [questions, leaves].
        """
        present, matches = (leaves.ids != PAD).unsqueeze(2), leaves.cell_matches
        maps = logsigmoid(logits) * _HIGHEST_POWER * self.power(relu(queries)).float().sigmoid() * present
        maps = maps.masked_fill(is_anchor.unsqueeze(2), 0)
        joint = maps.sum(1, keepdim=True) + focus.unsqueeze(1)
        where_all_are = (joint.softmax(2) * matches).sum(2)
        where_the_others_are = ((joint - maps).softmax(2) * matches).sum(2)
        anywhere = (leaves.photo_matches, matches.amax(2), matches.mean(2), matches.std(2, correction=0))
        area = logits.sigmoid().mean(2)
        statistics = torch.stack([*anywhere, where_all_are, where_the_others_are, area], 2)
        found = self.presence(gelu(self.read_matches(statistics) + _QUERY_WEIGHT * queries))
        mean, highest = (found * present).sum(1) / present.sum(1), found.masked_fill(~present, -torch.inf).amax(1)
        summary = torch.cat([mean, highest], 1)
        return Intersection(joint.squeeze(1), self.report(summary), self.yes(summary))
