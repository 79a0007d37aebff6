"""Evidence from the photo as a whole, which no layout points at."""

from torch import Tensor, nn

from vqa_enrich.nmn.parts.base import Blueprint, Part, Trace


class WholeImage(Part):
    """The encoder's pooled vector, through a linear layer."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.project = nn.Sequential(
            nn.Dropout(blueprint.settings.dropout), nn.Linear(blueprint.channels, blueprint.width)
        )

    def evidence(self, trace: Trace) -> Tensor:
        return self.project(trace.pooled)
