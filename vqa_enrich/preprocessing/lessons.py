"""A training split's boxes -> lessons for the modules: words that are in a photo, and words that one might expect."""

from collections.abc import Callable, Iterable

import numpy as np
import torch

from vqa_enrich.inputs.records import Box, Question, Split
from vqa_enrich.nmn.batch import Lessons
from vqa_enrich.text.padding import Ragged
from vqa_enrich.text.vocabulary import UNKNOWN, Vocabulary

_WORDS_A_PHOTO = 8  # up to half of them present
_SMALLEST = 0.005  # a box's side
_OTHER_NAME = 0.3  # how often one is used, beside a category's own
# What people call COCO's categories. A word must fit all of its categories' things, and few others.
_OTHER_NAMES = {
    "airplane": "plane, aeroplane, aircraft",
    "bicycle": "bike",
    "motorcycle": "motorbike",
    "couch": "sofa",
    "tv": "television",
    "refrigerator": "fridge",
    "fire hydrant": "hydrant",
    "tennis racket": "racket, racquet",
    "baseball bat": "bat",
    "sports ball": "ball",
    "cell phone": "phone, cellphone",
    "donut": "doughnut",
    "hot dog": "hotdog",
    "potted plant": "plant",
    "dining table": "table",
    "remote": "remote control",
    "person": "human",
    **dict.fromkeys(("bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe"), "animal"),
    **dict.fromkeys(("car", "bus", "truck"), "vehicle"),
}


def boxes_of(split: Split[Question]) -> list[list[Box] | None]:
    """Each photo's, or None where it was not labelled. Those of other photos than the split's go no further."""
    boxes = split.origin.boxes()
    return [boxes.get(photo.public_name or "") for photo, _ in split.examples]


def names_of(categories: Iterable[str], spell: Callable[[str], str]) -> dict[str, list[str]]:
    """The words that `find` gets for each category, its own first."""
    others = {category: _OTHER_NAMES.get(category, "").split(", ") for category in sorted(set(categories))}
    return {category: [spell(name) for name in (category, *names) if name] for category, names in others.items()}


class BoxLessons:
    """Holds arrays only, which loader workers share without copying."""

    def __init__(self, boxes: list[list[Box] | None], names: dict[str, list[str]], leaves: Vocabulary) -> None:
        words, numbers = sorted(set().union(*names.values())), {category: i for i, category in enumerate(names, 1)}
        self._ids = np.array(leaves.encode(words))
        self._fits = np.array([[False, *(word in own for own in names.values())] for word in words])  # by number
        own_names = {own[0] for own in names.values()}
        self._shares = np.array([1 if word in own_names else _OTHER_NAME for word in words]) * (self._ids != UNKNOWN)
        self._is_labelled = np.array([own is not None for own in boxes])
        self._categories = Ragged([[numbers[box.category] for box in own or ()] for own in boxes])
        self._boxes = Ragged([[measure for box in own or () for measure in box[1:]] for own in boxes], np.float32)

        present = np.zeros((len(boxes), len(numbers) + 1), np.float32)
        np.put_along_axis(present, self._categories.padded(np.arange(len(boxes))).numpy(), 1, axis=1)
        present = (present @ self._fits.T > 0).astype(np.float32)
        self._company = present.T @ present / (1 + present.sum(0))[:, None]  # how often each comes with another

    def batch(self, photos: np.ndarray) -> Lessons:
        """The draw follows from the batch, so that a resumed run repeats it."""
        members = self._fits[:, self._categories.padded(photos).numpy()].transpose(1, 0, 2)
        present, rng = np.asarray(members.any(2)), np.random.default_rng(photos)
        # A fork is harder to rule out beside a plate than beside a zebra.
        likely = (present[:, :, None] * self._company).max(1) + 0.02
        waits = rng.exponential(size=present.shape) / (np.where(present, 1, likely) * self._shares + 1e-9)
        turn = np.where(present, waits, np.inf).argsort(1).argsort(1)
        waits = np.where(present, np.where(turn < _WORDS_A_PHOTO // 2, -1, np.inf), waits)
        chosen = waits.argsort(1)[:, :_WORDS_A_PHOTO]

        boxes = self._boxes.padded(photos)
        boxes = torch.nn.functional.pad(boxes, (0, -boxes.shape[1] % 4)).unflatten(1, (-1, 4))
        boxes[:, :, 2:].clamp_(min=_SMALLEST)
        arrays = self._ids[chosen], np.take_along_axis(members, chosen[:, :, None], 1), self._is_labelled[photos]
        words, chosen_members, is_labelled = map(torch.from_numpy, arrays)
        return Lessons(words, boxes, chosen_members, is_labelled)
