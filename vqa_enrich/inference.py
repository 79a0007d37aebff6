"""A checkpoint put to work on photos and questions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import NamedTuple, overload

import numpy as np
import torch
from PIL import Image

from vqa_enrich.captioning.frozen import FrozenCaptioner
from vqa_enrich.checkpoint import Checkpoint
from vqa_enrich.errors import UserError
from vqa_enrich.hardware import best_device
from vqa_enrich.knowledge.index import KnowledgeIndex
from vqa_enrich.nmn.inputs import EncodedQuestions, FrozenVectors, distinct_leaves, no_features
from vqa_enrich.nmn.layouts import UNPARSED, check_question, make_layout
from vqa_enrich.nmn.network import NMN, NMNInput
from vqa_enrich.nmn.parsing import parse_questions
from vqa_enrich.nmn.ranking import Alternative, Ranking
from vqa_enrich.nmn.sentences import QuestionVectors
from vqa_enrich.vision.encoder import FrozenEncoder
from vqa_enrich.vision.images import ImageSource, require_files
from vqa_enrich.vision.text_space import prompt
from vqa_enrich.vision.text_tower import TextTower

_ALTERNATIVES = 4


class Answer(NamedTuple):
    answer: str
    confidence: float  # how often such an answer is right
    alternatives: list[Alternative]  # the next best answers
    layout: str | None  # the modules that ran, if it has any
    caption: str | None  # the text that the model read, if it reads captions
    articles: list[str]  # the titles of those that it read


class TrainedModel:
    def __init__(
        self, path: str | PathLike[str], device: str | None = None, index: str | PathLike[str] | None = None
    ) -> None:
        self._checkpoint = Checkpoint.read(path)
        self._device, self._index_folder = torch.device(device) if device else best_device(), index
        captioner = self._checkpoint.captioner()
        self._captioner = FrozenCaptioner(captioner, self._device) if captioner else None
        self._nmn: NMN | None = None
        self._encoder: FrozenEncoder | None = None
        if self._checkpoint.manifest.task == "vqa":
            self._nmn = self._checkpoint.network().to(self._device).eval()
        if self._nmn and self._nmn.settings.use_features:
            self._encoder = FrozenEncoder(self._nmn.settings.encoder, self._device)
            if (other := self._captioner and self._captioner.encoder) and other.identity == self._encoder.identity:
                self._encoder = other

    @overload
    def caption(self, images: ImageSource) -> str: ...  # type: ignore[overload-overlap]  # a str is iterable

    @overload
    def caption(self, images: Iterable[ImageSource]) -> list[str]: ...

    def caption(self, images: ImageSource | Iterable[ImageSource]) -> str | list[str]:
        """A caption for each path or PIL image, or one caption for one."""
        if isinstance(images, str | PathLike | Image.Image):
            return next(self.stream_captions([images]))
        return list(self.stream_captions(list(images)))

    def stream_captions(self, images: Sequence[ImageSource]) -> Iterator[str]:
        if self._captioner is None:
            raise UserError(
                f"{self._checkpoint.source} is a VQA model that was trained without a captioner. "
                "Name a captioner's checkpoint, such as runs/captioner.ckpt."
            )
        for batch in self._captioner.read(images):
            yield from self._captioner.caption(batch)

    @torch.no_grad()
    def ask(self, image: ImageSource, question: str, choices: Sequence[str] = (), caption: str | None = None) -> Answer:
        """With `choices`, the answer is the best of those. A `caption` is read instead of the captioner's."""
        if self._nmn is None:
            raise UserError(
                f"{self._checkpoint.source} holds a captioner, which answers no questions. "
                "Name a checkpoint from `make train-vqa`, such as runs/vqa.ckpt."
            )
        check_question(question)
        require_files([image])
        settings = self._nmn.settings
        if caption is not None and not settings.use_caption:
            raise UserError(f"{self._checkpoint.source} reads no captions. Leave the caption out.")
        if caption is None and settings.use_caption and not self._captioner:
            raise UserError(
                f"{self._checkpoint.source} was trained on captions from a file, and has no captioner. "
                "Give the photo's caption with --caption."
            )
        parse = parse_questions([question])[0] if settings.use_parse else UNPARSED
        layout = make_layout(parse, settings.layout)
        hits = self._index.search(parse.nouns) if settings.use_knowledge else []
        vectors = FrozenVectors(
            self._sentences.encode([question]) if settings.sentence.name else None,
            self._tower.encode(list(map(prompt, distinct_leaves([layout])))) if self._tower else None,
            torch.from_numpy(self._index.mean_vector(hits)[None]) if settings.use_knowledge else None,
        )
        (features,) = self._encoder.encode([image]) if self._encoder else [no_features(1)]
        if caption is None and self._captioner:
            shared = self._encoder and self._captioner.encoder is self._encoder
            caption = self._captioner.caption(features)[0] if shared else self.caption(image)

        first = np.zeros(1, np.int64)
        encoded = EncodedQuestions(self._nmn, [question], [layout], [caption or ""], vectors)
        batch = encoded.batch(features, images=first, questions=first, image=first)
        logits = self._nmn(NMNInput(*(tensor.to(self._device) for tensor in batch)))
        ((best, *others),) = Ranking(self._nmn, logits, [choices]).best(1 + _ALTERNATIVES)
        modules = str(layout) if settings.read_cells == "modules" else None
        return Answer(*best, others, modules, caption, [hit.title for hit in hits])

    @cached_property
    def _sentences(self) -> QuestionVectors:
        return QuestionVectors(self._checkpoint.settings().sentence, self._device)

    @cached_property
    def _tower(self) -> TextTower | None:
        return self._encoder.text_tower() if self._encoder and self._checkpoint.settings().use_open_modules else None

    @cached_property
    def _index(self) -> KnowledgeIndex:
        """Opened by the first question, since captions don't need it."""
        stored = self._checkpoint.settings().knowledge
        return KnowledgeIndex(replace(stored, index=str(self._index_folder or stored.index)))
