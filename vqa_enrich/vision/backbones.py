"""Pretrained networks from timm and transformers, behind one interface.

Each library takes seconds to import, so it is imported only when one of its models is loaded.
"""

import json
from collections.abc import Callable, Sequence
from math import isqrt
from typing import Any

import torch
from PIL.Image import Resampling
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, normalize

from vqa_enrich.errors import UserError, first_line, some_of
from vqa_enrich.pretrained import PretrainedModel, quiet_transformers
from vqa_enrich.vision.images import PixelReader
from vqa_enrich.vision.text_tower import has_text_tower

# pixels [images, 3, size, size] -> pooled [images, channels], map [images, channels, rows, columns]
ReadOut = Callable[[Any, Tensor], tuple[Tensor, Tensor]]


class Backbone(nn.Module):
    mean_and_std: Tensor

    def __init__(
        self, model: nn.Module, read_out: ReadOut, reader: PixelReader, mean: Sequence[float], std: Sequence[float]
    ) -> None:
        super().__init__()
        self.model, self.reader = model, reader
        self._read_out = read_out
        self.register_buffer("mean_and_std", torch.tensor([mean, std]), persistent=False)
        self.aligns_cells = False

    def forward(self, pixels: Tensor, grid: int) -> Tensor:
        """uint8 [images, size, size, 3] -> float32 [images, 1 + grid * grid, channels]."""
        weight = next(self.parameters())
        mean, std = self.mean_and_std
        normalised = (pixels.to(weight.device) / 255 - mean) / std
        pooled, feature_map = self._read_out(self.model, normalised.permute(0, 3, 1, 2).to(weight.dtype))
        if feature_map.is_mps:  # Apple's GPUs pool only by whole ratios
            feature_map = feature_map.cpu()
        cells = adaptive_avg_pool2d(feature_map.float(), grid).flatten(2).transpose(1, 2)
        cells = cells.to(pooled.device)
        return self.align(pooled, cells) if self.aligns_cells else torch.cat([pooled.float().unsqueeze(1), cells], 1)

    def align(self, pooled: Tensor, cells: Tensor) -> Tensor:
        """Pools each cell as if it were the whole photo, which puts it among the text tower's vectors.

        This is MaskCLIP's idea (Zhou et al., 2022). Only directions count there, so all rows get one length.
        """
        tower: Any = getattr(self.model, "vision_model", self.model)
        alone = tower.head(cells.flatten(0, 1).unsqueeze(1).to(pooled.dtype)).view_as(cells)
        return normalize(torch.cat([pooled.unsqueeze(1), alone], 1).float(), dim=2) * cells.shape[2] ** 0.5


def load_backbone(
    source: PretrainedModel, size: int | None, stage: int | None, align_cells: bool, dtype: torch.dtype
) -> Backbone:
    config = json.loads(source.config_file.read_bytes())
    load = _from_timm if "pretrained_cfg" in config else _from_transformers
    try:
        # Building a network draws random numbers. A cold cache must not change what a seed trains.
        with torch.random.fork_rng(devices=[]):
            backbone = load(source, size, stage, dtype).eval()
    except (OSError, ValueError, RuntimeError, IndexError, AssertionError) as error:
        raise UserError(
            f"Cannot load {source.name} as an image encoder ({first_line(error)}). Set encoder.name to a timm or "
            f"transformers vision model{'' if stage is None else ', and encoder.stage to one that it has'}."
        ) from error
    backbone.aligns_cells = align_cells and has_text_tower(source)
    return backbone


def _from_timm(source: PretrainedModel, size: int | None, stage: int | None, dtype: torch.dtype) -> Backbone:
    import timm

    address = f"local-dir:{source.name}" if source.is_local else f"hf-hub:{source.name}@{source.revision}"
    options = {"num_classes": 0} if stage is None else {"features_only": True, "out_indices": (stage,)}
    model = timm.create_model(address, pretrained=True, **options)
    inputs = timm.data.resolve_model_data_config(model)
    if size and hasattr(model, "set_input_size"):
        model.set_input_size(img_size=(size, size))
    if stage is not None:
        model.feature_info.channels()  # refuses a stage that the model lacks

    def read_out(model: Any, pixels: Tensor) -> tuple[Tensor, Tensor]:
        output = model.forward_features(pixels) if stage is None else model(pixels)[0]
        if getattr(model, "output_fmt", None) == "NHWC":
            output = output.permute(0, 3, 1, 2)
        return _pooled_and_map(output, model.attn_pool(output) if getattr(model, "attn_pool", None) else None)

    reader = PixelReader(size or inputs["input_size"][-1], Resampling[inputs["interpolation"].upper()])
    return Backbone(model.to(dtype), read_out, reader, inputs["mean"], inputs["std"])


def _from_transformers(source: PretrainedModel, size: int | None, stage: int | None, dtype: torch.dtype) -> Backbone:
    from transformers import AutoConfig, AutoImageProcessor, AutoModel

    if stage is not None:
        raise UserError(f"encoder.stage is for timm models, and {source.name} is not one. Set it to null.")
    pin = source.transformers_options
    with quiet_transformers():
        processor = AutoImageProcessor.from_pretrained(source.name, **pin)
        config = AutoConfig.from_pretrained(source.name, **pin)
        config = getattr(config, "vision_config", config)  # the image tower of an image-text model
        model, report = AutoModel.from_pretrained(
            source.name, config=config, dtype=dtype, output_loading_info=True, **pin
        )
    # A classifier's checkpoint has no pooler, and we take its class token instead.
    if untrained := [name for name in report["missing_keys"] if not name.startswith("pooler.")]:
        raise ValueError(f"it has no weights for {some_of(untrained)}")
    trained_size = getattr(config, "image_size", None)
    shape = getattr(processor, "crop_size", None) or processor.size
    size = size or shape.get("height") or shape["shortest_edge"]
    options = {"interpolate_pos_encoding": True} if trained_size not in (None, size) else {}

    def read_out(model: Any, pixels: Tensor) -> tuple[Tensor, Tensor]:
        output = model(pixel_values=pixels, **options)
        return _pooled_and_map(output.last_hidden_state, getattr(output, "pooler_output", None))

    reader = PixelReader(size, Resampling(processor.resample))
    return Backbone(model, read_out, reader, processor.image_mean, processor.image_std)


def _pooled_and_map(output: Tensor, own_pooling: Tensor | None) -> tuple[Tensor, Tensor]:
    """Takes a convolutional map [images, channels, rows, columns] or tokens [images, tokens, channels]."""
    if output.ndim == 4:
        return output.mean((2, 3)), output
    side = isqrt(output.shape[1])
    patches = output[:, -side * side :]
    feature_map = patches.transpose(1, 2).unflatten(2, (side, side))
    if output.shape[1] > side * side:
        return output[:, 0], feature_map  # the class token
    return (patches.mean(1) if own_pooling is None else own_pooling), feature_map
