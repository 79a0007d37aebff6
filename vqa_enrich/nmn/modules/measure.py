"""measure(map): whether it is there, and how much of it."""

import torch
from torch import Tensor, nn

_STRONG_MATCH = 3  # in standard deviations


class Measure(nn.Module):
    """Two layers on the map alone."""

    def __init__(self, cells: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(cells, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, attention: Tensor) -> Tensor:
        """[questions, cells] -> [questions, width]."""
        return self.layers(attention.exp())


class OpenMeasure(nn.Module):
    """Two layers on the map, and on the counted word's matches in order of strength."""

    def __init__(self, cells: int, hidden: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2 * cells, hidden), nn.ReLU(), nn.Linear(hidden, width))

    def forward(self, attention: Tensor, matches: Tensor) -> Tensor:
        """[questions, cells] each -> [questions, width]."""
        return self.layers(torch.cat([attention.exp(), matches.sort(1).values / _STRONG_MATCH], 1))
