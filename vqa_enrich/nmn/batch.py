"""What a module network reads."""

from typing import NamedTuple

import torch
from torch import Tensor


class NMNInput(NamedTuple):
    features: Tensor  # [images, 1 + cells, channels], with no channels if the network uses none
    image: Tensor  # [questions]: each question's row in `features`, in rising order
    captions: Tensor  # [captions, length]: what the text sources wrote
    caption: Tensor  # [questions]: each question's row in `captions`
    words: Tensor  # [questions, length]
    sentence: Tensor  # [questions, sentence width]: the pretrained encoder's vector
    leaves: Tensor  # [questions, leaves]
    new_leaf_vectors: Tensor  # [questions, leaves, channels]: the text tower's where a leaf is unknown, and else zeros
    measured: Tensor  # bool [questions]: whether the root is `measure`
    knowledge: Tensor  # [questions, article width]: the mean of the articles' vectors, or zeros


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
