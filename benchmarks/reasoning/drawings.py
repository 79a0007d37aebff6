"""Generated drawings, from a table alone, with test questions that combine their words in new ways.

.venv/bin/python -m benchmarks.reasoning.drawings scenes|tiles [SEED] [OPTIONS OF FIT]

In `scenes`, of 224 px, "left of" means in any column to the left. `tiles` are 30 px, in the manner of SHAPES (Andreas
et al., 2016): there it means the very next tile, and relations also stack, as in "above left of a circle".
"""

import random
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.reasoning.training import Row, answers_to_test_rows
from data_modules.synthetic.scenes import COLORS, SHAPES, Figure, draw

_DRAWINGS, _QUESTIONS = {"train": 2000, "test": 300}, 10
_STEPS = {"left of": (-1, 0), "right of": (1, 0), "above": (0, -1), "below": (0, 1)}
# No training question has both words of one of these, next to each other in its meaning. Every test question does.
_NEW = {("red", "left of"), ("circle", "above"), ("blue", "below"), ("square", "right of"), ("green", "triangle")}
_NEW |= {("left of", "triangle"), ("below", "yellow"), ("above", "left of"), ("right of", "below"), ("below", "below")}

Cell = tuple[int, int]
Scene = dict[Cell, Figure]


class Asked(NamedTuple):
    kind: str
    text: str
    answer: str
    pairs: set[tuple[str, str]]


class Drawings:
    def __init__(self, style: str, seed: int) -> None:
        self.tiled, self.rng = style == "tiles", random.Random(seed)

    def scene(self) -> Scene:
        rng, scene = self.rng, {}
        for cell in rng.sample(
            list(product(range(3), repeat=2)), rng.randint(5, 8) if self.tiled else rng.randint(3, 6)
        ):
            x, y = (37 + 75 * place + (0 if self.tiled else rng.randint(-6, 6)) for place in cell)
            scene[cell] = Figure(rng.choice(list(COLORS)), rng.choice(SHAPES), x, y, rng.randint(22, 30))
        return scene

    def questions(self, scene: Scene, split: str) -> Iterator[Asked]:
        """Each has its kind and any yes or no drawn first, so that no wording gives its answer away."""
        kinds = ["One hop", "Two hops"] * 2 + (["No hop"] if self.tiled else ["No hop", "Color", "Count"])
        for kind in self.rng.choices(kinds, k=_QUESTIONS):
            unwanted = self.rng.choice(["yes", "no"])
            tries = filter(None, (self._ask(kind, scene) for _ in range(300)))
            fitting = (a for a in tries if a.answer != unwanted and bool(a.pairs & _NEW) == (split == "test"))
            yield from filter(None, [next(fitting, None)])

    def _ask(self, kind: str, scene: Scene) -> Asked | None:
        a, b, c = (self._words() for _ in range(3))
        one, two = self.rng.choices(list(_STEPS), k=2)
        of_a, of_b, of_c = ({cell for cell, f in scene.items() if set(w) <= {f.color, f.shape}} for w in (a, b, c))
        pairs = {(a[0], a[-1]), (b[0], b[-1]), *product(a, [one]), *product([one], b)}
        opening = "Is" if self.tiled else "Is there"
        if kind == "No hop":
            color, shape = self.rng.choice(list(COLORS)), self.rng.choice(SHAPES)
            holds = any((f.color, f.shape) == (color, shape) for f in scene.values())
            text = f"Is a {shape} {color}?" if self.tiled else f"Is there a {color} {shape}?"
            return Asked(kind, text, "yes" if holds else "no", {(color, shape)})
        if kind in ("Color", "Count"):
            found = self._related(one, of_b) & (of_a if kind == "Count" else set(scene))
            if len(of_b) != 1 or (kind == "Color" and len(found) != 1):
                return None
            if kind == "Count":
                return Asked(kind, f"How many {_name(a)}s are {one} the {_name(b)}?", str(len(found)), pairs)
            pairs = {(b[0], b[-1]), *product([one], b)}
            return Asked(kind, f"What color is the shape {one} the {_name(b)}?", scene[found.pop()].color, pairs)
        anchor = f"a {_name(b)}"
        if kind == "Two hops" and self.tiled:
            of_b, anchor = self._related(two, of_b), f"{two} {anchor}"
            pairs = {*product(a, [one]), (one, two), *product([two], b)}
        elif kind == "Two hops":
            of_b, anchor = of_b & self._related(two, of_c), f"{anchor} that is {two} a {_name(c)}"
            pairs |= {(c[0], c[-1]), (one, two), *product(b, [two]), *product([two], c)}
        holds = bool(of_a & self._related(one, of_b))
        return Asked(kind, f"{opening} a {_name(a)} {one} {anchor}?", "yes" if holds else "no", pairs)

    def _words(self) -> list[str]:
        color, shape = self.rng.choice(list(COLORS)), self.rng.choice(SHAPES)
        return self.rng.choice([[color], [shape], [color, shape]][: 2 if self.tiled else 3])

    def _related(self, relation: str, anchors: set[Cell]) -> set[Cell]:
        across, down = _STEPS[relation]
        cells = set(product(range(3), repeat=2))
        if self.tiled:
            return cells & {(x + across, y + down) for x, y in anchors}
        return {(x, y) for x, y in cells for ax, ay in anchors if (x - ax) * across + (y - ay) * down > 0}


def _name(words: list[str]) -> str:
    return " ".join(words) + " shape" * (words[-1] in COLORS)


def main(scratch: Path, style: str, seed: str = "0", *options: str) -> None:
    drawings, kinds = Drawings(style, 0), {}
    for split, count in _DRAWINGS.items():
        for number in range(count):
            scene, path = drawings.scene(), scratch / f"{split}-{number}.png"
            picture = draw(list(scene.values()))
            (picture.resize((30, 30)) if drawings.tiled else picture).save(path)
            kinds |= {
                Row(path, asked.text, asked.answer, split): asked.kind for asked in drawings.questions(scene, split)
            }
    given = answers_to_test_rows(
        list(kinds), scratch, f"--seed_everything={seed}", "--data.match_looks=false", *options
    )
    right = defaultdict(list)
    for row, answer in given:
        for part in ("All", kinds[row]):
            right[part].append(answer == row.answer)
    print(", ".join(f"{part}: {fmean(marks):.1%} of {len(marks):,}" for part, marks in sorted(right.items())))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), *sys.argv[1:])
