"""count(things), and the comparison of two counts. A number is log-probabilities [steps, 21], of 0 to 20."""

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from vqa_enrich.nmn.modules.things import DENSITY, THERE, log_not
from vqa_enrich.programs.steps import MAX_NUMBER

NUMBERS = MAX_NUMBER + 1
_LEAST_PRECISION = 3  # a number that is off by a factor of 2 is then an eighth as likely
_PACE, _SMOOTH = 8, 0.01
_IMPOSSIBLE = -30
_TIE = -1  # two unsure counts overlap much, which is weak evidence that they are equal


class Count(nn.Module):
    """Zero if none exists. Else the sum of the density, give or take a learnt share."""

    logarithms: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("logarithms", torch.arange(1, NUMBERS).log(), persistent=False)
        self.precision = nn.Parameter(torch.zeros(()))

    def forward(self, things: Tensor) -> Tensor:
        some = things[:, THERE].amax(1).unsqueeze(1)
        precision = _LEAST_PRECISION + (_PACE * self.precision).exp()
        closeness = -precision * ((self.logarithms - log_total(things).unsqueeze(1)).square() + _SMOOTH).sqrt()
        return torch.cat([log_not(some), some + closeness.log_softmax(1)], 1)


def log_total(things: Tensor) -> Tensor:
    """The logarithm of how many there are, if there are any: [steps]."""
    return things[:, DENSITY].logsumexp(1) - things[:, THERE].amax(1)


def number(value: Tensor) -> Tensor:
    return _IMPOSSIBLE * (1.0 - one_hot(value, NUMBERS))


def compare_numbers(one: Tensor, other: Tensor, amount: Tensor) -> Tensor:
    """Log-odds [steps] of more, fewer or equal, against the likelier of the other two."""
    more, fewer = ((a[:, 1:] + b[:, :-1].logcumsumexp(1)).logsumexp(1) for a, b in ((one, other), (other, one)))
    equal = (one + other).logsumexp(1)
    odds = [more - fewer.maximum(equal + _TIE), fewer - more.maximum(equal + _TIE), equal - more.maximum(fewer)]
    return torch.stack(odds, 1).gather(1, amount.unsqueeze(1)).squeeze(1)
