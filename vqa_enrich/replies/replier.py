"""Puts questions to the pretrained model, through the cache."""

from collections.abc import Sequence

import msgspec
import torch

from vqa_enrich.generative.model import PHOTO_READER, GenerativeModel
from vqa_enrich.generative.settings import ReplierSettings
from vqa_enrich.inputs.cache import Cache
from vqa_enrich.pretrained import find_pretrained
from vqa_enrich.replies.generation import Reply, generate_replies
from vqa_enrich.sources.base import Asked
from vqa_enrich.streams import in_batches

_VERSION = 1  # part of every cached reply's key: raise it when the same model would give another
_BRIEFLY = "{question} Give a very brief answer."
_READING = "Photo: {caption}.\nQuestion: {question}\nShort answer:"
_AT_ONCE = 32


class Replier:
    """A vision-language model is shown the photo, and a text model reads its caption."""

    def __init__(self, settings: ReplierSettings, device: torch.device) -> None:
        assert settings.name
        self._model = GenerativeModel(find_pretrained(settings.name, settings.revision), device)
        self.reads = PHOTO_READER if self._model.sees else None

    @property
    def identity(self) -> dict[str, object]:
        return self._model.identity | {"prompts": [_BRIEFLY, _READING, _VERSION]}

    def load(self) -> None:
        """Otherwise the first reply does."""
        blank = torch.zeros(1, PHOTO_READER.size, PHOTO_READER.size, 3, dtype=torch.uint8)
        self._model.generate(["What is it?"], blank if self.reads else None, 1)

    def replies(self, asked: Asked, captions: Sequence[str], cache: Cache, rows: Sequence[int]) -> list[Reply]:
        """To the questions in these rows. Each question has a caption."""
        about = [asked.photos.digests[image] for image in asked.image] if self.reads else captions
        keys = [msgspec.json.encode((about[row], asked.questions[row])).decode() for row in rows]
        table, row_of = cache.table("replies", self), dict(zip(keys, rows, strict=True))
        # A CPU gains more from encoding a photo once for all its questions than from a batch.
        at_once = 1 if self.reads and self._model.device.type == "cpu" else _AT_ONCE
        new = table.missing(keys)
        found = {key: msgspec.json.decode(table[key], type=Reply) for key in set(keys).difference(new)}
        for batch in in_batches(new, at_once):
            found |= zip(batch, self._write(asked, captions, [row_of[key] for key in batch], cache), strict=True)
            table.store({key: msgspec.json.encode(found[key]) for key in batch})
        return [found[key] for key in keys]

    def _write(self, asked: Asked, captions: Sequence[str], rows: list[int], cache: Cache) -> list[Reply]:
        questions = [asked.questions[row] for row in rows]
        questions = [_BRIEFLY.format(question=text) for text in questions] if self._model.chats else questions
        if not self.reads:
            texts = zip((captions[row].rstrip(". ") for row in rows), questions, strict=True)
            return generate_replies(self._model, [_READING.format(caption=c, question=q) for c, q in texts], None)
        photos = asked.photos.subset([asked.image[row] for row in rows]).tensors(self.reads, cache)
        return generate_replies(self._model, questions, photos.read(range(len(rows))))
