"""torchmetrics metrics that keep a row an item, since CIDEr and the intervals can't be averaged over batches.

Rows have ids, so an item that a distributed sampler repeats counts once.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from vqa_enrich.metrics.intervals import Estimate, flat
from vqa_enrich.metrics.jackknife import jackknife

Ids = Sequence[int | str]


class _RowMetric(Metric):
    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    lines: list[Tensor]  # JSON Lines as bytes, since ranks can gather tensors only

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.add_state("lines", default=[], dist_reduce_fx="cat")

    def _add(self, ids: Ids, rows: Iterable[object]) -> None:
        lines = msgspec.json.Encoder().encode_lines(zip(ids, rows, strict=True))
        self.lines.append(torch.frombuffer(bytearray(lines), dtype=torch.uint8).to(self.device))

    def _rows(self) -> list[list[Any]]:
        """In the order of their ids, so that not even a sum's rounding depends on the number of ranks."""
        rows = dict(msgspec.json.Decoder().decode_lines(dim_zero_cat(self.lines).cpu().numpy().tobytes()))
        return [rows[id_] for id_ in sorted(rows, key=repr)]


class TokenAccuracy(_RowMetric):
    """How often the likeliest next word is the reference's, given the reference's earlier words."""

    def update(self, image_ids: Ids, correct: Tensor, tokens: Tensor, groups: Sequence[int]) -> None:
        """`correct` and `tokens` are counts for each image: [images]."""
        self._add(image_ids, zip(correct.tolist(), tokens.tolist(), groups, strict=True))

    def compute(self) -> dict[str, Tensor]:
        rows = np.array(self._rows())
        return _tensors(jackknife(lambda sums: {"token_accuracy": 100 * sums[0] / sums[1]}, rows[:, :2], rows[:, 2]))


class Rows[Row](_RowMetric):
    """The rows themselves, from all ranks."""

    def __init__(self, kind: type[Row]) -> None:
        super().__init__()
        self._kind = kind

    def update(self, ids: Ids, rows: Sequence[Row]) -> None:
        self._add(ids, rows)

    def compute(self) -> list[Row]:
        return [msgspec.convert(row, self._kind) for row in self._rows()]


def _tensors(estimates: dict[str, Estimate]) -> dict[str, Tensor]:
    return {name: torch.tensor(value, dtype=torch.float64) for name, value in flat(estimates).items()}
