"""Scores answers in the text tower's space, where an answer that training rarely met has a meaning too."""

import torch
from torch import Tensor, nn

from vqa_enrich.nmn.parts.base import Blueprint, Part, Trace

_PREDICTION_WEIGHT = 0.1  # beside the photo's own vectors


class AnswerMatch(Part):
    """Each answer's text vector, times a gated sum of the photo's vectors and one that the fused vector predicts."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        # The whole photo tells the sport, and the found cells the shirt's colour.
        self.gate = nn.Linear(blueprint.width, 1 + blueprint.settings.use_open_modules)
        self.predict = nn.Linear(blueprint.width, blueprint.channels, bias=False)

    def logits(self, trace: Trace, hidden: Tensor) -> Tensor:
        assert trace.text_space
        space = trace.text_space
        trace.views = [space.from_pooled(trace.pooled)]
        if trace.attended is not None:
            trace.views.append(space.from_cells(trace.attended))
        seen = (self.gate(hidden).unsqueeze(2) * torch.stack(trace.views, 1)).sum(1)
        trace.expected = expected = seen + _PREDICTION_WEIGHT * self.predict(hidden)
        return expected @ space.vectors.T
