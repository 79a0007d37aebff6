"""A trained captioner as a source of text."""

from collections.abc import Sequence
from functools import cached_property

import msgspec
import torch
from torch import Tensor

from vqa_enrich.captioning.captioner import Captioner
from vqa_enrich.captioning.transformer import TransformerDecoder
from vqa_enrich.checkpoint import Checkpoint
from vqa_enrich.cpu_layers import can_pack, pack_linear_layers
from vqa_enrich.digests import digest
from vqa_enrich.vision.encoder import FrozenEncoder
from vqa_enrich.vision.images import PREPROCESSING_VERSION

# Part of every cached caption's key: raise it when the same weights and settings would write other words.
_GENERATION_VERSION = 1


class FrozenCaptioner:
    """Not an `nn.Module`, so no optimiser or `train()` call of the model that holds it can reach it."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        self.checkpoint = checkpoint
        self._place(device)

    def to(self, device: torch.device) -> None:
        if device != self.device:
            self._place(device)

    def _place(self, device: torch.device) -> None:
        self.device: torch.device = device
        self.network: Captioner = self.checkpoint.network().to(device)
        if isinstance(self.network.decoder, TransformerDecoder):
            self.network.decoder.fix_word_vectors()
        if can_pack(device, torch.float32):
            pack_linear_layers(self.network.decoder)
        self.network.eval().requires_grad_(False)
        # None where the network has a fine-tuned encoder, whose features no other model shares.
        self.encoder = None if self.network.encoder else FrozenEncoder(self.network.settings.encoder, device)

    @property
    def identity(self) -> dict[str, object]:
        """All that decides a caption, apart from the image."""
        manifest = self.checkpoint.manifest
        return {
            "weights": self._weights_digest,
            "words": digest([msgspec.json.encode(manifest.vocabularies)]),
            "tokenizer": manifest.tokenizer,
            "settings": manifest.settings,
            "encoder": self.encoder.identity if self.encoder else PREPROCESSING_VERSION,
            "generation": _GENERATION_VERSION,
        }

    @cached_property
    def _weights_digest(self) -> str:
        weights = self.checkpoint.weights
        return digest(weights[name].numpy().tobytes() for name in sorted(weights))

    def caption(self, images: Tensor, temperature: float = 0, seeds: Sequence[int] = ()) -> list[str]:
        """Takes `self.encoder`'s features [images, rows, channels], or pixels if there is none.

        With a temperature, and a seed for each image, the captions are sampled instead of searched for.
        """
        with torch.autocast(self.device.type, enabled=False):
            features = self.network.see(images.to(self.device))
            return (
                self.network.improvise(features, seeds, temperature) if temperature else self.network.generate(features)
            )
