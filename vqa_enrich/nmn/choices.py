"""Answers on offer: which of them a network knows, and a logit for those that it doesn't."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from vqa_enrich.metrics.typed_answers import plain_answer
from vqa_enrich.nmn.answer_classes import AnswerClasses
from vqa_enrich.nmn.network import NMN
from vqa_enrich.nmn.parts.base import Trace

# What a network expects of an answer's text vector carries over to new answers only if it has learnt many.
_ANSWERS_TO_GENERALISE = 50


class Offer(NamedTuple):
    """A question's choices, as they were spelt. With none, any of the network's answers may be given."""

    known: dict[int, str]  # by their place among the network's answers
    new: list[str]


def offer_of(classes: AnswerClasses, choices: Sequence[str], as_typed: bool) -> Offer:
    """Choices that score alike, such as 2 and two, count once."""
    known: dict[int, str] = {}
    new: dict[str, str] = {}
    for choice in choices:
        if (place := classes.place(choice, as_typed)) is None:
            new.setdefault(plain_answer(choice), choice)
        elif place not in known or choice == classes.answers[place]:
            known[place] = choice
    for spelling, choice in list(new.items()):
        if (place := classes.place_in_other_words(choice)) is not None and place not in known:
            known[place] = new.pop(spelling)
    return Offer(known, list(new.values()))


def scores_new_answers(network: NMN) -> bool:
    return bool(network.settings.match_answers and network.text_space and network.text_space.scale)


def new_logits(network: NMN, trace: Trace, question: int, known: list[int], vectors: Tensor) -> Tensor:
    """The text tower's vectors [new, channels] -> logits [new] to set beside those of the known choices.

    A new choice gets their mean logit, plus how much better than they it fits the photo and the question.
    """
    assert network.text_space and trace.expected is not None
    direction = torch.stack([view[question] for view in trace.views]).mean(0)
    if len(network.answers) >= _ANSWERS_TO_GENERALISE:
        direction = direction + trace.expected[question]
    fits = network.text_space.from_text(vectors.to(direction.device)) @ direction
    if not known:
        return fits
    return fits + (trace.logits[question, known] - network.text_space.vectors[known] @ direction).mean()
