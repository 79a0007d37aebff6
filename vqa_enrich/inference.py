"""A checkpoint put to work on photos and questions."""

from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from typing import NamedTuple, overload

import numpy as np
import torch
from PIL import Image

from vqa_enrich.captioning.frozen import FrozenCaptioner
from vqa_enrich.checkpoint import Checkpoint
from vqa_enrich.errors import UserError
from vqa_enrich.hardware import best_device
from vqa_enrich.nmn.inputs import EncodedQuestions
from vqa_enrich.nmn.layouts import check_question, make_layout
from vqa_enrich.nmn.network import NMN, NMNInput
from vqa_enrich.nmn.parsing import parse_questions
from vqa_enrich.vision.encoder import FrozenEncoder
from vqa_enrich.vision.images import ImageSource

_ALTERNATIVES = 4


class Alternative(NamedTuple):
    answer: str
    confidence: float


class Answer(NamedTuple):
    answer: str
    confidence: float  # the softmax probability
    alternatives: list[Alternative]  # the next best answers
    layout: str
    caption: str | None  # the text that the model read, if it reads captions


class TrainedModel:
    def __init__(self, path: str | PathLike[str], device: str | None = None) -> None:
        self._checkpoint = Checkpoint.read(path)
        self._device = torch.device(device) if device else best_device()
        captioner = self._checkpoint.captioner()
        self._captioner = FrozenCaptioner(captioner, self._device) if captioner else None
        self._nmn: NMN | None = None
        if self._checkpoint.manifest.task == "vqa":
            self._nmn = nmn = self._checkpoint.network().to(self._device).eval()
            self._encoder = FrozenEncoder(nmn.settings.encoder, self._device)
            if self._captioner and self._captioner.encoder.identity == self._encoder.identity:
                self._encoder = self._captioner.encoder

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
        for features in self._captioner.encoder.encode(images):
            yield from self._captioner.caption(features)

    @torch.no_grad()
    def ask(self, image: ImageSource, question: str) -> Answer:
        if self._nmn is None:
            raise UserError(
                f"{self._checkpoint.source} holds a captioner, which answers no questions. "
                "Name a checkpoint from `make train-vqa`, such as runs/vqa.ckpt."
            )
        check_question(question)
        (features,) = self._encoder.encode([image])
        caption = None
        if self._captioner:
            shared = self._captioner.encoder is self._encoder
            caption = self._captioner.caption(features)[0] if shared else self.caption(image)
        layout = make_layout(parse_questions([question])[0], self._nmn.settings.layout)

        first = np.zeros(1, np.int64)
        encoded = EncodedQuestions(self._nmn, [question], [layout], [caption or ""])
        batch = encoded.batch(features, images=first, questions=first, image=first)
        probabilities = self._nmn(NMNInput(*(tensor.to(self._device) for tensor in batch)))[0].softmax(0)
        confidences, places = probabilities.sort(descending=True, stable=True)
        best, *others = (
            Alternative(self._nmn.answers[place], confidence)
            for place, confidence in zip(places[: 1 + _ALTERNATIVES].tolist(), confidences.tolist(), strict=False)
        )
        return Answer(*best, others, str(layout), caption)
