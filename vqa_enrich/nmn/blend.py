"""Blends the network's likeliest answers with a pretrained model's reply, by weights that validation sets.

Each answer on a shortlist gets a weighted sum of its log-probability by the network and of its `Support`, and so does
"none of these". Their softmax is the confidence. A replier that is no use on some data gets weights near zero.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from vqa_enrich.nmn.calibration import LEAST_QUESTIONS

PLACES = 7  # on a shortlist: the network's best answers, and last the reply if it is none of those
ABSENT = -1e4  # the gap of an empty place


class Support(NamedTuple):
    """For one answer."""

    likelihood: float  # a logarithm of how likely the replier finds it
    is_reply: float  # the reply's probability, if it is that
    is_new: float  # whether the network lacks it
    is_yes: float  # since a replier may lean to yes or to no


# A row for each kind of the network's best answer: yes or no, a number, and others. The columns are the network's
# log-probability, the `Support` and "none of these". These are rounded from a fit to SmolVLM-256M on the VQA slice.
_PRIOR = torch.tensor([[0.9, 0.5, 0, 0, 0.3, 0.2], [0.85, 0.5, 0, 0.3, 0, 0.3], [0.65, 0.7, 0.5, 0, 0, 1.2]])
_PULL_TO_PRIOR = 1.0


class Shortlists(NamedTuple):
    """Of some questions."""

    kinds: Tensor  # [questions]
    gaps: Tensor  # [questions, places]: each answer's logit less the network's best
    support: Tensor  # [questions, places, 4]

    def features(self, best: Tensor, temperatures: Tensor) -> Tensor:
        """From the network's confidence in its best answer at those temperatures. Gives [questions, places + 1, 6]."""
        own = best.log().unsqueeze(1) + self.gaps.clamp(min=-30) / temperatures[self.kinds].unsqueeze(1)
        is_known = (self.gaps > ABSENT) & (self.support[:, :, Support._fields.index("is_new")] == 0)
        rest = (1 - (own.exp() * is_known).sum(1, keepdim=True)).clamp(min=1e-4).log()
        features = pad(torch.cat([own.unsqueeze(2), self.support], 2), (0, 1, 0, 1))
        features[:, -1:, 0], features[:, -1, -1] = rest, 1
        return features

    def log_probabilities(self, features: Tensor, weights: Tensor) -> Tensor:
        """[questions, places + 1]."""
        logits = (features * weights[self.kinds].unsqueeze(1)).sum(2)
        return logits.masked_fill(pad(self.gaps, (0, 1)) <= ABSENT, ABSENT).log_softmax(1)

    def select(self, questions: Tensor) -> "Shortlists":
        return Shortlists(*(part[questions] for part in self))


class Blend(nn.Module):
    """The weights, as a checkpoint keeps them."""

    weights: Tensor
    is_fitted: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weights", _PRIOR.clone())
        self.register_buffer("is_fitted", torch.tensor(False))

    def fit(self, shortlists: Shortlists, features: Tensor, credits: Tensor) -> None:
        """Makes the right answers likeliest. `credits` is what each would earn, [questions, places]."""
        with torch.inference_mode(False), torch.enable_grad():  # validation runs in inference mode
            shortlists, features = Shortlists(*(part.clone() for part in shortlists)), features.clone()
            targets = torch.cat([credits, (1 - credits.sum(1, keepdim=True)).clamp(min=0)], 1)
            targets = targets / targets.sum(1, keepdim=True)
            weights = _PRIOR.clone().requires_grad_()
            optimizer = torch.optim.LBFGS([weights], max_iter=50, line_search_fn="strong_wolfe")

            def loss() -> Tensor:
                optimizer.zero_grad()
                misses = -(targets * shortlists.log_probabilities(features, weights)).sum()
                total = (misses + _PULL_TO_PRIOR * (weights - _PRIOR).square().sum()) / max(1, len(targets))
                total.backward()
                return total.detach()

            optimizer.step(loss)
        self.weights.copy_(weights.detach())
        self.is_fitted.fill_(len(credits) >= LEAST_QUESTIONS)
