"""Scenes of coloured shapes, with true captions and questions, for the demo and the tests."""

import random
from typing import NamedTuple

from PIL import Image, ImageDraw

COLORS = {"red": (220, 40, 40), "green": (30, 160, 60), "blue": (40, 80, 220), "yellow": (240, 210, 30)}
SHAPES = ("circle", "square", "triangle")
SIDE = 224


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
        x, y = (half * SIDE // 2 + rng.randint(radius + 4, SIDE // 2 - radius - 4) for half in divmod(quarter, 2))
        figures.append(Figure(color, shape, x, y, radius))
    return figures


def draw(scene: list[Figure]) -> Image.Image:
    image = Image.new("RGB", (SIDE, SIDE), (245, 245, 245))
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
    return asked + _about_two(*scene[:2]) if scene[1:] else asked


def _about_two(one: Figure, other: Figure) -> list[SceneQuestion]:
    """Questions that need a relation, a negation or a choice."""
    rng, (holds, fails) = random.Random(f"{one}{other}"), sides(one, other)
    colors, shape = rng.sample([one.color, other.color], 2), rng.choice([one.shape, other.shape])
    relation, color = rng.choice([holds, fails]), rng.choice([one.color, other.color])
    is_absent = (color, shape) not in [(one.color, one.shape), (other.color, other.shape)]
    claims = {
        f"Is the {one.shape} {relation} the {other.shape}?": relation == holds,
        f"Is there no {color} {shape}?": is_absent,
    }
    return [
        *(SceneQuestion(text, "yes" if is_true else "no", "yes/no", "is") for text, is_true in claims.items()),
        SceneQuestion(f"Is the {one.shape} {' or '.join(colors)}?", one.color, "other", "is"),
    ]


def sides(one: Figure, other: Figure) -> tuple[str, str]:
    """The plainest relation of one figure to the other, and its opposite."""
    across, down = one.x - other.x, one.y - other.y
    before, after = ("left of", "right of") if abs(across) > abs(down) else ("above", "below")
    return (before, after) if max(across, down, key=abs) < 0 else (after, before)
