"""Calibrates a network on one half of the validation images, and checks it on the other."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from data_modules.records import Question, Split
from vqa_enrich.metrics.calibration import expected_calibration_error
from vqa_enrich.nmn.calibration import Calibration, confidences_by_temperature


class Confidences(Metric):
    """Keeps what calibration needs of each question, from all ranks."""

    full_state_update = False
    rows: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("rows", default=[], dist_reduce_fx="cat")

    def update(self, questions: Tensor, logits: Tensor, credits: Sequence[float]) -> None:
        """`questions` are positions in the split's items."""
        columns = [questions, logits.argmax(1), logits.new_tensor(credits), confidences_by_temperature(logits)]
        self.rows.append(torch.column_stack(columns))

    def compute(self) -> Tensor:
        rows = dim_zero_cat(self.rows).cpu()
        return rows[np.unique(rows[:, 0].numpy(), return_index=True)[1]]  # a distributed sampler repeats some

    def scores(self, calibration: Calibration, split: Split[Question], refit: bool) -> dict[str, Tensor]:
        rows = self.compute()
        questions, best, credits, confidences = rows[:, 0].long(), rows[:, 1].long(), rows[:, 2], rows[:, 3:]
        # By content, so that an image keeps its side under any HOLDOUT and in any data set.
        sides = np.repeat([int(digest[-1], 16) % 2 == 1 for digest in split.digests], split.counts)
        checked = torch.from_numpy(sides)[questions]
        if refit:
            calibration.fit(best[~checked], confidences[~checked], credits[~checked])
        if not checked.any():
            return {}
        error = expected_calibration_error(calibration.chosen(best, confidences)[checked], credits[checked])
        return {"ece_percent": torch.tensor(100 * error)}
