"""What a module network reads."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Programs(NamedTuple):
    """All the instructions of a batch's programs, sorted into groups that have one depth and one operation.

    Results are kept in a list for each type, in that order. A row is a place in such a list, and row 0 is a blank.
    """

    groups: tuple[tuple[int, int], ...]  # each one's operation and size
    instructions: Tensor  # [instructions, 7]: its question, its inputs' rows, and an `Instruction`'s arguments
    rows: Tensor  # [instructions]: of their results, in the plans' own order
    verdict: Tensor  # [questions]
    is_negated: Tensor  # bool [questions]: whether the classifier reads the question without its "not"
    truths: Tensor  # [questions, options]: the rows of a claim, or of each option's
    number: Tensor  # [questions]: a count's row
    focus: Tensor  # [questions]: the row of the things that are described or counted
    outcomes: Tensor  # [questions, 21]: each one's place among the answers, or else NEW_ANSWER or NO_ANSWER
    is_anchor: Tensor  # bool [questions, leaves]: whether the leaf only helps to find the focus


NEW_ANSWER, NO_ANSWER = -1, -2


class Lessons(NamedTuple):
    """Words to look for in each of a batch's photos, with the boxes of what should be found."""

    words: Tensor  # [images, words]: among the leaves
    boxes: Tensor  # [images, boxes, 4]: left, top, width and height, as shares of the photo
    members: Tensor  # bool [images, words, boxes]: whether the box holds such a thing
    is_labelled: Tensor  # bool [images]: if not, its lack of boxes says nothing


class NMNInput(NamedTuple):
    features: Tensor  # [images, 1 + cells, channels], then any patches for tuned layers; or no channels
    image: Tensor  # [questions]: each question's row in `features`, in rising order
    captions: Tensor  # [captions, length]: what the text sources wrote
    caption: Tensor  # [questions]: each question's row in `captions`
    words: Tensor  # [questions, length]
    sentence: Tensor  # [questions, sentence width]: the pretrained encoder's vector
    leaves: Tensor  # [questions, leaves]
    new_leaf_vectors: Tensor  # [questions, leaves, channels]: the text tower's where a leaf is unknown, and else zeros
    measured: Tensor  # bool [questions]: whether the root is `measure`
    knowledge: Tensor  # [questions, article width]: the mean of the articles' vectors, or zeros
    programs: Programs | None = None

    def map(self, change: Callable[[Tensor], Tensor]) -> "NMNInput":
        """With each tensor changed, as by a move to a GPU."""
        return map_tensors(self, change)


def map_tensors(record: Any, change: Callable[[Tensor], Tensor]) -> Any:
    """Of a named tuple, and of any that it holds."""
    if hasattr(record, "_fields"):
        return record._make(map_tensors(field, change) for field in record)
    return change(record) if isinstance(record, Tensor) else record


def times_own_image(rows: Tensor, matrices: Tensor, image: Tensor) -> Tensor:
    """[questions, ..., m] times the [images, m, n] of each question's image, sorted [questions] -> [questions, ..., n].

    On a CPU the rows are gathered by image, since a copy of the cells for each question would be far larger. A GPU
    copies sooner than it could tell the host how many questions an image has.
    """
    if not rows.is_cpu:
        return torch.einsum("q...m,qmn->q...n", rows, matrices[image]).float()
    turn = torch.arange(len(image), device=image.device) - torch.searchsorted(image, image)
    by_image = rows.new_zeros(len(matrices), int(turn.max()) + 1, *rows.shape[1:]).index_put((image, turn), rows)
    with torch.autocast("cpu", enabled=False):  # a CPU would compile a bfloat16 kernel for each shape
        products = by_image.flatten(1, -2).float() @ matrices.float()
    return products.unflatten(1, by_image.shape[1:-1])[image, turn].float()
