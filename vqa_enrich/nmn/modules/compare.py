"""compare[quality](things, others) and pick[quality](things): which lies further that way, or is larger."""

import torch
from torch import Tensor, nn

from vqa_enrich.nmn.modules.relate import PACE
from vqa_enrich.nmn.modules.things import THERE, WIDTH, cell_centres, intersect, region, whereabouts
from vqa_enrich.nmn.plans import QUALITIES

_MEASURES = ("width", "height", "nearness", "x", "y", "eccentricity")
# Logits for each unit of a measure: the photo's side, or a factor of e in size.
_SCALES = {
    "right": {"x": 15},
    "bottom": {"y": 15},
    "front": {"nearness": 15},
    "centre": {"eccentricity": -15},
    "bigger": {"width": 2, "height": 2},
    "taller": {"height": 4},
    "wider": {"width": 4},
}
_OPPOSITES = {"left": "right", "top": "bottom", "back": "front"}
_OPPOSITES |= {"smaller": "bigger", "shorter": "taller", "narrower": "wider"}
_DOUBT = 3  # a faint cell at the far left must not pass for the leftmost thing


class Compare(nn.Module):
    """A quality is a weighted sum of a thing's measures, and its opposite is the negative of that.

    So "left of" and "right of" are never both true, however often a data set says yes. Training may have both be
    false, where two things are nearly level or far apart.
    """

    first_weights: Tensor
    positions: Tensor
    scale: Tensor
    sign: Tensor

    def __init__(self, grid: int) -> None:
        super().__init__()
        x, y = cell_centres(grid)
        buffers = {
            "positions": torch.stack([x, y, x.hypot(y)]),
            "first_weights": torch.tensor([[float(w.get(name, 0)) for name in _MEASURES] for w in _SCALES.values()]),
            "scale": torch.tensor([list(_SCALES).index(_OPPOSITES.get(quality, quality)) for quality in QUALITIES]),
            "sign": torch.tensor([-1.0 if quality in _OPPOSITES else 1.0 for quality in QUALITIES]),
        }
        for name, values in buffers.items():
            self.register_buffer(name, values, persistent=False)
        self.learnt = nn.Parameter(torch.zeros(len(_SCALES), len(_MEASURES)))
        self.margins = nn.Parameter(torch.full((len(_SCALES), 3), 1e-3))  # a fixed one, and for the distances

    def forward(self, things: Tensor, others: Tensor, quality: Tensor) -> Tensor:
        """Log-odds [steps] that the things have more of the quality."""
        ours, theirs = ((whereabouts(side).unsqueeze(1) * self._measures(side)).sum(2) for side in (things, others))
        gaps = ours - theirs
        distances = torch.cat([torch.ones_like(gaps[:, :1]), gaps[:, 3:5].abs()], 1)
        return (self._weights(quality) * gaps).sum(1) - PACE * (
            self.margins[self.scale[quality]].abs() * distances
        ).sum(1)

    def pick(self, things: Tensor, quality: Tensor) -> Tensor:
        """Those that have the most of it."""
        amounts = (self._weights(quality).unsqueeze(2) * self._measures(things)).sum(1)
        best = ((_DOUBT * things[:, THERE] + amounts / 2).softmax(1) * amounts).sum(1, keepdim=True)
        return intersect(things, region((amounts - best).clamp(max=0)))

    def _measures(self, things: Tensor) -> Tensor:
        """[steps, measures, cells]."""
        return torch.cat([things[:, WIDTH:], self.positions.expand(len(things), -1, -1)], 1)

    def _weights(self, quality: Tensor) -> Tensor:
        return self.sign[quality].unsqueeze(1) * (self.first_weights + PACE * self.learnt)[self.scale[quality]]
