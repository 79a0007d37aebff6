"""A photo as people have it -> upright RGB pixels."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from vqa_enrich.errors import UserError, first_line, some_of

ImageSource = str | PathLike[str] | Image.Image

# Part of every cached feature's key: raise it when `read_pixels` gives other pixels for some file.
PREPROCESSING_VERSION = 1


class PixelReader(NamedTuple):
    """Reads photos as one encoder wants them."""

    size: int
    resample: Image.Resampling

    def batches(self, images: Sequence[ImageSource], batch_size: int) -> Iterator[Tensor]:
        """uint8 [images, size, size, 3]. The next batch is read while the caller works on this one."""
        with ThreadPoolExecutor() as readers:
            upcoming = readers.map(self._read, images[:batch_size])
            for end in range(batch_size, len(images) + batch_size, batch_size):
                pixels = torch.from_numpy(np.stack(list(upcoming)))
                upcoming = readers.map(self._read, images[end : end + batch_size])
                yield pixels

    def _read(self, image: ImageSource) -> np.ndarray:
        return read_pixels(image, self.size, self.resample)


def require_files(sources: Iterable[ImageSource]) -> None:
    if absent := [path for path in sources if not isinstance(path, Image.Image) and not Path(path).is_file()]:
        raise UserError(f"There is no image file {some_of(absent)}. Check the path.")


def read_pixels(source: ImageSource, size: int, resample: Image.Resampling) -> np.ndarray:
    """uint8 [size, size, 3]. The photo is squashed, not cropped, since a question may be about its edge."""
    try:
        if isinstance(source, Image.Image):
            upright = _upright_rgb(source)
        else:
            with Image.open(source) as image:
                upright = _upright_rgb(image)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(
            f"Cannot read the image {source} ({first_line(error)}). Replace it with a sound JPEG or PNG file."
        ) from error
    return np.asarray(upright.resize((size, size), resample))


def _upright_rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # `convert` would clip 16-bit grey to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
