"""How many copies of real photos are known by their look, and how many different photos are taken for copies.

.venv/bin/python -m benchmarks.copies FOLDER...
"""

import io
import sys
from collections.abc import Callable

from PIL import Image, ImageOps

import vqa_enrich
from vqa_enrich.inputs.photos import evenly_spaced
from vqa_enrich.vision.looks import copies_among, look_of

_COPIED = 300


def as_jpeg(photo: Image.Image, quality: int = 75) -> Image.Image:
    photo.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


COPIES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "200 px": lambda photo: as_jpeg(photo.resize((200, 200))),
    "64 px": lambda photo: as_jpeg(photo.resize((64, 64))),
    "nearest pixel": lambda photo: as_jpeg(photo.resize((150, 150), Image.Resampling.NEAREST)),
    "quality 30": lambda photo: as_jpeg(photo, 30),
    "5% cropped": lambda photo: ImageOps.crop(photo, photo.width // 40),
}


def main(folder: str) -> None:
    paths = vqa_enrich.photos_in(folder)
    looks = list(map(look_of, paths))
    pairs = [(paths[row], paths[other]) for row, found in copies_among(looks, looks) for other in found if row < other]
    print(f"{folder}: {len(paths):,} photos, and {len(pairs)} pairs to look at")
    for pair in pairs:
        print("   ", *pair)
    some = evenly_spaced(len(paths), _COPIED)
    for name, copy in COPIES.items():
        copied = [look_of(copy(Image.open(paths[place]).convert("RGB"))) for place in some]
        print(f"  {name}: {sum(some[row] in found for row, found in copies_among(copied, looks))} of {len(some)}")


if __name__ == "__main__":
    for given in sys.argv[1:]:
        main(given)
