"""Scores answers in the text tower's space, where an answer that training rarely met has a meaning too."""

import torch
from torch import Tensor, nn


class AnswerMatch(nn.Module):
    def __init__(self, views: int, channels: int, width: int) -> None:
        super().__init__()
        self.trust = nn.Linear(width, views)  # the whole photo tells the sport, and the found cells the shirt's colour
        self.imagine = nn.Linear(width, channels, bias=False)

    def forward(self, views: list[Tensor], hidden: Tensor) -> Tensor:
        """Views [questions, channels] of the photo and [questions, width] -> what a right answer's vector is like."""
        seen = (self.trust(hidden).unsqueeze(2) * torch.stack(views, 1)).sum(1)
        return seen + 0.1 * self.imagine(hidden)
