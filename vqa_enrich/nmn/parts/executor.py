"""Runs a batch of different layouts as one graph.

An absent leaf is a zero in the sum of the maps' logarithms. Both roots run on every question, and a mask says where
`measure` counts.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from vqa_enrich.metrics.answers import normalize_answer
from vqa_enrich.nmn.modules.describe import Describe
from vqa_enrich.nmn.modules.find import Find, Leaves, OpenFind
from vqa_enrich.nmn.modules.intersect import SoftAnd, intersect
from vqa_enrich.nmn.modules.measure import Measure, OpenMeasure
from vqa_enrich.nmn.parts.base import Blueprint, Maps, Part, Trace
from vqa_enrich.nmn.recurrent import word_vectors
from vqa_enrich.text.vocabulary import PAD

_TEXT_WEIGHT = 0.5  # of the text tower's vector in a leaf's query, beside the leaf's own


class Executor(Part):
    """The paper's modules. The root is either `describe` or `measure`."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        settings, channels = blueprint.settings, blueprint.channels
        self.find = Find(len(blueprint.leaves), channels, settings.modules.find_width)
        self.describe = Describe(channels, blueprint.width, settings.dropout)
        self.measure = Measure(blueprint.cells, blueprint.width)

    def evidence(self, trace: Trace) -> Tensor:
        batch, cells = trace.batch, trace.cells
        finds = self.find(cells, batch.image, batch.leaves)
        attention = intersect(finds, batch.leaves != PAD)
        described, _ = self.describe(attention, cells, batch.image)
        trace.maps = Maps(finds, attention)
        return torch.where(batch.measured.unsqueeze(1), self.measure(attention), described)


class OpenExecutor(Part):
    """The modules for any word. `describe` always counts, and `measure` is added to it."""

    leaf_vectors: Tensor  # the text tower's, so that `ask` loads the tower for new words only
    is_yes: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        settings, channels, leaves = blueprint.settings, blueprint.channels, len(blueprint.leaves)
        find_width = settings.modules.find_width
        self.own_vectors = word_vectors(leaves, find_width, scale=0.1)  # all that an encoder with no text tower has
        self.ranks = nn.Parameter(0.1 * torch.randn(settings.layout.max_leaves, find_width))
        self.from_text = nn.Linear(channels, find_width)
        self.from_question = nn.Linear(blueprint.question_width, find_width)
        self.find = OpenFind(blueprint.cells, channels, find_width)
        self.intersect = SoftAnd(find_width, blueprint.width)
        self.describe = Describe(channels, blueprint.width, settings.dropout)
        self.measure = OpenMeasure(blueprint.cells, find_width, blueprint.width)
        self.register_buffer("leaf_vectors", torch.zeros(leaves, channels, dtype=torch.float16))
        is_yes = torch.tensor([normalize_answer(answer) == "yes" for answer in blueprint.answers])
        self.register_buffer("is_yes", is_yes, persistent=False)

    def evidence(self, trace: Trace) -> Tensor:
        assert trace.text_space
        batch, cells = trace.batch, trace.cells
        vectors = self.leaf_vectors[batch.leaves] + batch.new_leaf_vectors  # one of the two is zero
        leaves = Leaves.matched(batch.leaves, vectors, trace.text_space, trace.features, batch.image)
        queries = self.own_vectors(leaves.ids) + _TEXT_WEIGHT * self.from_text(leaves.vectors)
        queries = queries + self.ranks[: queries.shape[1]] + self.from_question(trace.question).unsqueeze(1)

        found = self.find(cells, batch.image, queries, leaves)
        attention, report, trace.yes = self.intersect(found, queries, leaves, *self._focus(trace, leaves))
        described, trace.attended = self.describe(attention, cells, batch.image)
        trace.maps = Maps(logsigmoid(found), attention)
        return report + described + self.measure(attention, leaves.cell_matches[:, 0]) * batch.measured.unsqueeze(1)

    def logits(self, trace: Trace, hidden: Tensor) -> Tensor:
        assert trace.yes is not None
        return trace.yes * self.is_yes

    def _focus(self, trace: Trace, leaves: Leaves) -> tuple[Tensor, Tensor]:
        """A map [questions, cells] that narrows the `and`, and the leaves [questions, leaves] that it stands in for."""
        return torch.zeros_like(leaves.cell_matches[:, 0]), torch.zeros_like(leaves.ids, dtype=torch.bool)
