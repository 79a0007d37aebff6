"""A decoded image of any mode, depth and size -> upright, opaque, 8-bit RGB or CMYK.

Each of those steps copies the pixels, and the largest photos have a gigabyte of them. So a very large image goes
through a tile at a time, and is scaled down on the way.
"""

from collections.abc import Callable
from itertools import product
from math import ceil, sqrt
from os import PathLike

import numpy as np
from PIL import ExifTags, Image, ImageOps

from vqa_enrich.vision.bit_depth import Levels, grey_levels, read_deep_colour

_MOST_PIXELS_KEPT = 64_000_000
_PIXELS_WHEN_SCALED = 16_000_000
_TILE_SIDE = 512  # once scaled

Box = tuple[int, int, int, int]  # left, top, right and bottom


def flat_image(image: Image.Image) -> Image.Image:
    image.load()
    if levels := grey_levels(image):
        return _by_tiles(image, lambda box: Image.fromarray(levels.to_bytes(np.asarray(image.crop(box)))))
    if image.width * image.height > _MOST_PIXELS_KEPT:
        return _by_tiles(image, image.crop)
    return _opaque(_turned(image))


def flat_deep_colour(path: str | PathLike[str], header: Image.Image) -> Image.Image:
    values = read_deep_colour(path, header)
    colours = 3 if values.shape[2] > 2 else 1
    levels = Levels.of(values[:, :, :colours])
    opacity = Levels(0, float(values[:, :, colours:].max(initial=1)))

    def tile(box: Box) -> Image.Image:
        part = values[box[1] : box[3], box[0] : box[2]]
        return Image.fromarray(np.dstack([levels.to_bytes(part[..., :colours]), opacity.to_bytes(part[..., colours:])]))

    return _by_tiles(header, tile, values.shape[1::-1])


def _by_tiles(image: Image.Image, tile: Callable[[Box], Image.Image], size: tuple[int, ...] = ()) -> Image.Image:
    width, height = size or image.size
    factor = ceil(sqrt(width * height / _PIXELS_WHEN_SCALED)) if width * height > _MOST_PIXELS_KEPT else 1
    flat = Image.new("CMYK" if image.mode == "CMYK" else "RGB", (ceil(width / factor), ceil(height / factor)))
    step = factor * _TILE_SIDE
    for top, left in product(range(0, height, step), range(0, width, step)):
        box = left, top, min(left + step, width), min(top + step, height)
        flat.paste(_opaque(tile(box)).reduce(factor), (left // factor, top // factor))
    flat.info = {name: value for name, value in image.info.items() if name != "transparency"}
    if orientation := getattr(image, "tag_v2", {}).get(ExifTags.Base.Orientation):  # a TIFF keeps it out of `info`
        flat.getexif()[ExifTags.Base.Orientation] = orientation
    return _turned(flat)


def _turned(image: Image.Image) -> Image.Image:
    return image if image.getexif().get(ExifTags.Base.Orientation, 1) == 1 else ImageOps.exif_transpose(image)


def _opaque(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        see_through, image = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        image.paste(see_through, mask=see_through)
        image.info = see_through.info
    return image if image.mode in ("RGB", "CMYK") else image.convert("RGB")
