import io
import random

import numpy as np
import pytest
from PIL import Image, ImageDraw

from data_modules.cache.identities import group_numbers
from data_modules.synthetic import scenes
from vqa_enrich.inputs.provenance import Identity
from vqa_enrich.vision.looks import copies_among, look_of


def scan(rng):
    """All have one outline, as chest X-rays do, and their own soft detail."""
    y, x = np.mgrid[-1:1:300j, -1:1:260j]
    detail = Image.fromarray(np.random.default_rng(rng.randrange(10**9)).normal(0, 14, (12, 12)).astype("f4"))
    body = 190 * np.exp(-(x**2) - y**4) - 90 * np.exp(-12 * (abs(x) - 0.4) ** 2 - 4 * y**2)
    return Image.fromarray((body + detail.resize((260, 300), Image.Resampling.BICUBIC)).clip(0, 255).astype("u1"))


def page(rng):
    image = Image.new("L", (300, 400), "white")
    for top in range(20, 380, 14):
        ImageDraw.Draw(image).text((20, top), "".join(rng.choices("abcdefghijklm  ", k=50)), "black")
    return image


def scene(rng):
    return scenes.draw(scenes.random_scene(rng))


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return Image.open(file)


def pairs(looks, others):
    return [(row, found.tolist()) for row, found in copies_among(looks, others)]


@pytest.mark.parametrize(("draw", "count"), [(scan, 60), (page, 20), (scene, 300)])
def test_copies_are_found_and_photos_that_resemble_each_other_are_not(draw, count):
    rng = random.Random(0)
    photos = [draw(rng) for _ in range(count)]
    looks = list(map(look_of, photos))
    for copy in (
        lambda photo: saved(photo.resize((200, 200)), "JPEG"),
        lambda photo: saved(photo.resize((700, 500)), "PNG"),
        lambda photo: saved(photo, "WEBP", quality=60, method=0),
    ):
        assert pairs([look_of(copy(photo)) for photo in photos[:40]], looks) == [
            (n, [n]) for n in range(min(count, 40))
        ]
    assert pairs(looks, looks) == [(n, [n]) for n in range(count)]


def test_one_layout_in_other_colours_or_a_little_moved_is_another_photo():
    figures = [scenes.Figure(color, "circle", x, 60, 40) for color in scenes.COLORS for x in (56, 59)]
    looks = [look_of(scenes.draw([figure])) for figure in figures]
    assert pairs(looks, looks) == [(n, [n]) for n in range(8)]


def test_a_look_is_what_checkpoints_have_stored():
    stored = bytes.fromhex(
        "88dff62015ee489db772668916cd6956f62919ce6895e16ae6911ccde9129669f5f5f5f5f5f5f5f5f5f5f5f5f5f5f5f5"
        "f5f5f5f5f5f5f5f5f5f5f5f5f5f2f3f5bfbabadddd9ba7e8645556b4a56468be625354b4ba6d76cf6c5e5fb8efced6f2"
        "8080808080808080807f807f7f837f826e5c72686faf70ae654b6c5c72a773a6"
    )
    assert pairs([look_of(scene(random.Random(1)))], [stored]) == [(0, [0])]


def test_groups_join_through_copies_and_labels():
    rng = random.Random(0)
    first, second, third = (scan(rng) for _ in range(3))
    photos = [first, second, third, first.resize((99, 99)), scan(rng), second.resize((150, 99))]
    images = [Identity(str(number), None, look_of(photo)) for number, photo in enumerate(photos)]
    assert group_numbers(images, [(), (), ["ann"], ["ann"], ["bo"], ()]) == [0, 1, 0, 0, 2, 1]
