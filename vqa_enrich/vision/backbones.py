"""Pretrained networks from timm and transformers, behind one interface.

Each library takes seconds to import, so it is imported only when one of its models is loaded.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isqrt

import torch
from PIL.Image import Resampling
from torch import Tensor

from vqa_enrich.errors import UserError, first_line, some_of
from vqa_enrich.pretrained import PretrainedModel, quiet_transformers


@dataclass(frozen=True)
class Backbone:
    # pixels [images, 3, size, size] -> pooled [images, channels], map [images, channels, rows, columns]
    forward: Callable[[Tensor], tuple[Tensor, Tensor]]
    size: int
    mean: Sequence[float]
    std: Sequence[float]
    resample: Resampling


def load_backbone(source: PretrainedModel, size: int | None, device: torch.device, dtype: torch.dtype) -> Backbone:
    config = json.loads(source.config_file.read_bytes())
    load = _from_timm if "pretrained_cfg" in config else _from_transformers
    try:
        # Building a network draws random numbers. A cold cache must not change what a seed trains.
        with torch.random.fork_rng(devices=[]):
            return load(source, size, device, dtype)
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(
            f"Cannot load {source.name} as an image encoder ({first_line(error)}). "
            "Set encoder.name to a timm or transformers vision model."
        ) from error


def _from_timm(source: PretrainedModel, size: int | None, device: torch.device, dtype: torch.dtype) -> Backbone:
    import timm

    address = f"local-dir:{source.name}" if source.is_local else f"hf-hub:{source.name}@{source.revision}"
    model = timm.create_model(address, pretrained=True, num_classes=0)
    inputs = timm.data.resolve_model_data_config(model)
    if size and hasattr(model, "set_input_size"):
        model.set_input_size(img_size=(size, size))
    model.to(device, dtype).eval()

    def forward(pixels: Tensor) -> tuple[Tensor, Tensor]:
        output = model.forward_features(pixels)
        if getattr(model, "output_fmt", None) == "NHWC":
            output = output.permute(0, 3, 1, 2)
        return _pooled_and_map(output, model.attn_pool(output) if getattr(model, "attn_pool", None) else None)

    resample = Resampling[inputs["interpolation"].upper()]
    return Backbone(forward, size or inputs["input_size"][-1], inputs["mean"], inputs["std"], resample)


def _from_transformers(source: PretrainedModel, size: int | None, device: torch.device, dtype: torch.dtype) -> Backbone:
    from transformers import AutoConfig, AutoImageProcessor, AutoModel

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
    model.to(device).eval()
    trained_size = getattr(config, "image_size", None)
    shape = getattr(processor, "crop_size", None) or processor.size
    size = size or shape.get("height") or shape["shortest_edge"]
    options = {"interpolate_pos_encoding": True} if trained_size not in (None, size) else {}

    def forward(pixels: Tensor) -> tuple[Tensor, Tensor]:
        output = model(pixel_values=pixels, **options)
        return _pooled_and_map(output.last_hidden_state, getattr(output, "pooler_output", None))

    return Backbone(forward, size, processor.image_mean, processor.image_std, Resampling(processor.resample))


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
