"""Logits -> each question's best answers, among all or among those on offer."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from vqa_enrich.nmn.network import NMN


class Alternative(NamedTuple):
    answer: str
    confidence: float


class Ranking:
    def __init__(self, network: NMN, logits: Tensor, choices: Sequence[Sequence[str]]) -> None:
        """Takes logits [questions, answers], and each question's choices, if it has any."""
        self._network, self._choices = network, choices
        self._offers = [_offered(network, given) for given in choices]
        allowed = torch.ones(logits.shape, dtype=torch.bool)
        for question, offer in enumerate(self._offers):
            if offer:
                allowed[question] = False
                allowed[question, list(offer)] = True
        self.logits = logits.where(allowed.to(logits.device), -torch.inf)

    def best(self, count: int) -> list[list[Alternative]]:
        """Where the network knows none of the choices, they stay in their order."""
        places = self.logits.topk(min(count, self.logits.shape[1])).indices
        confidences = self._network.calibration(self.logits).gather(1, places)
        ranked = []
        for choices, offer, *best in zip(
            self._choices, self._offers, places.tolist(), confidences.tolist(), strict=True
        ):
            if choices and not offer:
                ranked.append([Alternative(choice, 1 / len(choices)) for choice in choices[:count]])
            else:
                spelling = offer or self._network.answers
                pairs = list(zip(*best, strict=True))[: len(spelling)]
                ranked.append([Alternative(spelling[place], confidence) for place, confidence in pairs])
        return ranked


def _offered(network: NMN, choices: Sequence[str]) -> dict[int, str]:
    """The choices that the network knows, as they were spelt, by their place among its answers."""
    offered: dict[int, str] = {}
    for choice in choices:
        place = network.classes.place(choice)
        if place is not None and (place not in offered or choice == network.answers[place]):  # "2" beside "two"
            offered[place] = choice
    return offered
