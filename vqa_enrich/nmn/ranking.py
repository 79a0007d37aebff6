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
from vqa_enrich.nmn.readout import NEVER
from vqa_enrich.programs.layouts import Wording

_DOUBTED = 0.25  # what a doubt leaves of a confidence


class Alternative(NamedTuple):
    answer: str
    confidence: float


class Ranking:
    """A batch's answers in order of likelihood, with their confidences."""

    logits: Tensor  # [questions, answers + new choices], and -inf for what is not on offer
    kinds: Tensor  # [questions]: of the best answers
    doubts: list[list[str]]  # each question's reasons to distrust any answer, as sentences
    trust: Tensor  # [questions]: what those leave of the confidences
    has_choices: list[bool]
    is_settled: list[bool]  # whether the program decides alone, or has a negation, which other models tend to miss

    def __init__(
        self,
        network: NMN,
        trace: Trace,
        offers: Sequence[Offer],
        vectors: Mapping[str, Tensor],
        wordings: Sequence[Wording],
    ) -> None:
        """`vectors` has the text tower's for the new choices. Without any, those can win only where none is known."""
        if not trace.logits.isfinite().all():
            raise not_finite()
        self._network, answers = network, len(network.answers)
        self.doubts = _doubts(network, trace, wordings)
        self.trust = trace.logits.new_tensor([_DOUBTED ** len(doubts) for doubts in self.doubts])
        self.has_choices = [bool(known or new) for known, new in offers]
        self.is_settled = [False] * len(offers)
        if network.readout and (programs := trace.batch.programs):
            self.is_settled = ((network.readout.say[programs.verdict] == 0) | programs.is_negated).tolist()
        options = [layout.program.options if layout.program else [] for layout, _ in wordings]
        self._spellings: list[dict[int, str]] = []
        more = max(*(len(offer.new) for offer in offers), *map(len, options))
        self.logits = pad(trace.logits, (0, more), value=-torch.inf)
        for question, (known, new) in enumerate(offers):
            scored = new if vectors or not known else []
            self._spellings.append(known | dict(enumerate(scored if known or new else options[question], answers)))
            if known or new:
                row, places = torch.full_like(self.logits[question], -torch.inf), list(known)
                row[places] = trace.logits[question, places]
                row[answers : answers + len(scored)] = -1e-5 * torch.arange(len(scored))  # in their order
                if new and vectors:
                    given = torch.stack([vectors[choice] for choice in new])
                    row[answers : answers + len(new)] = new_logits(network, trace, question, places, given)
                self.logits[question] = row
            elif trace.reading and (count := len(options[question])):
                self.logits[question, answers : answers + count] = trace.reading.new_options[question, :count]
        stored, best = network.calibration.kinds.cpu().numpy(), enumerate(self.logits.argmax(1).tolist())
        kinds = [int(stored[place]) if place < answers else answer_kind(self.spelling(q, place)) for q, place in best]
        self.kinds = torch.tensor(kinds, device=self.logits.device)

    def best(self, count: int) -> list[list[Alternative]]:
        logits, places = self.logits.topk(min(count, self.logits.shape[1]))
        confidences = self._network.calibration(self.logits, self.kinds).gather(1, places) * self.trust.unsqueeze(1)
        rows = zip(places.tolist(), confidences.tolist(), (logits > NEVER).sum(1).tolist(), strict=True)
        return [
            [Alternative(self.spelling(question, row[i]), confidence[i]) for i in range(offered)]
            for question, (row, confidence, offered) in enumerate(rows)
        ]

    def spelling(self, question: int, place: int) -> str:
        return self._spellings[question].get(place) or self._network.answers[place]


def _doubts(network: NMN, trace: Trace, wordings: Sequence[Wording]) -> list[list[str]]:
    doubts = [[f'The word "{word}" is unknown.' for word in dict.fromkeys(words)] for _, words in wordings]
    if trace.results and (finds := trace.results.finds):
        missing = torch.stack([finds.question, finds.leaf], 1)[network.interpreter.presupposition.is_missing(finds)]
        for question, leaf in missing.unique(dim=0).tolist():
            layout, unknown_words = wordings[question]
            if layout.leaves[leaf] not in unknown_words:
                doubts[question].append(f"No {layout.leaves[leaf]} was found.")
    if network.familiarity:
        is_unfamiliar = network.familiarity.is_unfamiliar(trace.batch.features[:, 0])[trace.batch.image]
        for question in is_unfamiliar.nonzero().flatten().tolist():
            doubts[question].append("The photo is unlike those that the model was trained on.")
    return doubts
