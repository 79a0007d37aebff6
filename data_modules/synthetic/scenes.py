"""Scenes of coloured shapes, with true captions and questions, for the demo and the tests."""

import random
from typing import NamedTuple

from PIL import Image, ImageDraw

COLORS = {"red": (220, 40, 40), "green": (30, 160, 60), "blue": (40, 80, 220), "yellow": (240, 210, 30)}
SHAPES = ("circle", "square", "triangle")
_SIDE = 224


class Figure(NamedTuple):
    color: str
    shape: str
    x: int
    y: int
    radius: int


class SceneQuestion(NamedTuple):
    text: str
    answer: str
    answer_type: str
    question_type: str


def random_scene(rng: random.Random) -> list[Figure]:
    """One to three figures, each in a quarter of its own. No two share a colour or a shape."""
    count = rng.choice([1, 2, 2, 3, 3])
    figures = []
    for color, shape, quarter in zip(
        rng.sample(list(COLORS), count), rng.sample(SHAPES, count), rng.sample(range(4), count), strict=True
    ):
        radius = rng.randint(30, 46)
        x, y = (half * _SIDE // 2 + rng.randint(radius + 4, _SIDE // 2 - radius - 4) for half in divmod(quarter, 2))
        figures.append(Figure(color, shape, x, y, radius))
    return figures


def draw(scene: list[Figure]) -> Image.Image:
    image = Image.new("RGB", (_SIDE, _SIDE), (245, 245, 245))
    pen = ImageDraw.Draw(image)
    for color, shape, x, y, radius in scene:
        left, top, right, bottom = x - radius, y - radius, x + radius, y + radius
        if shape == "triangle":
            pen.polygon([(left, bottom), (right, bottom), (x, top)], COLORS[color])
        else:
            (pen.ellipse if shape == "circle" else pen.rectangle)((left, top, right, bottom), COLORS[color])
    return image


def captions(scene: list[Figure]) -> list[str]:
    figures = " and ".join(f"a {f.color} {f.shape}" for f in sorted(scene, key=lambda figure: figure.shape))
    forms = ("{}.", "There is {}.", "A picture of {}.", "A drawing of {}.", "{} on a white background.")
    return [form.format(figures).capitalize() for form in forms]


def questions(scene: list[Figure], rng: random.Random) -> list[SceneQuestion]:
    """As many are answered yes as no."""
    asked = [SceneQuestion("How many shapes are there?", str(len(scene)), "number", "how many")]
    for color, shape, *_ in scene:
        other = rng.choice([name for name in COLORS if name != color])
        asked += [
            SceneQuestion(f"What color is the {shape}?", color, "other", "what color is the"),
            SceneQuestion(f"What shape is the {color} object?", shape, "other", "what"),
            SceneQuestion(f"Is there a {color} {shape}?", "yes", "yes/no", "is there a"),
            SceneQuestion(f"Is there a {other} {shape}?", "no", "yes/no", "is there a"),
        ]
    return asked
