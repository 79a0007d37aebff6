"""SigLIP's text tower, which puts a sentence where its image tower would put a fitting photo."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from vqa_enrich.errors import UserError, first_line
from vqa_enrich.pretrained import PretrainedModel, load_text_model


def has_text_tower(source: PretrainedModel) -> bool:
    return json.loads(source.config_file.read_bytes()).get("model_type") == "siglip"


class TextTower:
    def __init__(self, source: PretrainedModel, device: torch.device, dtype: torch.dtype) -> None:
        self._source, self._device, self._dtype = source, device, dtype
        self.identity = {"name": source.name, "revision": source.revision, "precision": str(dtype)}

    @torch.no_grad()
    def encode(self, texts: Sequence[str]) -> Tensor:
        """float16 [texts, channels] on the CPU."""
        if len(texts) == 1:  # a lone row takes other kernels, whose rounding would set `ask` apart
            return self.encode([*texts] * 2)[:1]
        tokenizer, model = self._parts
        length = model.config.max_position_embeddings  # it reads the last position, so it needs all the padding
        tokens = tokenizer(list(texts), padding="max_length", truncation=True, max_length=length, return_tensors="pt")
        return model(tokens.input_ids.to(self._device)).pooler_output.cpu().half()

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        from transformers import SiglipTextModel

        try:
            tokenizer, model = load_text_model(self._source, SiglipTextModel, self._dtype)
        except (OSError, ValueError, TypeError) as error:
            raise UserError(
                f"Cannot load the text tower of {self._source.name} ({first_line(error)}). "
                "Check that its weights and its tokenizer's files are all there."
            ) from error
        return tokenizer, model.to(self._device)
