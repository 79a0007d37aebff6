"""The scores as torchmetrics metrics.

Each keeps a row an item and scores all rows at the end, because CIDEr can't be averaged over batches. Rows have
ids, so an item that a distributed sampler repeats counts once.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from vqa_enrich.metrics.captions import caption_scores
from vqa_enrich.metrics.vqa import Graded, credit, vqa_scores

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

    def update(self, image_ids: Ids, captions: Sequence[str], references: Sequence[Sequence[str]]) -> None:
        self._add(image_ids, zip(captions, references, strict=True))

    def compute(self) -> dict[str, Tensor]:
        return _tensors(caption_scores(*zip(*self._rows(), strict=True)))


class TokenAccuracy(_RowMetric):
    """How often the likeliest next word is the reference's, given the reference's earlier words."""

    def update(self, image_ids: Ids, correct: Tensor, tokens: Tensor) -> None:
        """`correct` and `tokens` are counts for each image: [images]."""
        self._add(image_ids, zip(correct.tolist(), tokens.tolist(), strict=True))

    def compute(self) -> Tensor:
        correct, tokens = torch.tensor(self._rows(), dtype=torch.float64).sum(0)
        return 100 * correct / tokens


class VQAAccuracy(_RowMetric):
    """`accuracy`, `accuracy/<answer type>` and `question_type/<question type>`."""

    def update(
        self,
        question_ids: Ids,
        predictions: Sequence[str],
        answers: Sequence[Sequence[str]],
        answer_types: Sequence[str],
        question_types: Sequence[str],
    ) -> None:
        credits = map(credit, predictions, answers)
        self._add(question_ids, map(Graded, credits, map(len, answers), answer_types, question_types))

    def compute(self) -> dict[str, Tensor]:
        scores = vqa_scores([Graded(*row) for row in self._rows()])
        return _tensors(
            {"accuracy": scores.overall}
            | {f"accuracy/{name}": value for name, value in scores.by_answer_type.items()}
            | {f"question_type/{name}": value for name, value in scores.by_question_type.items()}
        )


def headline(scores: dict[str, float]) -> dict[str, float]:
    """All but the scores by question type, whose 65 rows or curves would bury the others."""
    return {name: value for name, value in scores.items() if not name.startswith("question_type/")}


def _tensors(scores: dict[str, float]) -> dict[str, Tensor]:
    return {name: torch.tensor(value, dtype=torch.float64) for name, value in scores.items()}
