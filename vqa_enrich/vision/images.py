"""A photo as people have it -> upright sRGB pixels."""

import io
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pillow_heif
import torch
from PIL import Image, ImageCms, UnidentifiedImageError
from torch import Tensor

from vqa_enrich.errors import UserError, first_line, some_of
from vqa_enrich.limits import MAX_PHOTO_PIXELS, MAX_PHOTO_SIDE
from vqa_enrich.streams import Budget, in_batches, in_threads
from vqa_enrich.vision.bit_depth import has_deep_colour
from vqa_enrich.vision.flattening import flat_deep_colour, flat_image

ImageSource = str | PathLike[str] | Image.Image

# Part of every cached feature's key: raise it when `read_pixels` gives other pixels for some file.
PREPROCESSING_VERSION = 2

_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM")  # not EPS, which is a program
_KINDS = "Use a JPEG, PNG, WebP or HEIC file, or a TIFF of up to 32 bits in grey or 16 in colour"
_LEAST_DECODED = 672
_LOADING = threading.Lock()  # a caller's image may still be tied to its file, and be in a batch twice
_DECODING = Budget(120_000_000)  # pixels, in all threads together. A larger photo is decoded alone.

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
if Image.MAX_IMAGE_PIXELS:  # Pillow's own limit would refuse a phone's largest photos
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PHOTO_PIXELS)


class BadPhoto(UserError):
    def __init__(self, source: ImageSource, cause: str, remedy: str = "Replace it with an intact copy") -> None:
        name = getattr(source, "filename", None) or "in memory" if isinstance(source, Image.Image) else source
        super().__init__(f"Cannot read the image {name} ({cause}). {remedy}.")
        self.cause, self.remedy = cause, remedy


class PixelReader(NamedTuple):
    """Reads photos as one encoder wants them."""

    size: int
    resample: Image.Resampling

    def read(self, image: ImageSource) -> np.ndarray:
        return read_pixels(image, self.size, self.resample)

    def batches(self, images: Iterable[ImageSource], batch_size: int) -> Iterator[Tensor]:
        """uint8 [images, size, size, 3]. The next batch is read while the caller works on this one."""
        for batch in in_batches(in_threads(self.read, images, batch_size), batch_size):
            yield torch.from_numpy(np.stack(batch))


def require_files(sources: Iterable[ImageSource]) -> None:
    if absent := [path for path in sources if not isinstance(path, Image.Image) and not Path(path).is_file()]:
        raise UserError(f"There is no image file {some_of(absent)}. Check the path.")


def read_pixels(source: ImageSource, size: int, resample: Image.Resampling) -> np.ndarray:
    """uint8 [size, size, 3]. The photo is squashed, not cropped, since a question may be about its edge."""
    with _upright(source, max(3 * size, _LEAST_DECODED)) as photo:
        return np.asarray(_in_srgb(photo.resize((size, size), resample)))


def read_thumbnail(source: ImageSource, size: int) -> Image.Image:
    """A small sRGB square, for which a JPEG is decoded at a fraction of its size."""
    with _upright(source, 3 * size) as photo:
        return _in_srgb(photo.resize((size, size), Image.Resampling.LANCZOS))


def read_preview(source: ImageSource, longest: int) -> Image.Image:
    """In its true shape, with this longest side, and without its EXIF data."""
    with _upright(source, longest) as photo:
        shape = [max(1, round(side * longest / max(photo.size))) for side in photo.size]
        preview = _in_srgb(photo.resize(shape, Image.Resampling.BICUBIC))
    preview.info.clear()
    return preview


@contextmanager
def _upright(source: ImageSource, least: int) -> Iterator[Image.Image]:
    """RGB or CMYK, in its own colour profile. A large JPEG is decoded smaller, down to sides of `least`."""
    if isinstance(source, Image.Image) and has_deep_colour(source):
        source = getattr(source, "filename", "") or source
    try:
        if isinstance(source, Image.Image):
            _check_size(source, source)
            with _LOADING:
                source.load()
                source.getexif()
            yield flat_image(source)
        else:
            with Image.open(source, formats=_FORMATS) as image:
                _check_size(image, source)
                with _DECODING.spending(image.width * image.height), closing(image):
                    image.draft(None, (least, least))
                    yield flat_deep_colour(source, image) if has_deep_colour(image) else flat_image(image)
    except Image.DecompressionBombError as error:
        raise _too_large(source) from error
    except (FileNotFoundError, NotADirectoryError) as error:
        raise BadPhoto(source, "there is no such file", "Check the path") from error
    except UnidentifiedImageError as error:
        raise BadPhoto(source, "it is damaged, or no photo of a kind that we read", _KINDS) from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, TypeError) as error:  # each decoder has its own
        raise BadPhoto(source, getattr(error, "strerror", None) or first_line(error)) from error


def _check_size(image: Image.Image, source: ImageSource) -> None:
    if image.width * image.height > MAX_PHOTO_PIXELS:
        raise _too_large(source)
    if max(image.size) > MAX_PHOTO_SIDE:  # each row costs memory, however few pixels it has
        raise BadPhoto(source, f"a side has over {MAX_PHOTO_SIDE:,} pixels", "Scale it down")


def _too_large(source: ImageSource) -> BadPhoto:
    return BadPhoto(source, f"it has over {MAX_PHOTO_PIXELS // 10**6} megapixels", "Scale it down")


def _in_srgb(image: Image.Image) -> Image.Image:
    if profile := image.info.get("icc_profile"):
        with suppress(ImageCms.PyCMSError):  # viewers too pass over a profile that is broken, or is for grey
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image.convert("RGB")
