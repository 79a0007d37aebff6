"""Temperature scaling (Guo et al., 2017): confidences that match how often the answer is right.

A network is sure of "yes" and of "zebra" to different degrees, so each kind of best answer has its own temperature.
A temperature changes no answer and no ranking.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy

from vqa_enrich.metrics.answers import normalize_answer

TEMPERATURES = 2 ** (torch.arange(-12, 25) / 8)  # from 0.35 to 8
_KINDS = 3
_PULL_TO_ONE = 2.0  # keeps a handful of questions from setting an extreme temperature


class Calibration(nn.Module):
    temperatures: Tensor
    kinds: Tensor

    def __init__(self, answers: Sequence[str]) -> None:
        super().__init__()
        self.register_buffer("temperatures", torch.ones(_KINDS))
        self.register_buffer("kinds", torch.tensor(list(map(_kind, answers))), persistent=False)

    def forward(self, logits: Tensor) -> Tensor:
        """[questions, answers] -> probabilities of the same shape."""
        return (logits / self.temperatures[self.kinds[logits.argmax(1)]].unsqueeze(1)).softmax(1)

    def fit(self, best: Tensor, confidences: Tensor, credits: Tensor) -> None:
        """Takes each question's best answer, its `confidences_by_temperature`, and the credit that it earned."""
        losses = binary_cross_entropy(confidences, credits.unsqueeze(1).expand_as(confidences), reduction="none")
        prior = _PULL_TO_ONE * TEMPERATURES.log().square().expand(_KINDS, -1)
        by_kind = prior.index_add(0, self.kinds.cpu()[best], losses)
        self.temperatures.copy_(TEMPERATURES[by_kind.argmin(1)])

    def chosen(self, best: Tensor, confidences: Tensor) -> Tensor:
        """Each question's confidence at its own temperature, [questions]."""
        column = (self.temperatures[self.kinds].cpu()[best, None] - TEMPERATURES).abs().argmin(1, keepdim=True)
        return confidences.gather(1, column).squeeze(1)


def confidences_by_temperature(logits: Tensor) -> Tensor:
    """[questions, answers] -> the best answer's probability at each of `TEMPERATURES`, [questions, temperatures]."""
    gaps = logits - logits.amax(1, keepdim=True)
    return torch.stack([1 / (gaps / temperature).exp().sum(1) for temperature in TEMPERATURES.tolist()], 1)


def _kind(answer: str) -> int:
    plain = normalize_answer(answer)
    return 0 if plain in ("yes", "no") else 1 if plain.isdigit() else 2
