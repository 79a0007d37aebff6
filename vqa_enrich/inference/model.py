"""What `vqa_enrich.load` gives."""

import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, tee
from os import PathLike
from typing import Any, overload

import torch
from PIL import Image

from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.hardware import best_device, gpu_fault
from vqa_enrich.inference.answering import Answer, Query, answer_queries
from vqa_enrich.inference.explanation import Explanation
from vqa_enrich.inference.viewing import View, Viewer
from vqa_enrich.inputs.cache import MemoryCache
from vqa_enrich.nmn.choices import offer_of, scores_new_answers
from vqa_enrich.nmn.network import NMN
from vqa_enrich.preprocessing.questions import QuestionPreprocessor
from vqa_enrich.programs.layouts import check_question
from vqa_enrich.sources.captioner import FrozenCaptioner
from vqa_enrich.streams import in_batches
from vqa_enrich.vision.images import ImageSource, require_files

log = logging.getLogger(__name__)

_QUESTIONS_AT_ONCE = 96


class TrainedModel:
    """A captioner or a VQA model, ready for use. Threads may share one."""

    def __init__(
        self,
        path: str | PathLike[str],
        device: str | None = None,
        index: str | PathLike[str] | None = None,
        replier: str | PathLike[str] | None = None,
    ) -> None:
        checkpoint, place = Checkpoint.read(path), torch.device(device) if device else best_device()
        if replier:
            checkpoint = checkpoint.with_replier(str(replier))
        if not device and (fault := gpu_fault()):
            log.warning("%s Running on the CPU.", fault)
        self._source, self._lock = checkpoint.source, threading.RLock()
        self.answers_questions = checkpoint.manifest.task == "vqa"
        self.answers_alone = False  # whether `ask` needs no caption from its caller
        if self.answers_questions:
            self._preprocessor = QuestionPreprocessor.of(checkpoint, place, str(index) if index else None)
            self._network: NMN = checkpoint.network().to(place).eval()
            readers, captioner = self._preprocessor.image_readers, self._preprocessor.sources.captioner
            self.answers_alone = bool(captioner) or not self._network.settings.use_caption
        else:
            captioner = FrozenCaptioner(checkpoint, place)
            readers = [captioner.reads]
        self.writes_captions = captioner is not None

        caption = partial(captioner.captions, cache=MemoryCache()) if captioner else None
        self._viewer = self._captioning = Viewer(readers, caption, place, self._lock)
        if captioner and len(readers) > 1:  # a caption alone needs one of them
            self._captioning = Viewer([captioner.reads], caption, place, self._lock)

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
        """An answer for each (image, question) or (image, question, choices, caption), or its error in its place."""
        network = self._require_network()
        for batch in in_batches(self._with_views(Query(*query) for query in queries), _QUESTIONS_AT_ONCE):
            usable = [pair for pair in batch if not isinstance(pair, UserError)]
            with self._lock:
                found = answer_queries(network, self._preprocessor, *zip(*usable, strict=True)) if usable else None
            answers = iter(found.answers if found else ())
            yield from (pair if isinstance(pair, UserError) else next(answers) for pair in batch)

    def explain(
        self, image: ImageSource, question: str, choices: Sequence[str] = (), caption: str | None = None
    ) -> Explanation:
        """The answer, with where each module looked and which of the caption's words counted."""
        query = _or_raise(self._checked(Query(image, question, choices, caption)))
        require_files([image])
        (view,) = map(_or_raise, self._viewer.view([image]))
        with self._lock:
            answered = answer_queries(self._network, self._preprocessor, [query], [view])
        return Explanation.of(query, answered, self._preprocessor.tokenizer)

    def load_all_parts(self) -> None:
        """Pretrained parts are otherwise fetched and loaded by the first call that needs each."""
        photo = Image.new("RGB", (8, 8))
        if self.answers_questions:  # the text tower is for words that training lacked
            choices = ["zyzzyvaq"] * scores_new_answers(self._require_network())
            self.ask(photo, "Is the zyzzyvaq near the dog?", choices, None if self.answers_alone else "a photo")
            if self._preprocessor.replier:
                self._preprocessor.replier.load()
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
        network = self._require_network()
        if isinstance(query.choices, str) or not all(isinstance(c, str) and c.strip() for c in query.choices):
            raise UserError(f"The choices are {query.choices!r}. Give a list of texts, none of them empty.")
        if (new := offer_of(network.classes, query.choices, as_typed=True).new) and not scores_new_answers(network):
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

    def _require_network(self) -> NMN:
        if not self.answers_questions:
            raise UserError(
                f"{self._source} holds a captioner, which answers no questions. "
                "Name a checkpoint from `make train-vqa`, such as runs/vqa.ckpt."
            )
        return self._network


def _or_raise[Result](result: Result | UserError) -> Result:
    if isinstance(result, UserError):
        raise result
    return result
