"""A module of your own: `locate` reads where the layout's map lies, for questions such as "Where is the cat?"

make train-vqa ARGS="--plugin examples/locate.py --model.network.parts='[{name: Locate}]'"
"""

import torch
from torch import Tensor, nn

import vqa_enrich
from vqa_enrich.nmn.parts.base import Blueprint, Part, Trace


@vqa_enrich.register
class Locate(Part):
    coordinates: Tensor

    def __init__(self, blueprint: Blueprint, hidden: int = 32) -> None:
        super().__init__(blueprint)
        if blueprint.settings.read_cells != "modules":
            raise vqa_enrich.UserError("Locate reads the modules' map. Set --model.network.read_cells=modules.")
        side = torch.linspace(-1, 1, blueprint.settings.encoder.grid)
        self.register_buffer("coordinates", torch.cartesian_prod(side, side), persistent=False)  # [cells, 2]
        self.read = nn.Sequential(nn.Linear(2, hidden), nn.ReLU(), nn.Linear(hidden, blueprint.width))
        self.gate = nn.Linear(blueprint.question_width, 1)  # learns which questions ask for a place

    def evidence(self, trace: Trace) -> Tensor:
        assert trace.maps
        centre = trace.maps.joint.softmax(1) @ self.coordinates
        return self.gate(trace.question).sigmoid() * self.read(centre)
