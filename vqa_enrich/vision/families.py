"""The kinds of pretrained image encoder. Each library takes seconds to import, so only when its model is loaded."""

import json
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import torch
from PIL.Image import Resampling
from torch import Tensor

from vqa_enrich.errors import UserError, some_of
from vqa_enrich.plugins import registered
from vqa_enrich.pretrained import PretrainedModel, fetching, quiet_transformers
from vqa_enrich.vision.backbones import Backbone, pooled_and_map
from vqa_enrich.vision.images import PixelReader
from vqa_enrich.vision.settings import EncoderSettings
from vqa_enrich.vision.text_tower import SiglipTextTower, TextTower


class EncoderFamily(ABC):
    """Loads one kind of model from a hub repository or a folder: its image network, and any text tower."""

    def __init__(self, source: PretrainedModel) -> None:
        self.source = source

    @abstractmethod
    def backbone(self, settings: EncoderSettings, dtype: torch.dtype) -> Backbone:
        """With its pretrained weights, on the CPU."""

    def text_tower(self, device: torch.device, dtype: torch.dtype) -> TextTower | None:
        """Its vectors must lie in the space of the backbone's pooled vector and cells."""
        return None


def family_of(source: PretrainedModel, name: str | None) -> EncoderFamily:
    """The registered family of that name, or else the one of ours that the model's config.json fits."""
    if name:
        return registered(name, EncoderFamily)(source)
    config = json.loads(source.config_file.read_bytes())
    if config.get("model_type") == "siglip2":
        raise UserError(
            f"{source.name} is a NaFlex encoder, which reads photos in their own shape. Set encoder.name to one of a "
            "fixed size, such as google/siglip2-base-patch16-384."
        )
    family = Timm if "pretrained_cfg" in config else Siglip if config.get("model_type") == "siglip" else Transformers
    return family(source)


class Timm(EncoderFamily):
    """Any model of the timm library."""

    def backbone(self, settings: EncoderSettings, dtype: torch.dtype) -> Backbone:
        import timm

        source, size, stage = self.source, settings.image_size, settings.stage
        address = f"local-dir:{source.name}" if source.is_local else f"hf-hub:{source.name}@{source.revision}"
        options = {"num_classes": 0} if stage is None else {"features_only": True, "out_indices": (stage,)}
        with fetching(source.name):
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
            return pooled_and_map(output, model.attn_pool(output) if getattr(model, "attn_pool", None) else None)

        reader = PixelReader(size or inputs["input_size"][-1], Resampling[inputs["interpolation"].upper()])
        return Backbone(model.to(dtype), read_out, reader, inputs["mean"], inputs["std"])


class Transformers(EncoderFamily):
    """Any vision model of the transformers library, or an image-text model's image tower."""

    def backbone(self, settings: EncoderSettings, dtype: torch.dtype) -> Backbone:
        from transformers import AutoConfig, AutoImageProcessor, AutoModel

        source, size, stage = self.source, settings.image_size, settings.stage
        if stage is not None:
            raise UserError(f"encoder.stage is for timm models, and {source.name} is not one. Set it to null.")
        with quiet_transformers():
            processor = source.load(AutoImageProcessor)
            config = source.load(AutoConfig)
            config = getattr(config, "vision_config", config)  # the image tower of an image-text model
            model, report = source.load(AutoModel, config=config, dtype=dtype, output_loading_info=True)
        # A classifier's checkpoint has no pooler, and we take its class token instead.
        if untrained := [name for name in report["missing_keys"] if not name.startswith("pooler.")]:
            raise ValueError(f"it has no weights for {some_of(untrained)}")
        trained_size = getattr(config, "image_size", None)
        shape = getattr(processor, "crop_size", None) or processor.size
        size = size or shape.get("height") or shape["shortest_edge"]
        options = {"interpolate_pos_encoding": True} if trained_size not in (None, size) else {}

        def read_out(model: Any, pixels: Tensor) -> tuple[Tensor, Tensor]:
            output = model(pixel_values=pixels, **options)
            return pooled_and_map(output.last_hidden_state, getattr(output, "pooler_output", None))

        reader = PixelReader(size, Resampling(processor.resample))
        return Backbone(model, read_out, reader, processor.image_mean, processor.image_std)


class Siglip(Transformers):
    """SigLIP and SigLIP 2, whose text tower we use too."""

    @cached_property
    def config(self) -> Any:
        """The image tower's."""
        from transformers import SiglipVisionConfig

        return SiglipVisionConfig(**json.loads(self.source.config_file.read_bytes()).get("vision_config", {}))

    def patches(self, settings: EncoderSettings) -> int:
        return ((settings.image_size or self.config.image_size) // self.config.patch_size) ** 2

    def backbone(self, settings: EncoderSettings, dtype: torch.dtype) -> Backbone:
        backbone = super().backbone(settings, dtype)
        backbone.aligns_cells = settings.align_cells
        return backbone

    def text_tower(self, device: torch.device, dtype: torch.dtype) -> TextTower:
        return SiglipTextTower(self.source, device, dtype)
