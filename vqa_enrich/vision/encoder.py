"""Image encoders, frozen or fine-tuned: the one path from a photo to features, in training and inference alike.

An image's features are [1 + grid * grid, channels]: the pooled vector, then the grid's cells row by row.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import cached_property

import torch
from torch import Tensor, nn

from vqa_enrich.cpu_layers import Int8Linear, PackedLinear, can_pack
from vqa_enrich.cpu_threads import on_a_core_each
from vqa_enrich.errors import UserError, first_line
from vqa_enrich.hardware import has_bfloat16
from vqa_enrich.plugins import code_digest
from vqa_enrich.pretrained import find_pretrained
from vqa_enrich.vision.backbones import Backbone, pooled_and_map
from vqa_enrich.vision.families import EncoderFamily, Siglip, family_of
from vqa_enrich.vision.fast_siglip import not_alone, pack_for_cpu
from vqa_enrich.vision.images import PREPROCESSING_VERSION, ImageSource, PixelReader, require_files
from vqa_enrich.vision.settings import EncoderSettings
from vqa_enrich.vision.text_tower import TextTower


class FrozenEncoder:
    """A pretrained encoder. It is no `nn.Module`, so no optimiser, `train()` call or checkpoint can reach it."""

    def __init__(self, settings: EncoderSettings, device: torch.device, tuned_layers: int = 0) -> None:
        """With `tuned_layers`, each photo's features are followed by the patches that enter so many top layers."""
        self.device, self._tuned_layers = device, tuned_layers
        self._source = find_pretrained(settings.name, settings.revision)
        self.family = family_of(self._source, settings.family)
        self._settings, self.precision = settings, _precision(settings, self.family, device)
        self.dtype = torch.bfloat16 if self.precision == "bfloat16" else torch.float32
        self.rows = settings.rows + (_tunable(self.family, tuned_layers).patches(settings) if tuned_layers else 0)

    @property
    def identity(self) -> dict[str, object]:
        """All that decides an image's features, apart from the image."""
        settings = asdict(self._settings)
        if settings.pop("family"):
            settings["family"] = [self._settings.family, code_digest(type(self.family))]
        if self._tuned_layers:
            settings["tuned_layers"] = self._tuned_layers
        return settings | {
            "name": self._source.name,
            "revision": self._source.revision,
            "precision": self.precision,
            "preprocessing": PREPROCESSING_VERSION,
        }

    @cached_property
    def text_tower(self) -> TextTower | None:
        return self.family.text_tower(self.device, self.dtype)

    def unload(self) -> None:
        """Frees the pretrained weights, until they are needed again."""
        for name in ("_backbone", "text_tower"):
            self.__dict__.pop(name, None)

    def encode(self, images: Sequence[ImageSource]) -> Iterator[Tensor]:
        """Batches of float16 [images, rows, channels] on the CPU, in the images' order."""
        require_files(images)  # before the seconds that loading the network takes
        return map(self.features, self.reader.batches(images, self.batch_size))

    @property
    def batch_size(self) -> int:
        return images_at_once(self.device) * (torch.get_num_threads() if self.device.type == "cpu" else 1)

    @property
    def reader(self) -> PixelReader:
        return self._backbone.reader

    @cached_property
    def _backbone(self) -> Backbone:
        """Loaded on first use, so a run with a full cache never loads it."""
        backbone = _load(self.family, self._settings, self.dtype).to(self.device)
        backbone.is_packed = pack_for_cpu(backbone.model, Int8Linear if self.precision == "int8" else PackedLinear)
        return backbone

    def features(self, pixels: Tensor) -> Tensor:
        """uint8 [images, size, size, 3] -> float16 [images, rows, channels]."""
        threads = torch.get_num_threads()
        if self._backbone.is_packed and not self._tuned_layers and 1 < threads <= len(pixels) // 2:
            parts = threads * math.ceil(len(pixels) / self.batch_size)
            return torch.cat(on_a_core_each(self._features, list(pixels.tensor_split(parts))))
        return torch.cat(list(map(self._features, pixels.split(images_at_once(self.device)))))

    @torch.no_grad()
    def _features(self, pixels: Tensor) -> Tensor:
        backbone, patches = self._backbone, list[Tensor]()
        with ExitStack() as hooks:
            if self._tuned_layers:
                lowest = backbone.tower.encoder.layers[-self._tuned_layers]
                hooks.enter_context(lowest.register_forward_pre_hook(lambda _, inputs: patches.append(inputs[0])))
            features = backbone(pixels if backbone.is_packed else not_alone(pixels), self._settings.grid)
        return torch.cat([rows[: len(pixels)].half().cpu() for rows in (features, *patches)], 1)


class TunedEncoder(nn.Module):
    """Starts from the pretrained weights, and is trained and stored with the model that holds it."""

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__()
        family = family_of(find_pretrained(settings.name, settings.revision), settings.family)
        self.backbone = _load(family, settings, torch.float32)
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


class TopLayers(nn.Module):
    """SigLIP's last layers, trained on the cached output of those below. Its pooling head stays as it is."""

    def __init__(self, settings: EncoderSettings, layers: int) -> None:
        super().__init__()
        family = _tunable(family_of(find_pretrained(settings.name, settings.revision), settings.family), layers)
        self.backbone, self._settings = _load(family, settings, torch.float32), settings
        tower = self.backbone.tower
        tower.embeddings, tower.encoder.layers = None, tower.encoder.layers[-layers:]
        tower.head.requires_grad_(False)
        self.train()

    def forward(self, cached: Tensor) -> Tensor:
        """The rows of a `FrozenEncoder` with `tuned_layers` -> float32 [images, 1 + cells, channels]."""
        tower, patches = self.backbone.tower, cached[:, self._settings.rows :].float()
        patches = tower.post_layernorm(tower.encoder(patches).last_hidden_state)
        return self.backbone.rows_of(*pooled_and_map(patches, tower.head(patches)), self._settings.grid)


def _precision(settings: EncoderSettings, family: EncoderFamily, device: torch.device) -> str:
    if settings.precision in ("bfloat16", "float32"):
        return settings.precision
    if has_bfloat16(device):
        return "bfloat16"
    wants_int8 = settings.precision == "int8" and isinstance(family, Siglip)
    return "int8" if wants_int8 and can_pack(device, torch.float32, Int8Linear) else "float32"


def _tunable(family: EncoderFamily, layers: int) -> Siglip:
    if not isinstance(family, Siglip):
        raise UserError(f"network.tuned_layers is for SigLIP encoders, and {family.source.name} is none. Set it to 0.")
    if layers > (most := family.config.num_hidden_layers):
        raise UserError(f"network.tuned_layers is {layers}, but {family.source.name} has {most}. Lower it.")
    return family


def images_at_once(device: torch.device) -> int:
    return 4 if device.type == "cpu" else 128  # a CPU is quickest on what fits its caches


def _load(family: EncoderFamily, settings: EncoderSettings, dtype: torch.dtype) -> Backbone:
    try:
        # Building a network draws random numbers. A cold cache must not change what a seed trains.
        with torch.random.fork_rng(devices=[]):
            return family.backbone(settings, dtype).eval()
    except (OSError, ValueError, RuntimeError, IndexError, AssertionError) as error:
        raise UserError(
            f"Cannot load {family.source.name} as an image encoder ({first_line(error)}). Set encoder.name to a timm "
            f"or transformers vision model{'' if settings.stage is None else ', and encoder.stage to one of its own'}."
        ) from error
