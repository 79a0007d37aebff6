"""The frozen image encoder: the one path from a photo to features, in training and inference alike.

An image's features are [1 + grid * grid, channels]: the pooled vector, then the grid's cells row by row.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from vqa_enrich.errors import require_positive
from vqa_enrich.hardware import has_bfloat16
from vqa_enrich.pretrained import find_pretrained
from vqa_enrich.vision.backbones import Backbone, load_backbone
from vqa_enrich.vision.images import PREPROCESSING_VERSION, ImageSource, read_pixels, require_files
from vqa_enrich.vision.text_tower import TextTower, has_text_tower


@dataclass(frozen=True)
class EncoderSettings:
    """A frozen, pretrained image encoder.

    Args:
        name: A timm or transformers model: its Hugging Face id, or a folder.
        revision: The hub commit. By default, that of the copy on this machine, or else the newest.
        image_size: Photos are squashed to a square of this side. By default, the model's own size.
        grid: The feature map is averaged down to grid x grid cells.
        precision: What the encoder computes in. `auto` is bfloat16 where the hardware has it.
    """

    name: str = "google/siglip-base-patch16-224"
    revision: str | None = None
    image_size: int | None = None
    grid: int = 7
    precision: Literal["auto", "bfloat16", "float32"] = "auto"

    def __post_init__(self) -> None:
        require_positive("encoder", image_size=self.image_size, grid=self.grid)

    @property
    def rows(self) -> int:
        return 1 + self.grid**2

    def pinned(self) -> "EncoderSettings":
        source = find_pretrained(self.name, self.revision)
        return replace(self, name=source.name, revision=source.revision)


class FrozenEncoder:
    """Not an `nn.Module`, so no optimiser, `train()` call or checkpoint can reach its weights."""

    def __init__(self, settings: EncoderSettings, device: torch.device) -> None:
        self.device = device
        self._source = find_pretrained(settings.name, settings.revision)
        native = "bfloat16" if has_bfloat16(device) else "float32"
        self._settings = settings
        self._precision = native if settings.precision == "auto" else settings.precision
        self._dtype: torch.dtype = getattr(torch, self._precision)

    @property
    def rows(self) -> int:
        return self._settings.rows

    @property
    def identity(self) -> dict[str, object]:
        """All that decides an image's features, apart from the image."""
        return asdict(self._settings) | {
            "name": self._source.name,
            "revision": self._source.revision,
            "precision": self._precision,
            "preprocessing": PREPROCESSING_VERSION,
        }

    def text_tower(self) -> TextTower | None:
        return TextTower(self._source, self.device, self._dtype) if has_text_tower(self._source) else None

    def encode(self, images: Sequence[ImageSource]) -> Iterator[Tensor]:
        """Batches of float16 [images, rows, channels] on the CPU, in the images' order."""
        require_files(images)  # before the seconds that loading the network takes
        batch_size = 8 if self.device.type == "cpu" else 128  # a CPU is quickest on what fits its caches
        read = partial(read_pixels, size=self._backbone.size, resample=self._backbone.resample)
        with ThreadPoolExecutor() as readers:
            upcoming = readers.map(read, images[:batch_size])
            for end in range(batch_size, len(images) + batch_size, batch_size):
                pixels = torch.from_numpy(np.stack(list(upcoming)))
                upcoming = readers.map(read, images[end : end + batch_size])
                yield self._features(pixels)

    @cached_property
    def _backbone(self) -> Backbone:
        """Loaded on first use, so a run with a full cache never loads it."""
        return load_backbone(self._source, self._settings.image_size, self.device, self._dtype)

    @torch.no_grad()
    def _features(self, pixels: Tensor) -> Tensor:
        """uint8 [images, size, size, 3] -> float16 [images, rows, channels]."""
        if len(pixels) == 1:  # a lone row takes other kernels, whose rounding would set `ask` apart
            return self._features(pixels.expand(2, -1, -1, -1))[:1]
        backbone = self._backbone
        mean, std = torch.tensor([backbone.mean, backbone.std], device=self.device)
        normalised = (pixels.to(self.device) / 255 - mean) / std
        pooled, feature_map = backbone.forward(normalised.permute(0, 3, 1, 2).to(self._dtype))
        # On the CPU, because Apple's GPUs pool only by whole ratios.
        cells = adaptive_avg_pool2d(feature_map.cpu().float(), self._settings.grid).flatten(2).transpose(1, 2)
        return torch.cat([pooled.cpu().float().unsqueeze(1), cells], dim=1).half()
