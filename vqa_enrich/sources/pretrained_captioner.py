"""A pretrained captioner or vision-language model as a source of text."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import torch
from torch import Tensor

from vqa_enrich.checkpoints import exported
from vqa_enrich.checkpoints.hub import config_of, is_hub_id
from vqa_enrich.generative.model import PHOTO_READER, GenerativeModel
from vqa_enrich.inputs.cache import Cache
from vqa_enrich.inputs.photos import Photos
from vqa_enrich.pretrained import find_pretrained
from vqa_enrich.sources.base import Asked, TextSource

_PROMPT = "Describe this photo in one sentence."
_MOST_TOKENS = 48


class PretrainedCaptioner(TextSource):
    """Any transformers model that can describe a photo. What it was trained on is unknown."""

    reads = PHOTO_READER

    def __init__(self, name: str, revision: str | None = None, title: str | None = None) -> None:
        source = find_pretrained(name, revision)
        self._title = title or source.title
        self.reference = {"name": source.name, "revision": source.revision, "title": self._title}  # for a checkpoint
        self._model = GenerativeModel(source)
        self._model.require_captions()
        self.to(self.device)

    @property
    def title(self) -> str:
        return self._title

    def to(self, device: torch.device) -> None:
        self.device, self._model = device, GenerativeModel(self._model.source, device)
        self.identity = self._model.identity | {"prompt": _PROMPT, "tokens": _MOST_TOKENS}
        self.batch_size = 4 if device.type == "cpu" else 32

    def unload(self) -> None:
        self.to(self.device)

    def write(self, photos: Tensor, questions: Sequence[str]) -> list[str]:
        tokens = self._model.generate([_PROMPT * self._model.chats] * len(photos), photos, _MOST_TOKENS).sequences
        return [" ".join(text.split()) for text in self._model.tokenizer.batch_decode(tokens, skip_special_tokens=True)]

    def captions(self, photos: Photos, cache: Cache) -> list[str]:
        """One for each photo."""
        return self.texts(Asked(photos, [""] * len(photos.digests), range(len(photos.digests))), cache)


def is_pretrained(captioner: str | PathLike[str]) -> bool:
    """Whether this names a transformers model's folder or hub id, and not a checkpoint or an export."""
    if (path := Path(captioner).expanduser()).is_dir():
        config = path / exported.CONFIG
        return config.is_file() and not exported.is_config(config)
    return is_hub_id(captioner) and not exported.is_config(config_of(str(captioner)))
