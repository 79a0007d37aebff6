"""What a model gave for each scored question or photo."""

import os
from typing import Any

import msgspec

from vqa_enrich.metrics.captions import rouge_l
from vqa_enrich.metrics.vqa import Graded

# A `ModuleMap` in plain values, which ranks can exchange.
PlainMap = tuple[str, list[list[float]], str, float | None]


class AnswerRow(msgspec.Struct, array_like=True, gc=False):
    group: int
    position: int
    id: int | str
    path: bytes  # of its photo, and maybe no valid text
    question: str
    truths: tuple[str, ...]
    votes: int
    answer_type: str
    question_type: str
    program: str
    doubts: list[str]
    candidates: list[tuple[str, float]]  # with their credits. There are several where a replier was asked.
    maps: list[PlainMap]  # of the surest mistakes alone
    place: int = 0  # the answer's among the candidates, once the network is calibrated
    confidence: float = 0

    @property
    def photo(self) -> str:
        return os.fsdecode(self.path)

    @property
    def answer(self) -> str:
        return self.candidates[self.place][0]

    @property
    def credit(self) -> float:
        return self.candidates[self.place][1]

    @property
    def graded(self) -> Graded:
        return Graded(self.credit, self.votes, self.answer_type, self.question_type, self.group)

    def columns(self) -> dict[str, Any]:
        return {
            "question": self.question,
            "truth": " | ".join(self.truths),
            "answer": self.answer,
            "confidence": self.confidence,
            "program": self.program,
            "credit": self.credit,
            "question_id": self.id,
            "answer_type": self.answer_type,
            "question_type": self.question_type,
        }


class CaptionRow(msgspec.Struct, array_like=True, gc=False):
    group: int
    id: int | str
    path: bytes  # of its photo, and maybe no valid text
    truths: list[str]
    caption: str

    @property
    def photo(self) -> str:
        return os.fsdecode(self.path)

    @property
    def credit(self) -> float:
        return rouge_l(self.caption, self.truths)

    def columns(self) -> dict[str, Any]:
        return {"truth": " | ".join(self.truths), "caption": self.caption, "rouge_l": self.credit, "image_id": self.id}


Prediction = AnswerRow | CaptionRow
