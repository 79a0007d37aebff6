"""The interface of a text source."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import torch
from torch import Tensor

from vqa_enrich.errors import UserError
from vqa_enrich.inputs.cache import Cache, Frozen, batched
from vqa_enrich.inputs.photos import Encodings, ImageReader, NoFeatures, PhotoFiles, Photos
from vqa_enrich.inputs.provenance import TrainingImages
from vqa_enrich.inputs.records import Split
from vqa_enrich.vision.encoder import FrozenEncoder


class Asked(NamedTuple):
    """Some questions about some photos."""

    photos: Photos
    questions: Sequence[str]
    image: Sequence[int]  # each question's position in `photos`, in rising order
    split: Split[Any] | None = None  # if they come from a data set
    for_training: bool = False

    @classmethod
    def of(cls, split: Split[Any], for_training: bool = False) -> "Asked":
        questions = [question.text for question in split.items]
        image = split.images_of(range(len(questions)))
        return cls(PhotoFiles(split.paths, split.digests), questions, image, split, for_training)


class TextSource:
    """Writes text about a photo, which the module network reads beside its caption.

    A subclass sets `reads` and overrides `write`. The texts are cached, and shown with each answer.
    """

    reads: ImageReader | None = None  # what `write` gets of each photo: features, pixels or nothing
    reads_question = False  # whether each question gets a text of its own
    trained_on: TrainingImages | None = None  # for the leak checks, if that is known
    batch_size = 32
    device = torch.device("cpu")
    identity: Mapping[str, object]  # all else that decides a text. A plugin's is its options and its file's content.

    @property
    def title(self) -> str:
        return type(self).__name__

    def write(self, photos: Tensor, questions: Sequence[str]) -> Iterable[str]:
        """A text for each row of `photos`. The questions are empty, unless `reads_question`."""
        raise NotImplementedError

    def to(self, device: torch.device) -> None:
        """For a source that has a model to move off the CPU."""

    def unload(self) -> None:
        """For a source that can free its model, until that is needed again."""

    def texts(self, asked: Asked, cache: Cache) -> list[str]:
        """A text for each question."""
        questions = asked.questions if self.reads_question else [""] * len(asked.questions)
        jobs = list(zip(asked.image, questions, strict=True))
        return self.cached(self, asked.photos, jobs, cache, lambda photos, _, texts: self.write(photos, texts))

    def check(self, asked: Asked) -> None:
        """Refuses a split before any slow work is begun."""

    def refuse_leaks(self, split: Split[Any]) -> None:
        if self.trained_on and (seen := split.describe_leak(self.trained_on)):
            raise UserError(
                f"{type(self).__name__} was trained on {seen}, so its text would give answers away. Score on others."
            )

    def encodings(self, asked: Asked, cache: Cache) -> Encodings:
        """The features that `texts` will need, so that a disk that is too small is noticed at once."""
        if isinstance(self.reads, FrozenEncoder) and isinstance(asked.photos, PhotoFiles):
            yield self.reads, asked.photos

    def cached(
        self,
        writer: Frozen,
        photos: Photos,
        jobs: Sequence[tuple[int, str]],
        cache: Cache,
        write: Callable[[Tensor, list[str], list[str]], Iterable[str]],
        label: str = "",
    ) -> list[str]:
        """A text for each photo's position and question. `write` gets those that the cache lacks, with digests."""
        table, keys = cache.table("texts", writer), [photos.digests[image] + question for image, question in jobs]
        if new := table.missing(keys):
            job_of = dict(zip(keys, jobs, strict=True))
            row_of = {image: row for row, image in enumerate(dict.fromkeys(job_of[key][0] for key in new))}
            tensors = photos.subset(list(row_of)).tensors(self.reads, cache) if self.reads else NoFeatures()

            def compute(batch: list[str]) -> Iterable[bytes]:
                images, questions = zip(*map(job_of.__getitem__, batch), strict=True)
                rows, digests = tensors.read([row_of[i] for i in images]), [photos.digests[i] for i in images]
                texts = list(write(rows, digests, list(questions)))
                if len(texts) != len(batch) or not all(isinstance(text, str) for text in texts):
                    raise UserError(f"{type(self).__name__}.write must give one string for each of its photos.")
                return map(msgspec.json.encode, texts)

            table.fill(keys, batched(compute, self.batch_size), self.batch_size, label or self.title)
        decoded = {key: msgspec.json.decode(table[key]) for key in set(keys)}
        return [decoded[key] for key in keys]
