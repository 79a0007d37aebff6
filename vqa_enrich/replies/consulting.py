"""The network's ranking -> the final answers. Training's validation and `ask` both come through here."""

from collections.abc import Callable
from math import log1p

import torch

from vqa_enrich.metrics.typed_answers import plain_answer
from vqa_enrich.nmn.blend import ABSENT, PLACES, Shortlists, Support
from vqa_enrich.nmn.network import NMN
from vqa_enrich.nmn.ranking import Alternative, Ranking
from vqa_enrich.replies.generation import Reply

_UNLIKELY = 0.02  # a replier's probabilities below this say little
_SHORTEST_BEGINNING = 3  # characters. "w" begins too many answers.


class Consultation:
    """Asks the replier where the network is unsure, and blends the two. With no replier, it is the ranking."""

    own: list[list[Alternative]]  # each question's best answers by the network alone
    answers: list[list[Alternative]]  # the same in the end
    replies: dict[int, Reply]  # these two by the number of each question that was put to the replier
    candidates: dict[int, list[str]]
    shortlists: Shortlists  # of all questions, and empty for the others

    def __init__(
        self, network: NMN, ranking: Ranking, reply: Callable[[list[int]], list[Reply]], asks_all: bool = False
    ) -> None:
        """`asks_all` is for a network whose confidences are yet to be calibrated."""
        self._network, self._ranking, self.replier = network, ranking, str(network.settings.replier.title)
        self.own = ranking.best(PLACES - 1)
        self.answers, self.replies, self.candidates = list(self.own), {}, {}
        gaps = torch.full((len(self.own), PLACES), ABSENT)
        self.shortlists = Shortlists(ranking.kinds.cpu(), gaps, torch.zeros(*gaps.shape, len(Support._fields)))
        if not network.blend:
            return
        below = 1 if asks_all else network.settings.replier.below
        unsure = [q for q, (best, *_) in enumerate(self.own) if best.confidence <= below and not ranking.is_settled[q]]
        if unsure:
            self.replies = dict(zip(unsure, reply(unsure), strict=True))
            for question in unsure:
                self._list_candidates(question)
            self._blend(unsure)

    def _list_candidates(self, question: int) -> None:
        reply, classes, logits = self.replies[question], self._network.classes, self._ranking.logits[question].cpu()
        answers = [answer for answer, _ in self.own[question]]
        gaps, is_new = (logits.topk(len(answers)).values - logits.max()).tolist(), False
        if (place := classes.place(reply.text, as_typed=True)) is None:
            place = classes.place_in_other_words(reply.text)
        spelt = reply.text if place is None else self._ranking.spelling(question, place)
        is_listed = plain_answer(spelt) in map(plain_answer, answers)
        is_on_offer = not self._ranking.has_choices[question] if place is None else bool(logits[place].isfinite())
        if any(map(str.isalnum, spelt)) and is_on_offer and not is_listed:
            is_new = place is None
            answers.append(spelt)
            gaps.append(gaps[-1] if place is None else max(ABSENT / 2, float(logits[place] - logits.max())))
        support = [_support(answer, reply._replace(text=spelt)) for answer in answers]
        support[-1] = support[-1]._replace(is_new=is_new)
        self.candidates[question] = answers
        self.shortlists.gaps[question, : len(answers)] = torch.tensor(gaps)
        self.shortlists.support[question, : len(answers)] = torch.tensor(support)

    def _blend(self, questions: list[int]) -> None:
        assert self._network.blend
        shortlists, trust = self.shortlists.select(torch.tensor(questions)), self._ranking.trust.cpu()[questions]
        best = torch.tensor([self.own[question][0].confidence for question in questions]) / trust
        features = shortlists.features(best, self._network.calibration.temperatures.cpu())
        confidences = shortlists.log_probabilities(features, self._network.blend.weights.cpu()).exp() * trust[:, None]
        for question, row in zip(questions, confidences.tolist(), strict=True):
            blended = map(Alternative, self.candidates[question], row)
            self.answers[question] = sorted(blended, key=lambda alternative: -alternative.confidence)


def _support(answer: str, reply: Reply) -> Support:
    plain = plain_answer(answer)
    is_reply = reply.probability * (plain == plain_answer(reply.text))
    begun = sum(share for beginning, share in reply.rivals.items() if _begins(plain, plain_answer(beginning)))
    return Support(log1p((is_reply + begun) / _UNLIKELY), is_reply, False, plain == "yes")


def _begins(answer: str, beginning: str) -> bool:
    return answer == beginning or (len(beginning) >= _SHORTEST_BEGINNING and answer.startswith(beginning))
