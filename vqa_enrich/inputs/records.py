"""What every data set is read into."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec
import numpy as np

from vqa_enrich.digests import digest

if TYPE_CHECKING:  # `score` reads records too, and mustn't wait for torch
    from vqa_enrich.inputs.provenance import Identity, TrainingImages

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
    accepts_any: bool = False  # whether each of its answers is right, and not one person's vote

    @property
    def votes(self) -> int:
        return 1 if self.accepts_any else len(self.answers)


class Box(NamedTuple):
    """A labelled thing. Its measures are shares of the photo's sides."""

    category: str
    left: float
    top: float
    width: float
    height: float


Boxes = Mapping[str, list[Box]]  # by a photo's public name. Each has all its things of any category that one has.


class Example[Item: (str, Question)](NamedTuple):
    """A photo with its captions, or with its questions."""

    photo: Photo
    items: list[Item]


class Origin(NamedTuple):
    """The data set that a split is of."""

    title: str
    as_typed: bool  # whether its answers count as they were typed, or else by VQA's rules
    remark: str = ""  # on its training split, such as ", with ids.txt held out"
    table: str = ""  # the fingerprint of a user's table, whose labels may be edited
    photos: Sequence[Photo] = ()  # all of a table's, since a name in another file may fit photos of two splits
    settings: dict[str, Any] | None = None  # of its DataModule, for the checkpoint
    boxes: Callable[[], Boxes] = dict  # reads any that it has


class Split[Item: (str, Question)]:
    """Examples, with what each one's photo is known by. Photos that belong together share a number in `groups`."""

    may_share_photos = False  # with training, because the user asked for a published split as it is
    skipped: Sequence[Example[Item]] = ()  # since their photos are damaged

    def __init__(
        self,
        name: SplitName,
        examples: Sequence[Example[Item]],
        identities: Sequence["Identity"],
        groups: Sequence[int],
        origin: Origin,
    ) -> None:
        self.name: SplitName = name
        self.identities, self.groups, self.origin = identities, groups, origin
        self.examples: Sequence[Example[Item]] = examples
        self.items: list[Item] = [item for example in examples for item in example.items]
        self.paths = [example.photo.path for example in examples]
        self.digests = [identity.digest for identity in identities]
        self.counts = np.array([len(example.items) for example in examples])

    def subset(self, positions: Sequence[int], name: SplitName | None = None) -> "Split[Item]":
        examples, identities = [self.examples[i] for i in positions], [self.identities[i] for i in positions]
        return Split(name or self.name, examples, identities, [self.groups[i] for i in positions], self.origin)

    def images_of(self, items: Sequence[int]) -> list[int]:
        """Positions in `items` -> positions in `examples`."""
        return self.counts.cumsum().searchsorted(items, side="right").tolist()

    def groups_among(self, trained_on: "TrainingImages") -> set[int]:
        """Those of which a model has seen a photo."""
        return set(compress(self.groups, trained_on.among(self.identities)))

    def describe_leak(self, trained_on: "TrainingImages") -> str:
        """Which of the images a model has seen, or nothing."""
        seen = list(compress(self.paths, trained_on.among(self.identities)))
        if not seen:
            return ""
        images = f"{len(seen):,} of the {len(self.examples):,} {self.name} images"
        if len(seen) == sum(trained_on.named_among(self.identities)):
            return f"{images} (such as {seen[0]})"
        return f"{images} or on copies (such as {seen[0]}; set --data.match_looks=false if they merely look alike)"

    def describe(self, called: str = "") -> str:
        """For people, beside its scores."""
        described = f"{called or f'the {self.name} split'} of {self.origin.title}: {len(self.examples):,} images"
        items: Sequence[Question | str] = self.items
        if not (answers := [item.votes for item in items if isinstance(item, Question)]):
            return described
        return (
            f"{described} and {len(answers):,} questions, by {'exact match' if max(answers) == 1 else 'VQA accuracy'}"
        )

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the photos and their labels, in any order and under any ids."""
        rows = (
            msgspec.json.encode((photo, item if isinstance(item, str) else (item.text, item.answers, item.choices)))
            for photo, example in zip(self.digests, self.examples, strict=True)
            for item in example.items
        )
        return digest(sorted(rows))


@contextmanager
def making_many_records() -> Iterator[None]:
    """Python would search the records for cycles again and again as they grow, which takes longer than making them."""
    thresholds = gc.get_threshold()
    gc.set_threshold(500_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
