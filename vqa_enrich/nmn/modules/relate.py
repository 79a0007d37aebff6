"""relate[relation](things) and place[side]: the cells that lie so, relative to some things or to the photo.

Both start from their geometry, and add what training teaches. So a table's own meaning of "next to" wins.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from vqa_enrich.nmn.modules.things import THERE, cell_centres, log_not, region, whereabouts
from vqa_enrich.nmn.plans import INVERSE_VERB, VERB
from vqa_enrich.programs.steps import PLACES, RELATIONS

PACE = 40  # these weights are logits, and a short training must be able to turn one round
_SURE = 4  # the logit of a cell that plainly fits
_STEEPNESS = 20  # logits across the photo
_TERMS = 8
_CONVERSES = {"right": "left", "below": "above", "behind": "front"}  # each has the other's kernel, turned round


class Relate(nn.Module):
    """Each relation is a kernel: a logit for every offset from the anchor's cell to another."""

    offset_of_pair: Tensor
    first_logits: Tensor
    terms: Tensor
    distances: Tensor
    row: Tensor

    def __init__(self, grid: int, word_width: int) -> None:
        super().__init__()
        side, rows = 2 * grid - 1, INVERSE_VERB + 1
        x, y = cell_centres(side) * side / grid
        columns, lines = (grid * (axis.unsqueeze(1) - axis) + grid - 1 for axis in cell_centres(grid))
        distances = x.hypot(y)
        terms = [torch.ones_like(x), (8 * x).tanh(), (8 * y).tanh(), (-6 * distances).exp()]
        terms += [(12 * (axis.abs() - reach)).sigmoid() for axis in (x, y) for reach in (0.2, 0.5)]
        self.register_buffer("offset_of_pair", (lines * side + columns).round().long(), persistent=False)
        self.register_buffer("first_logits", _geometry(x, y), persistent=False)
        self.register_buffer("terms", torch.stack(terms), persistent=False)
        self.register_buffer("distances", distances, persistent=False)
        converses = {RELATIONS.index(one): RELATIONS.index(other) for one, other in _CONVERSES.items()} | {
            INVERSE_VERB: VERB
        }
        self.register_buffer("row", torch.tensor([converses.get(row, row) for row in range(rows)]), persistent=False)
        self.broad = nn.Parameter(torch.zeros(rows, _TERMS))  # reshape a whole kernel, from few examples
        self.fine = nn.Parameter(torch.zeros(rows, side**2))
        self.from_verb = nn.Linear(word_width, _TERMS, bias=False)
        self.pointing = nn.Parameter(torch.zeros(rows, 2))

    def forward(self, anchors: Tensor, relation: Tensor, verb: Tensor, is_single: Tensor, points: Tensor) -> Tensor:
        """`verb` has a verb's own vector, or zeros. "The dog" `is_single`, and of "a dog" any will do.

        A relation `points` where its result is described: "What is left of the sink?" means the nearest thing.
        """
        row = self.row[relation]
        learnt = (PACE * self.broad[row] + self.from_verb(verb)) @ self.terms + PACE * self.fine[row]
        learnt = torch.where((row != relation).unsqueeze(1), learnt.flip(1), learnt)
        decay, exclusion = (points.unsqueeze(1) * (PACE * self.pointing[relation]).exp()).unsqueeze(2).unbind(1)
        kernel = logsigmoid(self.first_logits[relation] + learnt)
        kernel = kernel - 4 * decay * self.distances
        pairs = kernel.index_select(1, self.offset_of_pair.flatten()).unflatten(1, self.offset_of_pair.shape)
        of_the = (pairs.exp() @ whereabouts(anchors).unsqueeze(2)).squeeze(2).clamp(min=1e-20).log()
        of_any = (pairs + anchors[:, THERE].unsqueeze(1)).max(2).values
        there = torch.where(is_single.unsqueeze(1), of_the, of_any)
        return region(there + exclusion / 4 * log_not(anchors[:, THERE] - 0.1))


class Place(nn.Module):
    """A logit for each cell."""

    first_logits: Tensor

    def __init__(self, grid: int) -> None:
        super().__init__()
        x, y = cell_centres(grid)
        depth = {"left": -x, "right": x, "top": -y, "bottom": y, "centre": 0.3 - x.hypot(y), "front": y, "back": -y}
        self.register_buffer("first_logits", _logits(*(depth[place] for place in PLACES)), persistent=False)
        self.learnt = nn.Parameter(torch.zeros(len(PLACES), grid, grid))

    def forward(self, place: Tensor) -> Tensor:
        left, _, *others = self.learnt
        learnt = torch.stack([left, left.flip(1), *others]).flatten(1)  # a data set's habits must favour neither side
        return region(logsigmoid(self.first_logits[place] + PACE * learnt[place]))


def _geometry(x: Tensor, y: Tensor) -> Tensor:
    """How far inside each relation an offset lies, in widths of the photo -> logits [relations and verbs, offsets]."""
    distance = x.hypot(y)
    close, near = 0.25 - distance, 0.45 - distance
    depth = {
        "left": -x - 0.15,
        "right": x - 0.15,
        "above": -y - 0.15,
        "below": y - 0.15,
        "under": torch.minimum(y - 0.05, 0.3 - x.abs()),
        "on": torch.minimum(0.1 - y, 0.35 - distance),
        "front": torch.minimum(y, 0.4 - x.abs()),
        "behind": torch.minimum(-y, 0.4 - x.abs()),
        "beside": torch.minimum(near, 0.25 - y.abs()),
        "far": -near,
    }
    depth |= dict.fromkeys(("in", "with", "of", "touching"), close)
    return _logits(*(depth.get(relation, near) for relation in RELATIONS), near, near)


def _logits(*depths: Tensor) -> Tensor:
    return _SURE * (torch.stack(depths) * _STEEPNESS / _SURE).tanh()
