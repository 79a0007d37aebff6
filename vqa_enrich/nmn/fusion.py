"""Joins the question [questions, question width] with the evidence [questions, width] into one hidden vector."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu


class SumFusion(nn.Module):
    """The paper's: the question's projection plus the evidence."""

    def __init__(self, question_width: int, width: int, activation: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.project, self.activation = nn.Linear(question_width, width), activation

    def forward(self, question: Tensor, evidence: Tensor) -> Tensor:
        return self.activation(self.project(question) + evidence)


class GatedFusion(nn.Module):
    """The question scales each channel of the evidence, and so picks out a colour, a sport or an animal."""

    def __init__(self, question_width: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(question_width, 2 * width)
        self.evidence_norm, self.norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, question: Tensor, evidence: Tensor) -> Tensor:
        shift, gate = self.project(question).chunk(2, -1)
        return gelu(self.norm(shift + gate * self.evidence_norm(evidence)))


FUSIONS: dict[str, Callable[[int, int], nn.Module]] = {
    "sum": partial(SumFusion, activation=torch.relu),
    "sum_tanh": partial(SumFusion, activation=torch.tanh),
    "gated": GatedFusion,
}
