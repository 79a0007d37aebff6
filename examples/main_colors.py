"""A text source of your own: it names a photo's main colours, which a caption seldom does.

make train-vqa ARGS="--plugin examples/main_colors.py --model.network.sources='[{name: MainColors}]'"
"""

from collections.abc import Iterable, Sequence

import torch
from PIL import Image, ImageColor
from torch import Tensor

import vqa_enrich
from vqa_enrich.sources.base import TextSource
from vqa_enrich.vision.images import PixelReader

NAMES = ["black", "white", "gray", "brown", "red", "orange", "yellow", "green", "blue", "purple", "pink"]
COLORS = torch.tensor([ImageColor.getrgb(name) for name in NAMES], dtype=torch.float32)


@vqa_enrich.register
class MainColors(TextSource):
    reads = PixelReader(32, Image.Resampling.NEAREST)

    def __init__(self, count: int = 3) -> None:
        self.count = count

    def write(self, photos: Tensor, questions: Sequence[str]) -> Iterable[str]:
        """`photos` is uint8 [photos, 32, 32, 3]."""
        for pixels in photos:
            nearest = torch.cdist(pixels.flatten(0, 1).float(), COLORS).argmin(1)
            counts, colors = nearest.bincount(minlength=len(NAMES)).sort(descending=True, stable=True)
            yield "mostly " + " and ".join(NAMES[color] for color in colors[counts > 0][: self.count])
