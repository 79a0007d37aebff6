"""The executor of a network that has programs. A question without one is the special case that `OpenExecutor` runs."""

import torch
from torch import Tensor

from vqa_enrich.nmn.interpreter import Interpreter
from vqa_enrich.nmn.modules.find import Leaves
from vqa_enrich.nmn.modules.things import THERE
from vqa_enrich.nmn.parts.base import Blueprint, Trace
from vqa_enrich.nmn.parts.executor import OpenExecutor


class ProgramExecutor(OpenExecutor):
    """Runs the programs, and has `describe` look at what they have found."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        settings = blueprint.settings
        sizes = settings.encoder.grid, blueprint.channels, settings.modules.find_width
        self.interpreter = Interpreter(len(blueprint.leaves), *sizes)

    def _focus(self, trace: Trace, leaves: Leaves) -> tuple[Tensor, Tensor]:
        programs = trace.batch.programs
        assert programs and trace.text_space
        trace.scene = self.interpreter.find.read(trace.features, trace.text_space)
        with trace.full_precision():  # logarithms of probabilities near 1 need it
            trace.results = self.interpreter(trace.batch, trace.scene, leaves.vectors.float())
        focus = trace.results.things[programs.focus, THERE]
        if self.training:  # a batch seldom needs every module, and DDP needs a gradient for every weight
            focus = focus + 0 * torch.stack([weight.sum() for weight in self.interpreter.parameters()]).sum()
        return focus - focus.amax(1, keepdim=True), programs.is_anchor
