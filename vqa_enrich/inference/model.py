"""What `vqa_enrich.load` gives."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, tee
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, overload

import torch
from PIL import Image

from vqa_enrich import exported
from vqa_enrich.captioning.frozen import FrozenCaptioner
from vqa_enrich.checkpoint import Checkpoint
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.hardware import best_device
from vqa_enrich.inference.answering import Answer, Answerer, Query
from vqa_enrich.inference.explanation import Explanation
from vqa_enrich.inference.viewing import View, Viewer
from vqa_enrich.nmn.choices import offer_of, scores_new_answers
from vqa_enrich.nmn.layouts import check_question
from vqa_enrich.streams import in_batches
from vqa_enrich.vision.encoder import FrozenEncoder
from vqa_enrich.vision.images import ImageSource, require_files

_QUESTIONS_AT_ONCE = 96

Result = TypeVar("Result")


class TrainedModel:
    """Threads may share one."""

    def __init__(
        self, path: str | PathLike[str], device: str | None = None, index: str | PathLike[str] | None = None
    ) -> None:
        checkpoint, place = Checkpoint.read(path), torch.device(device) if device else best_device()
        self._source, self._lock = checkpoint.source, threading.RLock()
        held = checkpoint.captioner()
        captioner = FrozenCaptioner(held, place) if held else None
        self.writes_captions, self.answers_questions = captioner is not None, checkpoint.manifest.task == "vqa"

        self.answers_alone = False  # whether `ask` needs no caption from its caller
        encoder, self._answerer = None, None
        if self.answers_questions:
            network = checkpoint.network()
            self.answers_alone = self.writes_captions or not network.settings.use_caption
            if network.settings.use_features:
                encoder = FrozenEncoder(network.settings.encoder, place)
                if (other := captioner and captioner.encoder) and other.identity == encoder.identity:
                    encoder = other
            tower = encoder.text_tower() if encoder and network.settings.use_text_space else None
            pipeline = Path(self._source, exported.PIPELINE).resolve() if Path(self._source).is_dir() else None
            self._answerer = Answerer(network, place, tower, pipeline, str(index) if index else None)
        self._viewer = self._captioning = Viewer(encoder, captioner, self._lock)
        if captioner and encoder not in (None, captioner.encoder):  # a caption alone needs one encoder
            self._captioning = Viewer(None, captioner, self._lock)

    @overload
    def caption(self, images: ImageSource) -> str: ...  # type: ignore[overload-overlap]  # a str is iterable

    @overload
    def caption(self, images: Iterable[ImageSource]) -> list[str]: ...

    def caption(self, images: ImageSource | Iterable[ImageSource]) -> str | list[str]:
        """A caption for each path or PIL image, or one caption for one."""
        if isinstance(images, str | PathLike | Image.Image):
            require_files([images])
            return self.caption([images])[0]
        return list(map(_or_raise, self.stream_captions(images)))

    def stream_captions(self, images: Iterable[ImageSource]) -> Iterator[str | UserError]:
        """In order, a batch at a time. A photo that can't be read gives its error, and the others go on."""
        if not self.writes_captions:
            raise UserError(
                f"{self._source} is a VQA model that was trained without a captioner. "
                "Name a captioner's checkpoint, such as runs/captioner.ckpt."
            )
        return (view if isinstance(view, UserError) else str(view.caption) for view in self._captioning.view(images))

    @overload
    def ask(  # type: ignore[overload-overlap]
        self, image: ImageSource, question: str, choices: Sequence[str] = (), caption: str | None = None
    ) -> Answer: ...

    @overload
    def ask(
        self, image: ImageSource, question: Iterable[str], choices: Sequence[str] = (), caption: str | None = None
    ) -> list[Answer]: ...

    def ask(
        self, image: ImageSource, question: str | Iterable[str], choices: Sequence[str] = (), caption: str | None = None
    ) -> Answer | list[Answer]:
        """An answer for each question, or one for one.

        With `choices`, the answer is the best of those. A `caption` is read instead of the captioner's.
        """
        if isinstance(question, str):
            return self.ask(image, [question], choices, caption)[0]
        queries = [_or_raise(self._checked(Query(image, text, choices, caption))) for text in question]
        require_files([image])
        return list(map(_or_raise, self.stream_answers(queries)))

    def stream_answers(self, queries: Iterable[tuple[Any, ...]]) -> Iterator[Answer | UserError]:
        """Takes (image, question) or (image, question, choices, caption). A bad one gives its error in its place."""
        answerer = self._require_answerer()
        for batch in in_batches(self._with_views(Query(*query) for query in queries), _QUESTIONS_AT_ONCE):
            sound = [pair for pair in batch if not isinstance(pair, UserError)]
            with self._lock:
                answers = iter(answerer.answer(*zip(*sound, strict=True)).answers if sound else ())
            yield from (pair if isinstance(pair, UserError) else next(answers) for pair in batch)

    def explain(
        self, image: ImageSource, question: str, choices: Sequence[str] = (), caption: str | None = None
    ) -> Explanation:
        """The answer, with where each module looked and which of the caption's words counted."""
        query = _or_raise(self._checked(Query(image, question, choices, caption)))
        require_files([image])
        (view,) = map(_or_raise, self._viewer.view([image]))
        answerer = self._require_answerer()
        with self._lock:
            answered = answerer.answer([query], [view])
        return Explanation.of(query, answered, answerer.network.tokenizer)

    def load_all_parts(self) -> None:
        """Pretrained parts are otherwise fetched and loaded by the first call that needs each."""
        photo = Image.new("RGB", (8, 8))
        if self.answers_questions:  # the text tower is for words that training lacked
            choices = ["zyzzyvaq"] * scores_new_answers(self._require_answerer().network)
            self.ask(photo, "Is the zyzzyvaq near the dog?", choices, None if self.answers_alone else "a photo")
        else:
            self.caption(photo)

    def _with_views(self, queries: Iterable[Query]) -> Iterator[tuple[Query, View] | UserError]:
        runs = groupby(queries, lambda query: id(query.image) if isinstance(query.image, Image.Image) else query.image)
        groups, ahead = tee(list(group) for _, group in runs)
        for group, view in zip(groups, self._viewer.view(group[0].image for group in ahead), strict=True):
            for query in map(self._checked, group):
                yield query if isinstance(query, UserError) else view if isinstance(view, UserError) else (query, view)

    def _checked(self, query: Query) -> Query | UserError:
        """A bad question is given as its error. What no query of this kind could get past is raised."""
        network = self._require_answerer().network
        if isinstance(query.choices, str) or not all(isinstance(c, str) and c.strip() for c in query.choices):
            raise UserError(f"The choices are {query.choices!r}. Give a list of texts, none of them empty.")
        if (new := offer_of(network, query.choices, as_typed=True).new) and not scores_new_answers(network):
            raise UserError(
                f"{self._source} never learnt the answer {some_of(new)}, and has no text tower to score a new one by. "
                "Leave that out of the choices, or use a model of the default recipe."
            )
        if query.caption is not None and not network.settings.use_caption:
            raise UserError(f"{self._source} reads no captions. Leave the caption out.")
        if query.caption is None and not self.answers_alone:
            raise UserError(
                f"{self._source} was trained on captions from a file, and has no captioner. "
                "Give the photo's caption with --caption."
            )
        try:
            check_question(query.question)
        except UserError as fault:
            return fault
        return query

    def _require_answerer(self) -> Answerer:
        if self._answerer is None:
            raise UserError(
                f"{self._source} holds a captioner, which answers no questions. "
                "Name a checkpoint from `make train-vqa`, such as runs/vqa.ckpt."
            )
        return self._answerer


def _or_raise(result: Result | UserError) -> Result:
    if isinstance(result, UserError):
        raise result
    return result
