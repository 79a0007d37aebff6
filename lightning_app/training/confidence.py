"""Calibrates a network on held-out questions, and measures the calibration on others than those that set it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from vqa_enrich.metrics.calibration import expected_calibration_error
from vqa_enrich.metrics.intervals import flat
from vqa_enrich.nmn.calibration import Calibration, best_temperatures, confidences_at, confidences_by_temperature
from vqa_enrich.nmn.ranking import Ranking
from vqa_enrich.preprocessing.question_batches import QuestionRecord


class Confidences(Metric):
    """Keeps what calibration needs of each question, from all ranks and folds."""

    full_state_update = False
    rows: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("rows", default=[], dist_reduce_fx="cat")

    def update(self, records: Sequence[QuestionRecord], ranking: Ranking, credits: Sequence[float]) -> None:
        # The half goes by content, so that an image keeps it under any HOLDOUT and in any data set.
        known = zip(records, credits, strict=True)
        about = ranking.logits.new_tensor(
            [[r.group, r.position, int(r.digest[-1], 16) % 2, credit] for r, credit in known]
        )
        confidences = confidences_by_temperature(ranking.logits) * ranking.trust.unsqueeze(1)
        self.rows.append(torch.column_stack([about, ranking.kinds, confidences]))

    def compute(self) -> Tensor:
        rows = dim_zero_cat(self.rows).cpu()
        _, firsts = np.unique(rows[:, :2].numpy(), axis=0, return_index=True)  # a distributed sampler repeats some
        return rows[torch.from_numpy(firsts)]

    def of_one_half(self, calibration: Calibration, refit: bool) -> dict[str, float]:
        """One half of the images sets the temperatures, if they are to be set, and the other is scored."""
        groups, second, credits, kinds, confidences = self._columns()
        if refit:
            calibration.fit(kinds[~second], confidences[~second], credits[~second])
        given = confidences_at(calibration.temperatures.cpu(), kinds, confidences)
        return _error(given[second], credits[second], groups[second])

    def of_both_halves(self, calibration: Calibration) -> dict[str, float]:
        """For few images: all set the temperatures, and each half is scored at those that the other would set."""
        groups, _, credits, kinds, confidences = self._columns()
        calibration.fit(kinds, confidences, credits)
        odd, given = groups.unique(return_inverse=True)[1] % 2 == 1, torch.empty_like(credits)
        for half in (odd, ~odd):
            temperatures = best_temperatures(kinds[~half], confidences[~half], credits[~half])
            given[half] = confidences_at(temperatures, kinds[half], confidences[half])
        return _error(given, credits, groups)

    def _columns(self) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        rows = self.compute()
        return rows[:, 0], rows[:, 2].bool(), rows[:, 3], rows[:, 4].long(), rows[:, 5:]


def _error(confidences: Tensor, credits: Tensor, groups: Tensor) -> dict[str, float]:
    return flat({"ece_percent": expected_calibration_error(confidences, credits, groups)}) if len(groups) else {}
