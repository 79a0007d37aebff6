"""Logits -> each question's best answers, among all or among those on offer."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from vqa_enrich.errors import not_finite
from vqa_enrich.nmn.calibration import answer_kind
from vqa_enrich.nmn.choices import Offer, new_logits
from vqa_enrich.nmn.network import NMN
from vqa_enrich.nmn.parts.base import Trace


class Alternative(NamedTuple):
    answer: str
    confidence: float


class Ranking:
    """A batch's answers in order of likelihood, with their confidences."""

    logits: Tensor  # [questions, answers + new choices], and -inf for what is not on offer
    kinds: Tensor  # [questions]: of the best answers

    def __init__(self, network: NMN, trace: Trace, offers: Sequence[Offer], vectors: Mapping[str, Tensor]) -> None:
        """`vectors` has the text tower's for the new choices. Without any, those can win only where none is known."""
        if not trace.logits.isfinite().all():
            raise not_finite()
        self._network, answers = network, len(network.answers)
        self._spellings: list[dict[int, str]] = []
        self.logits = pad(trace.logits, (0, max(len(offer.new) for offer in offers)), value=-torch.inf)
        for question, (known, new) in enumerate(offers):
            scored = new if vectors or not known else []
            self._spellings.append(known | dict(enumerate(scored, answers)))
            if known or new:
                row, places = torch.full_like(self.logits[question], -torch.inf), list(known)
                row[places] = trace.logits[question, places]
                row[answers : answers + len(scored)] = -1e-5 * torch.arange(len(scored))  # in their order
                if new and vectors:
                    given = torch.stack([vectors[choice] for choice in new])
                    row[answers : answers + len(new)] = new_logits(network, trace, question, places, given)
                self.logits[question] = row
        stored, best = network.calibration.kinds.cpu().numpy(), enumerate(self.logits.argmax(1).tolist())
        kinds = [int(stored[place]) if place < answers else answer_kind(self._spelling(q, place)) for q, place in best]
        self.kinds = torch.tensor(kinds, device=self.logits.device)

    def best(self, count: int) -> list[list[Alternative]]:
        logits, places = self.logits.topk(min(count, self.logits.shape[1]))
        confidences = self._network.calibration(self.logits, self.kinds).gather(1, places)
        rows = zip(places.tolist(), confidences.tolist(), logits.isfinite().sum(1).tolist(), strict=True)
        return [
            [Alternative(self._spelling(question, row[i]), confidence[i]) for i in range(offered)]
            for question, (row, confidence, offered) in enumerate(rows)
        ]

    def _spelling(self, question: int, place: int) -> str:
        return (self._spellings[question] or self._network.answers)[place]
