"""Images of more than 8 bits, such as X-rays and micrographs -> 8 bits.

Their files rarely say how much of their range is in use: a 12-bit sensor's values lie in the bottom sixteenth of a
16-bit file. So black and white are read from the values.
"""

from math import ceil, log
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import PHOTOMETRIC_INTERPRETATION

_SAMPLED_SIDE = 1024
_OUTLIERS = 0.01  # percent at each end, such as dead and hot pixels
_OVERSHOOT = 1.05  # resampling leaves some values a little past white
_LEAST_CONTRAST = 1 / 8  # of the range


class Levels(NamedTuple):
    """The values that become black and white."""

    black: float
    white: float

    @classmethod
    def of(cls, image: Image.Image | np.ndarray) -> Self:
        """From 0 to the next power of four (1, or 8, 10, 12, 14 or 16 bits), so that a dark image stays darker than a
        bright one. Values that are negative, or lie in a narrow band, are stretched from the least to the greatest.
        """
        values = _sample(image)
        if not values.size:
            return cls(0, 1)
        low, high = np.percentile(values, [_OUTLIERS, 100 - _OUTLIERS]).tolist()
        if low == high:  # a few spots on a plain ground
            low, high = values.min().item(), values.max().item()
        white = 4.0 ** ceil(log(high / _OVERSHOOT, 4)) if high > 0 else 1.0
        return cls(low, high) if low < high and (low < 0 or high - low < _LEAST_CONTRAST * white) else cls(0, white)

    def to_bytes(self, values: np.ndarray) -> np.ndarray:
        scaled = (values.astype(np.float64) - self.black) * (256 / (self.white - self.black))
        return np.nan_to_num(scaled, copy=False).clip(0, 255).astype(np.uint8)


def grey_levels(image: Image.Image) -> Levels | None:
    """None for an image of 8 bits."""
    if image.mode[0] not in "IF":
        return None
    levels = Levels.of(image)
    zero_is_white = getattr(image, "tag_v2", {}).get(PHOTOMETRIC_INTERPRETATION) == 0  # as in many X-ray files
    return Levels(levels.white, levels.black) if zero_is_white else levels


def has_deep_colour(image: Image.Image) -> bool:
    """Of a file that is open and not yet decoded. Pillow would keep each channel's upper byte alone."""
    is_colour = image.format in ("PNG", "TIFF") and image.mode in ("RGB", "RGBA")
    return is_colour and any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))


def read_deep_colour(path: str | PathLike[str], header: Image.Image) -> np.ndarray:
    """uint16 [rows, columns, channels]: grey or RGB, and then any opacity."""
    import imagecodecs

    decode = imagecodecs.png_decode if header.format == "PNG" else imagecodecs.tiff_decode
    return decode(Path(path).read_bytes())


def _sample(image: Image.Image | np.ndarray) -> np.ndarray:
    if isinstance(image, Image.Image):
        image = np.asarray(image.resize([min(side, _SAMPLED_SIDE) for side in image.size], Image.Resampling.NEAREST))
    else:
        image = image[tuple(slice(None, None, ceil(side / _SAMPLED_SIDE)) for side in image.shape)]
    return image[np.isfinite(image)].astype(np.float64)
