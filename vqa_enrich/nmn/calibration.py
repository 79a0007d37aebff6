"""Temperature scaling (Guo et al., 2017): confidences that match how often the answer is right.

A network is sure of "yes" and of "zebra" to different degrees, so each kind of best answer has its own temperature.
A temperature changes no answer and no ranking.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy

from vqa_enrich.metrics.typed_answers import ANSWER_TYPES, answer_type

# From 0.35 to 64. A network that has learnt 40 photos by heart needs the highest.
TEMPERATURES = 2 ** (torch.cat([torch.arange(-12, 24), torch.arange(24, 49, 2)]) / 8)
_KINDS = len(ANSWER_TYPES)
_PULL_TO_ONE = 0.1  # keeps a run of right answers from setting the lowest temperature
_PULL_TOGETHER = 2.0  # a kind with few questions follows the others
LEAST_QUESTIONS = 20  # fewer say next to nothing about a confidence


class Calibration(nn.Module):
    """The temperatures that turn logits into confidences."""

    temperatures: Tensor
    is_fitted: Tensor
    kinds: Tensor

    def __init__(self, answers: Sequence[str]) -> None:
        super().__init__()
        self.register_buffer("temperatures", torch.ones(_KINDS))
        self.register_buffer("is_fitted", torch.tensor(False))
        self.register_buffer("kinds", torch.tensor(list(map(answer_kind, answers))))

    def forward(self, logits: Tensor, kinds: Tensor) -> Tensor:
        """[questions, answers] and the kind of each one's best answer -> probabilities [questions, answers]."""
        return (logits / self.temperatures[kinds].unsqueeze(1)).softmax(1)

    def fit(self, kinds: Tensor, confidences: Tensor, credits: Tensor) -> None:
        """Sets the temperatures from each best answer's kind, `confidences_by_temperature` and credit."""
        self.temperatures.copy_(best_temperatures(kinds, confidences, credits))
        self.is_fitted.fill_(len(credits) >= LEAST_QUESTIONS)


def best_temperatures(kinds: Tensor, confidences: Tensor, credits: Tensor) -> Tensor:
    """One for each kind."""
    losses = binary_cross_entropy(confidences, credits.unsqueeze(1).expand_as(confidences), reduction="none")
    logarithms = TEMPERATURES.log()
    shared = logarithms[(losses.sum(0) + _PULL_TO_ONE * logarithms.square()).argmin()]
    prior = _PULL_TOGETHER * (logarithms - shared).square().expand(_KINDS, -1)
    return TEMPERATURES[prior.index_add(0, kinds, losses).argmin(1)]


def confidences_at(temperatures: Tensor, kinds: Tensor, confidences: Tensor) -> Tensor:
    """Each question's confidence at its kind's temperature, [questions]."""
    column = (temperatures[kinds, None] - TEMPERATURES).abs().argmin(1, keepdim=True)
    return confidences.gather(1, column).squeeze(1)


def confidences_by_temperature(logits: Tensor) -> Tensor:
    """[questions, answers] -> the best answer's probability at each of `TEMPERATURES`, [questions, temperatures]."""
    gaps = logits - logits.amax(1, keepdim=True)
    return torch.stack([1 / (gaps / temperature).exp().sum(1) for temperature in TEMPERATURES.tolist()], 1)


def answer_kind(answer: str) -> int:
    return ANSWER_TYPES.index(answer_type(answer))
