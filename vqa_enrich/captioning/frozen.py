"""A trained captioner as a source of text."""

import msgspec
import torch
from torch import Tensor

from vqa_enrich.captioning.captioner import Captioner
from vqa_enrich.checkpoint import Checkpoint
from vqa_enrich.digests import digest
from vqa_enrich.vision.encoder import FrozenEncoder

# Part of every cached caption's key: raise it when the same weights and settings would write other words.
_GENERATION_VERSION = 1


class FrozenCaptioner:
    """Not an `nn.Module`, so no optimiser or `train()` call of the model that holds it can reach it."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        self.checkpoint = checkpoint
        self.network: Captioner = checkpoint.network().eval().requires_grad_(False)
        self.to(device)

    def to(self, device: torch.device) -> None:
        self.network.to(device)
        self.encoder = FrozenEncoder(self.network.settings.encoder, device)

    @property
    def identity(self) -> dict[str, object]:
        """All that decides a caption, apart from the image."""
        manifest, weights = self.checkpoint.manifest, self.checkpoint.weights
        return {
            "weights": digest(weights[name].numpy().tobytes() for name in sorted(weights)),
            "words": digest([msgspec.json.encode(manifest.vocabularies)]),
            "settings": manifest.settings,
            "encoder": self.encoder.identity,
            "generation": _GENERATION_VERSION,
        }

    def caption(self, features: Tensor) -> list[str]:
        """Takes `self.encoder`'s features, [images, rows, channels]."""
        with torch.autocast(self.encoder.device.type, enabled=False):
            return self.network.generate(features.to(self.encoder.device))
