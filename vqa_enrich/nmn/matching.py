"""How well each answer's words fit the photo, by the image-text model's own measure.

A classifier must meet an answer many times to learn what it looks like. This term knows from the start.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize


def answer_prompt(answer: str) -> str:
    return f"a photo of {answer}."


class AnswerMatch(nn.Module):
    """Adds nothing until `fit`, and so nothing with an encoder that has no text tower."""

    vectors: Tensor
    usual: Tensor

    def __init__(self, answers: int, channels: int, width: int) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(answers, channels))
        self.register_buffer("usual", torch.zeros(answers))
        self.trust = nn.Linear(width, 1)  # the match bears on "What sport is this?", not on "Is it raining?"

    def fit(self, vectors: Tensor, batches: Iterable[Tensor]) -> None:
        """Takes the prompts' vectors [answers, channels] and training features [images, rows, channels]."""
        vectors = normalize(vectors.float())
        similarities = torch.cat([normalize(features[:, 0].float()) @ vectors.T for features in batches])
        usual = similarities.mean(0)  # some words fit every photo a little
        spread = (similarities - usual).std(correction=0).clamp(min=1e-3)
        self.vectors.copy_(vectors / spread)
        self.usual.copy_(usual / spread)

    def forward(self, pooled: Tensor, image: Tensor, hidden: Tensor) -> Tensor:
        """Raw [images, channels], [questions] and [questions, width] -> logits to add, [questions, answers]."""
        with torch.autocast(pooled.device.type, enabled=False):  # the differences are too fine for bfloat16
            match = normalize(pooled.float()) @ self.vectors.T - self.usual
        return self.trust(hidden) * match[image]
