"""Questions whose answers follow from a photo's boxes. No training data is made from them, or has their wordings."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from vqa_enrich.inputs.records import Box

KINDS = ("Left/right", "Above/below", "Which side", "Size", "More", "Count", "Is there", "Is there no", "Either/or")
_LEAST_AREA, _LEAST_GAP, _LEAST_RATIO = 0.01, 0.1, 1.5
_PLURALS = {"person": "people", "knife": "knives", "mouse": "mice", "sheep": "sheep", "skis": "skis"}
_PLURALS |= {"scissors": "scissors", "broccoli": "broccoli"}

# A bar parts a word from its opposite.
_WORDINGS = {
    "Left/right": (
        "Is the {a} to the left|right of the {b}?",
        "Does the {a} appear further left|right than the {b}?",
        "Is the {a} on the left|right side of the {b}?",
        "{a} left|right of {b}?",
    ),
    "Above/below": (
        "Is the {a} above|below the {b}?",
        "Is the {a} higher|lower in the picture than the {b}?",
        "Is the {a} positioned over|beneath the {b}?",
    ),
    "Size": (
        "Is the {a} bigger|smaller than the {b}?",
        "Does the {a} look larger|smaller than the {b}?",
        "Does the {a} take up more|less space than the {b}?",
    ),
    "More": ("Are there more|fewer {aa} than {bb}?", "Does the photo show more|fewer {aa} than {bb}?"),
    "Which side": ("On which side of the photo is the {a}?", "Is the {a} on the left or on the right?"),
    "Count": ("Count the {aa}.", "What is the number of {aa}?", "How many {aa} does this photo show?"),
    "Is there": ("Can you spot {an_a}?", "Does this photo contain any {aa}?", "Is {an_a} present?"),
    "Is there no": ("Is there no {a}?", "Is the picture free of {aa}?", "Are there no {aa} in this image?"),
    "Either/or": ("Which is in the photo, {an_a} or {an_b}?", "Does the picture show {an_a} or {an_b}?"),
}


class Item(NamedTuple):
    """One question or a pair, which counts only if all its answers are right."""

    kind: str
    photo: Path
    questions: tuple[str, ...]
    answers: tuple[str, ...]


def items_of(photos: Mapping[Path, Sequence[Box]], about: Set[str] = frozenset()) -> list[Item]:
    """At most one of each kind a photo. With `about`, the first thing of each is of those categories."""
    company: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for boxes in photos.values():
        for one, other in permutations(sorted({box.category for box in boxes}), 2):
            company[one][other] += not about or other in about
    items = []
    for photo, boxes in photos.items():
        rng = random.Random(photo.name)
        possible = list(_possible(boxes, company, about, rng))
        rng.shuffle(possible)
        items += {kind: Item(kind, photo, *rest) for kind, *rest in possible}.values()
    return items


_Made = tuple[str, tuple[str, ...], tuple[str, ...]]


def _possible(
    boxes: Sequence[Box], company: Mapping[str, Counter[str]], about: Set[str], rng: random.Random
) -> Iterator[_Made]:
    counts = Counter(box.category for box in boxes)
    too_small = {box.category for box in boxes if box.width * box.height <= _LEAST_AREA}
    clear = {box.category: box for box in boxes if box.category not in too_small}

    def pair(kind: str, a: str, b: str, is_first: bool) -> _Made:
        words = rng.choice(_WORDINGS[kind]).split()
        both = (" ".join(word.split("|")[side] for word in words) for side in (0, -1))
        return kind, tuple(_filled(text, a, b) for text in both), ("yes", "no") if is_first else ("no", "yes")

    def single(kind: str, answer: str, a: str, b: str = "-") -> _Made:
        return kind, (_filled(rng.choice(_WORDINGS[kind]), a, b),), (answer,)

    for a, box in clear.items():
        if about and a not in about:
            continue
        x, y, area = _measures(box)
        yield single("Count", str(counts[a]), a)
        if counts[a] == 1 and abs(x - 0.5) >= _LEAST_GAP:
            yield single("Which side", "left" if x < 0.5 else "right", a)
        if likely := {name: times for name, times in company.get(a, {}).items() if times and name not in counts}:
            (absent,) = rng.choices(list(likely), list(likely.values()))
            for kind, answers in (("Is there", ("yes", "no")), ("Is there no", ("no", "yes"))):
                wording = rng.choice(_WORDINGS[kind])
                yield kind, (_filled(wording, a), _filled(wording, absent)), answers
            yield single("Either/or", a, *rng.sample([a, absent], 2))
        for b, other in clear.items():
            other_x, other_y, other_area = _measures(other)
            if counts[a] != counts[b]:
                yield pair("More", a, b, counts[a] > counts[b])
            elif counts[a] == 1:
                if abs(x - other_x) >= _LEAST_GAP:
                    yield pair("Left/right", a, b, x < other_x)
                if abs(y - other_y) >= _LEAST_GAP:
                    yield pair("Above/below", a, b, y < other_y)
                if max(area / other_area, other_area / area) >= _LEAST_RATIO:
                    yield pair("Size", a, b, area > other_area)


def _measures(box: Box) -> tuple[float, float, float]:
    return box.left + box.width / 2, box.top + box.height / 2, box.width * box.height


def _filled(wording: str, a: str, b: str = "-") -> str:
    forms = {}
    for key, name in (("a", a), ("b", b)):
        plural = _PLURALS.get(name, name + ("es" if name.endswith(("s", "ch", "sh")) else "s"))
        forms |= {key: name, key * 2: plural, f"an_{key}": f"{'an' if name[0] in 'aeiou' else 'a'} {name}"}
    return wording.format(**forms)
