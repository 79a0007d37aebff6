"""One question's logits -> its best answers, among all or among those on offer."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from vqa_enrich.metrics.answers import normalize_answer
from vqa_enrich.nmn.network import NMN


class Alternative(NamedTuple):
    answer: str
    confidence: float


def rank_answers(network: NMN, logits: Tensor, choices: Sequence[str], count: int) -> list[Alternative]:
    """Takes logits [answers]. Where the network knows none of the choices, they stay in their order."""
    answers = network.answers
    if choices:
        offered = _offered(network, choices)
        answers = list(offered.values() or choices)
        logits = logits[list(offered)] if offered else logits.new_zeros(len(choices))
    places = logits.argsort(descending=True, stable=True)[:count] if count > 1 else logits.argmax(0, keepdim=True)
    confidences = logits.softmax(0)[places].tolist()
    return [Alternative(answers[place], share) for place, share in zip(places.tolist(), confidences, strict=True)]


def _offered(network: NMN, choices: Sequence[str]) -> dict[int, str]:
    """The choices that the network knows, as they were spelt, by their place among its answers."""
    offered: dict[int, str] = {}
    for choice in choices:
        place = network.answer_places.get(normalize_answer(choice))
        if place is not None and (place not in offered or choice == network.answers[place]):  # "2" beside "two"
            offered[place] = choice
    return offered
