"""Image encoders, frozen or fine-tuned: the one path from a photo to features, in training and inference alike.

An image's features are [1 + grid * grid, channels]: the pooled vector, then the grid's cells row by row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor, nn

from vqa_enrich.errors import require_positive
from vqa_enrich.hardware import has_bfloat16
from vqa_enrich.pretrained import find_pretrained
from vqa_enrich.vision.backbones import Backbone, load_backbone
from vqa_enrich.vision.fast_siglip import not_alone, pack_for_cpu
from vqa_enrich.vision.images import PREPROCESSING_VERSION, ImageSource, PixelReader, require_files
from vqa_enrich.vision.text_tower import TextTower, has_text_tower


@dataclass(frozen=True)
class EncoderSettings:
    """A pretrained image encoder.

    Args:
        name: A timm or transformers model: its Hugging Face id, or a folder.
        revision: The hub commit. By default, that of the copy on this machine, or else the newest.
        image_size: Photos are squashed to a square of this side. By default, the model's own size.
        grid: The feature map is averaged down to grid x grid cells.
        stage: Which of a timm model's stages gives the map, if not the last. -2 is VGG-16's conv5_3.
        align_cells: Whether SigLIP's cells are put in its text tower's space, where words can be compared with them.
        precision: What a frozen encoder computes in. `auto` is bfloat16 where the hardware has it.
    """

    name: str = "google/siglip2-base-patch16-224"
    revision: str | None = None
    image_size: int | None = None
    grid: int = 7
    stage: int | None = None
    align_cells: bool = True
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
        self._is_packed = False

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
        return map(self.features, self.reader.batches(images, images_at_once(self.device)))

    @property
    def reader(self) -> PixelReader:
        return self._backbone.reader

    @cached_property
    def _backbone(self) -> Backbone:
        """Loaded on first use, so a run with a full cache never loads it."""
        settings = self._settings
        backbone = load_backbone(self._source, settings.image_size, settings.stage, settings.align_cells, self._dtype)
        self._is_packed = pack_for_cpu(backbone.to(self.device).model)
        return backbone

    @torch.no_grad()
    def features(self, pixels: Tensor) -> Tensor:
        """uint8 [images, size, size, 3] -> float16 [images, rows, channels]."""
        backbone = self._backbone
        return (
            backbone(pixels if self._is_packed else not_alone(pixels), self._settings.grid)[: len(pixels)].half().cpu()
        )


class TunedEncoder(nn.Module):
    """Starts from the pretrained weights, and is trained and stored with the model that holds it."""

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__()
        source = find_pretrained(settings.name, settings.revision)
        self.backbone = load_backbone(source, settings.image_size, settings.stage, settings.align_cells, torch.float32)
        self.reader, self._grid = self.backbone.reader, settings.grid

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 [images, size, size, 3] -> float32 [images, rows, channels]."""
        return self.backbone(pixels, self._grid)

    def prepare_training(self) -> None:
        """Freezes the weights that the features don't depend on, such as a classifier's, which would stop DDP."""
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        features = self.eval()(torch.zeros(1, self.reader.size, self.reader.size, 3))
        gradients = torch.autograd.grad(features.sum(), weights, allow_unused=True)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.requires_grad_(gradient is not None)
        self.train()  # pretrained models load in eval mode, and Lightning leaves them so


def images_at_once(device: torch.device) -> int:
    return 4 if device.type == "cpu" else 128  # a CPU is quickest on what fits its caches
