"""Runs a batch's programs. Each group of like steps is one call of a module, whichever questions they belong to."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from vqa_enrich.nmn.batch import NMNInput
from vqa_enrich.nmn.doubts import Presupposition
from vqa_enrich.nmn.modules import things as logic
from vqa_enrich.nmn.modules.compare import Compare
from vqa_enrich.nmn.modules.count import NUMBERS, Count, compare_numbers, number
from vqa_enrich.nmn.modules.detect import Detector, Finds, Scene, Sought
from vqa_enrich.nmn.modules.relate import Place, Relate
from vqa_enrich.nmn.plans import Operation
from vqa_enrich.text.vocabulary import UNKNOWN


class Results(NamedTuple):
    """Of every step, in the rows that `Programs` names."""

    things: Tensor  # [rows, 5, cells]
    truths: Tensor  # log-odds [rows]
    numbers: Tensor  # log-probabilities [rows, 21]
    finds: Finds | None


class Interpreter(nn.Module):
    """Holds the modules that programs are made of."""

    def __init__(self, words: int, grid: int, channels: int, width: int) -> None:
        super().__init__()
        self.find = Detector(words, grid, channels, width)
        self.relate, self.place = Relate(grid, self.find.own_vectors.embedding_dim), Place(grid)
        self.compare, self.count = Compare(grid), Count()
        self.presupposition = Presupposition()

    def forward(self, batch: NMNInput, scene: Scene, vectors: Tensor) -> Results:
        """`vectors` has the leaves in the text tower's space, [questions, leaves, channels]."""
        assert batch.programs
        groups, finds = batch.programs.groups, None
        kept = [vectors.new_zeros(1, *shape) for shape in ((logic.CHANNELS, self.find.grid**2), (), (NUMBERS,))]
        sizes = [size for _, size in groups]
        for (code, _), instructions in zip(groups, batch.programs.instructions.split(sizes), strict=True):
            operation = Operation(code)
            if operation is Operation.FIND:  # all are in one group, since none has an input
                question, _, _, is_taught, leaf, is_definite, _ = instructions.unbind(1)
                sought = Sought(batch.image[question], batch.leaves[question, leaf], vectors[question, leaf])
                finds = Finds(question, leaf, is_definite.bool(), is_taught, sought, self.find(scene, sought))
                result = finds.detections.things
            else:
                result = self._run(operation, instructions, batch.leaves, *kept)
            kept[operation.gives] = torch.cat([kept[operation.gives], result])
        return Results(kept[0], kept[1], kept[2], finds)

    def _run(
        self,
        operation: Operation,
        instructions: Tensor,
        leaves: Tensor,
        things: Tensor,
        truths: Tensor,
        numbers: Tensor,
    ) -> Tensor:
        question, first, second, argument, leaf, is_definite, points = instructions.unbind(1)
        match operation:
            case Operation.PLACE:
                return self.place(argument)
            case Operation.RELATE:
                verb = self.find.own(leaves[question, leaf].where(leaf >= 0, UNKNOWN))
                return self.relate(things[first], argument, verb, is_definite.bool(), points)
            case Operation.PICK:
                return self.compare.pick(things[first], argument)
            case Operation.INTERSECT:
                return logic.intersect(things[first], things[second])
            case Operation.UNITE:
                return logic.unite(things[first], things[second])
            case Operation.COMPLEMENT:
                return logic.complement(things[first])
            case Operation.EXIST:
                return logic.exist(things[first])
            case Operation.VERIFY:
                return logic.verify(things[first], things[second])
            case Operation.COMPARE:
                return self.compare(things[first], things[second], argument)
            case Operation.COMPARE_NUMBERS:
                return compare_numbers(numbers[first], numbers[second], argument)
            case Operation.BOTH:
                return logic.both(truths[first], truths[second])
            case Operation.EITHER:
                return logic.either(truths[first], truths[second])
            case Operation.NEGATE:
                return -truths[first]
            case Operation.COUNT:
                return self.count(things[first])
        return number(argument)
