"""The scores as torchmetrics metrics.

Each keeps a row an item and scores all rows at the end, because CIDEr can't be averaged over batches. Rows have
ids, so an item that a distributed sampler repeats counts once. Scores come flat, each with its interval and count.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from types import MappingProxyType
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from vqa_enrich.metrics.captions import caption_scores
from vqa_enrich.metrics.intervals import Estimate, flat
from vqa_enrich.metrics.jackknife import jackknife
from vqa_enrich.metrics.vqa import Graded, vqa_scores

Ids = Sequence[int | str]


class _RowMetric(Metric):
    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    lines: list[Tensor]  # JSON Lines as bytes, since ranks can gather tensors only

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.add_state("lines", default=[], dist_reduce_fx="cat")

    def _add(self, ids: Ids, rows: Iterable[Sequence[object]]) -> None:
        lines = msgspec.json.Encoder().encode_lines(zip(ids, rows, strict=True))
        self.lines.append(torch.frombuffer(bytearray(lines), dtype=torch.uint8).to(self.device))

    def _rows(self) -> list[list[Any]]:
        """In the order of their ids, so that not even a sum's rounding depends on the number of ranks."""
        rows = dict(msgspec.json.Decoder().decode_lines(dim_zero_cat(self.lines).cpu().numpy().tobytes()))
        return [rows[id_] for id_ in sorted(rows, key=repr)]


class CaptionScores(_RowMetric):
    """`bleu1` to `bleu4`, `rouge_l` and `cider`."""

    def update(
        self, image_ids: Ids, captions: Sequence[str], references: Sequence[Sequence[str]], groups: Sequence[int]
    ) -> None:
        self._add(image_ids, zip(captions, references, groups, strict=True))

    def compute(self) -> dict[str, Tensor]:
        return _tensors(caption_scores(*zip(*self._rows(), strict=True)))


class TokenAccuracy(_RowMetric):
    """How often the likeliest next word is the reference's, given the reference's earlier words."""

    def update(self, image_ids: Ids, correct: Tensor, tokens: Tensor, groups: Sequence[int]) -> None:
        """`correct` and `tokens` are counts for each image: [images]."""
        self._add(image_ids, zip(correct.tolist(), tokens.tolist(), groups, strict=True))

    def compute(self) -> dict[str, Tensor]:
        rows = np.array(self._rows())
        return _tensors(jackknife(lambda sums: {"token_accuracy": 100 * sums[0] / sums[1]}, rows[:, :2], rows[:, 2]))


class VQAAccuracy(_RowMetric):
    """`accuracy`, `accuracy/<answer type>` and `question_type/<question type>`."""

    regraded: Mapping[tuple[int, int], float] = MappingProxyType({})  # credits that replace others, by their keys

    def update(self, question_ids: Ids, graded: Sequence[Graded], keys: Sequence[tuple[int, int]] = ()) -> None:
        self._add(question_ids, zip_longest(graded, keys, fillvalue=()))

    def compute(self) -> dict[str, Tensor]:
        scores = vqa_scores([Graded(self.regraded.get(tuple(key), row[0]), *row[1:]) for row, key in self._rows()])
        return _tensors(
            {"accuracy": scores.overall}
            | {f"accuracy/{name}": value for name, value in scores.by_answer_type.items()}
            | {f"question_type/{name}": value for name, value in scores.by_question_type.items()}
        )


def _tensors(estimates: dict[str, Estimate]) -> dict[str, Tensor]:
    return {name: torch.tensor(value, dtype=torch.float64) for name, value in flat(estimates).items()}
