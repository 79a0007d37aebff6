"""What every data set is read into."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, Literal, NamedTuple, TypeVar

import numpy as np

SplitName = Literal["train", "val", "test"]


class Photo(NamedTuple):
    public_name: str | None  # such as coco:42, in every data set that has the photo
    id: int | str  # in results
    path: Path


class Question(NamedTuple):
    id: int | str
    text: str
    answers: tuple[str, ...] = ()  # none in a test split
    answer_type: str = ""  # for reports only: it gives the answer away
    question_type: str = ""
    choices: tuple[str, ...] = ()  # of a multiple-choice question


Item = TypeVar("Item", str, Question)  # a caption or a question


class Example(NamedTuple, Generic[Item]):
    photo: Photo
    items: list[Item]


class Split(Generic[Item]):
    """Examples, with the digest of each one's image file."""

    def __init__(self, name: SplitName, examples: Sequence[Example[Item]], digests: Sequence[str]) -> None:
        self.name, self.digests = name, digests
        self.examples: Sequence[Example[Item]] = examples
        self.items: list[Item] = [item for example in examples for item in example.items]
        self.paths = [example.photo.path for example in examples]
        self.counts = np.array([len(example.items) for example in examples])

    def image_names(self) -> list[tuple[str, str]]:
        """An id still knows a resized copy of an image, and a digest knows a renamed one."""
        photos = (example.photo for example in self.examples)
        return [(p.public_name or digest, digest) for p, digest in zip(photos, self.digests, strict=True)]


@contextmanager
def making_many_records() -> Iterator[None]:
    """Python would search the records for cycles again and again as they grow, which takes longer than making them."""
    thresholds = gc.get_threshold()
    gc.set_threshold(500_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
