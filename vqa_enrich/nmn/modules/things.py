"""What flows through a program: things, as maps of the photo, and truths, as log-odds. And the logic on both.

Things are [steps, 5, cells]. At each cell they have the log-probability that one of them is there, the logarithm of
how many are, and the log-width, log-height and nearness to the camera of the one that is.
"""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

THERE, DENSITY, WIDTH, HEIGHT, NEARNESS = range(5)
CHANNELS = 5
_NEVER_CERTAIN = 1e-4
_SHARPNESS = 2  # many faint cells would otherwise outweigh a small thing


def cell_centres(grid: int) -> Tensor:
    """x and y [2, cells], from -0.5 at the top left to 0.5."""
    steps = (torch.arange(grid) + 0.5) / grid - 0.5
    return torch.stack([steps.repeat(grid), steps.repeat_interleave(grid)])


def region(there: Tensor) -> Tensor:
    """Log-probabilities [steps, cells] -> things that have nothing but a place."""
    return torch.cat([there.unsqueeze(1).expand(-1, 2, -1), there.new_zeros(len(there), 3, there.shape[1])], 1)


def whereabouts(things: Tensor) -> Tensor:
    """Where they are, if they are anywhere: [steps, cells], which sum to 1."""
    return (_SHARPNESS * things[:, THERE]).softmax(1)


def intersect(things: Tensor, others: Tensor) -> Tensor:
    """and(things, others). The first say what is counted and measured."""
    return torch.cat([things[:, :WIDTH] + others[:, :DENSITY], things[:, WIDTH:]], 1)


def unite(things: Tensor, others: Tensor) -> Tensor:
    """or(things, others)."""
    firsts = (things[:, :DENSITY] - others[:, :DENSITY]).sigmoid()
    there_and_density = torch.maximum(things[:, :WIDTH], others[:, :WIDTH])
    return torch.cat([there_and_density, torch.lerp(others[:, WIDTH:], things[:, WIDTH:], firsts)], 1)


def complement(things: Tensor) -> Tensor:
    """not(things)."""
    return region(log_not(things[:, THERE]))


def exist(things: Tensor) -> Tensor:
    """Whether any is there: [steps]. A soft maximum would spread each map over its neighbours in training."""
    return log_odds(things[:, THERE].amax(1))


def verify(things: Tensor, condition: Tensor) -> Tensor:
    """Whether these things, which are taken to be there, are also among the others: [steps]."""
    return log_odds(((_SHARPNESS * things[:, THERE]).log_softmax(1) + condition[:, THERE]).logsumexp(1))


def both(one: Tensor, other: Tensor) -> Tensor:
    return log_odds(logsigmoid(one) + logsigmoid(other))


def either(one: Tensor, other: Tensor) -> Tensor:
    return -both(-one, -other)


def log_not(log_probability: Tensor) -> Tensor:
    return (-(log_probability - _NEVER_CERTAIN).expm1()).log()


def log_odds(log_probability: Tensor) -> Tensor:
    return log_probability - log_not(log_probability)
