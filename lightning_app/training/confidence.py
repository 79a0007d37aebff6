"""Calibrates a network on held-out questions, and measures the calibration on others than those that set it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from vqa_enrich.metrics.calibration import expected_calibration_error
from vqa_enrich.metrics.intervals import flat
from vqa_enrich.nmn.blend import ABSENT, PLACES, Shortlists, Support
from vqa_enrich.nmn.calibration import TEMPERATURES, confidences_at, confidences_by_temperature
from vqa_enrich.nmn.network import NMN
from vqa_enrich.nmn.ranking import Ranking
from vqa_enrich.preprocessing.question_batches import QuestionRecord

_WIDTHS = [5, len(TEMPERATURES), PLACES, PLACES, PLACES * len(Support._fields)]


class Outcome(NamedTuple):
    """Of a validation."""

    error: dict[str, float]  # the calibration's
    answers: dict[tuple[int, int], tuple[int, float]]  # by group and position: the shortlist's place and its confidence


class _Questions(NamedTuple):
    keys: Tensor  # [questions, 2]: group and position
    is_second: Tensor  # its image's half
    trust: Tensor
    confidences: Tensor  # [questions, temperatures]: in the network's best answer
    credits: Tensor  # [questions, places]: that answer's, then any others' on its shortlist
    shortlists: Shortlists

    def calibrate(self, network: NMN, chosen: Tensor) -> None:
        """Sets the temperatures and any blend from the chosen questions."""
        network.calibration.fit(self.shortlists.kinds[chosen], self.confidences[chosen], self.credits[chosen, 0])
        if network.blend:
            _, is_blended, features = self._at_temperatures_of(network)
            chosen = chosen & is_blended
            network.blend.fit(self.shortlists.select(chosen), features[chosen], self.credits[chosen])

    def answer(self, network: NMN) -> Tensor:
        """Each final answer's confidence, credit and place on its shortlist, [questions, 3]."""
        own, is_blended, features = self._at_temperatures_of(network)
        final = torch.stack([own, self.credits[:, 0], torch.zeros_like(own)], 1)
        if network.blend:
            best, place = self.shortlists.log_probabilities(features, network.blend.weights.cpu())[:, :-1].max(1, True)
            blended = torch.cat([best.exp() * self.trust.unsqueeze(1), self.credits.gather(1, place), place], 1)
            final[is_blended] = blended[is_blended]
        return final

    def _at_temperatures_of(self, network: NMN) -> tuple[Tensor, Tensor, Tensor]:
        """The network's own confidences, whether each question is then put to the replier, and the blend's features."""
        temperatures = network.calibration.temperatures.cpu()
        own = confidences_at(temperatures, self.shortlists.kinds, self.confidences)
        is_blended = (self.shortlists.gaps[:, 0] > ABSENT) & (own <= network.settings.replier.below)
        return own, is_blended, self.shortlists.features(own / self.trust, temperatures)


class Confidences(Metric):
    """Keeps what calibration needs of each question, from all ranks and folds."""

    full_state_update = False
    rows: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("rows", default=[], dist_reduce_fx="cat")

    def update(
        self, records: Sequence[QuestionRecord], ranking: Ranking, shortlists: Shortlists, credits: Tensor
    ) -> None:
        """`credits` has those of the answers on each question's shortlist, [questions, places]."""
        # The half goes by content, so that an image keeps it under any HOLDOUT and in any data set.
        about = torch.tensor([[r.group, r.position, int(r.digest[-1], 16) % 2] for r in records])
        confidences = confidences_by_temperature(ranking.logits) * ranking.trust.unsqueeze(1)
        columns = (
            about,
            ranking.trust,
            ranking.kinds,
            confidences,
            credits,
            shortlists.gaps,
            shortlists.support.flatten(1),
        )
        self.rows.append(torch.column_stack([column.to(confidences) for column in columns]))

    def compute(self) -> Tensor:
        rows = dim_zero_cat(self.rows).cpu()
        _, firsts = np.unique(rows[:, :2].numpy(), axis=0, return_index=True)  # a distributed sampler repeats some
        return rows[torch.from_numpy(firsts)]

    def of_one_half(self, network: NMN, refit: bool) -> Outcome:
        """One half of the images calibrates the network, if it is to be, and the other measures how well."""
        questions = self._questions()
        if refit:
            questions.calibrate(network, ~questions.is_second)
        return _outcome(questions, questions.answer(network), questions.is_second)

    def of_both_halves(self, network: NMN) -> Outcome:
        """For few images: all calibrate the network, and each half is scored as the other alone would leave it."""
        questions = self._questions()
        odd = questions.keys[:, 0].unique(return_inverse=True)[1] % 2 == 1
        final, everything = torch.empty(len(odd), 3), torch.ones_like(odd)
        for half in (odd, ~odd):
            questions.calibrate(network, ~half)
            final[half] = questions.answer(network)[half]
        questions.calibrate(network, everything)
        return _outcome(questions, final, everything)

    def _questions(self) -> _Questions:
        about, confidences, credits, gaps, support = self.compute().split(_WIDTHS, 1)
        shortlists = Shortlists(about[:, 4].long(), gaps, support.unflatten(1, (PLACES, -1)))
        return _Questions(about[:, :2].long(), about[:, 2].bool(), about[:, 3], confidences, credits, shortlists)


def _outcome(questions: _Questions, final: Tensor, measured: Tensor) -> Outcome:
    groups, (confidences, earned, _) = questions.keys[measured, 0], final[measured].T
    error = flat({"ece_percent": expected_calibration_error(confidences, earned, groups)}) if len(groups) else {}
    answers = zip(questions.keys.tolist(), final.tolist(), strict=True)
    return Outcome(error, {(group, position): (int(place), sure) for (group, position), (sure, _, place) in answers})
