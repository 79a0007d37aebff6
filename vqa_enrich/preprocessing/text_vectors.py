"""Texts -> a pretrained model's vectors, through the cache."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from vqa_enrich.inputs.cache import Cache, batched
from vqa_enrich.text.sentences import QuestionVectors
from vqa_enrich.vision.encoder import FrozenEncoder
from vqa_enrich.vision.text_space import prompt

_TEXTS_AT_ONCE = 128


class WordVectors:
    """An encoder's text tower, asked for a photo of each word."""

    def __init__(self, encoder: FrozenEncoder) -> None:
        self._encoder = encoder

    @property
    def identity(self) -> dict[str, object]:
        model = {key: value for key, value in self._encoder.identity.items() if key in ("name", "revision", "family")}
        return model | {"precision": str(self._encoder.dtype).removeprefix("torch."), "prompt": prompt("*")}

    def encode(self, words: Sequence[str]) -> Tensor:
        assert self._encoder.text_tower
        return self._encoder.text_tower.encode(list(map(prompt, words)))


def cached_vectors(model: WordVectors | QuestionVectors, texts: Sequence[str], cache: Cache, label: str) -> Tensor:
    """float16 [texts, width]."""

    def encode(batch: list[str]) -> Iterable[bytes]:
        return (vector.numpy().tobytes() for vector in model.encode(batch).detach().half().cpu())

    table = cache.table("text_vectors", model)
    table.fill(texts, batched(encode, _TEXTS_AT_ONCE), _TEXTS_AT_ONCE, label)
    return torch.from_numpy(table.arrays(texts).read(range(len(texts))).view(np.float16))
