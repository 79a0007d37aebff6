"""A trained captioner as a source of text."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec
import torch
from torch import Tensor

from vqa_enrich.captioning.captioner import Captioner
from vqa_enrich.captioning.transformer import TransformerDecoder
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.cpu_layers import can_pack, pack_linear_layers
from vqa_enrich.digests import digest
from vqa_enrich.errors import UserError
from vqa_enrich.inputs.cache import Cache
from vqa_enrich.inputs.photos import Encodings, ImageReader, PhotoFiles, Photos
from vqa_enrich.inputs.records import Split
from vqa_enrich.sources.base import Asked, TextSource
from vqa_enrich.vision.encoder import FrozenEncoder, images_at_once
from vqa_enrich.vision.images import PREPROCESSING_VERSION

# Part of every cached caption's key: raise it when the same weights and settings would write other words.
_GENERATION_VERSION = 1


class FrozenCaptioner(TextSource):
    """Captions photos with a checkpoint's weights, which no optimiser or `train()` call can reach.

    A captioner writes better of the images that it was trained on, so a model would learn to trust it too much. With
    a `training_temperature`, training gets sampled captions of those, about as weak as the best ones of new images.
    """

    reads: ImageReader

    def __init__(self, checkpoint: Checkpoint, device: torch.device, training_temperature: float = 0) -> None:
        self.checkpoint, self.trained_on = checkpoint, checkpoint.manifest.trained_on
        self._searched, self._sampled = _Decoding(self, 0), _Decoding(self, training_temperature)
        self.to(device)

    def to(self, device: torch.device) -> None:
        self.device = device
        self.network: Captioner = self.checkpoint.network().to(device)
        if isinstance(self.network.decoder, TransformerDecoder):
            self.network.decoder.fix_word_vectors()
        if can_pack(device, torch.float32):
            pack_linear_layers(self.network.decoder)
        self.network.eval().requires_grad_(False)
        tuned = self.network.encoder
        self.reads = tuned.reader if tuned else FrozenEncoder(self.network.settings.encoder, device)
        self.batch_size = images_at_once(device) if tuned else 128

    def caption(self, images: Tensor, temperature: float = 0, seeds: Sequence[int] = ()) -> list[str]:
        """Features, or pixels for its own encoder -> captions. With a temperature and seeds, they are sampled."""
        with torch.autocast(self.device.type, enabled=False):
            features = self.network.encode_images(images.to(self.device))
            return self.network.sample(features, seeds, temperature) if temperature else self.network.generate(features)

    def captions(self, photos: Photos, cache: Cache) -> list[str]:
        """The best caption of each photo."""
        return self._captions(self._searched, photos, range(len(photos.digests)), cache)

    def texts(self, asked: Asked, cache: Cache) -> list[str]:
        captions: dict[int, str] = {}
        for decoding, images in self._by_decoding(asked).items():
            captions.update(zip(images, self._captions(decoding, asked.photos, images, cache), strict=True))
        return [captions[image] for image in asked.image]

    def refuse_leaks(self, split: Split[Any]) -> None:
        trained_on = self.checkpoint.manifest.trained_on
        if seen := split.describe_leak(trained_on):
            raise UserError(
                f"The captioner was trained on {seen}, so its captions would give answers away. "
                f"{self.checkpoint.source} had {trained_on.description}. Train one with the same HOLDOUT as this run "
                "(make train-captioner), or name another CAPTIONER."
            )

    def encodings(self, asked: Asked, cache: Cache) -> Encodings:
        """None for the captions that the cache has."""
        if isinstance(self.reads, FrozenEncoder) and isinstance(photos := asked.photos, PhotoFiles):
            for decoding, images in self._by_decoding(asked).items():
                new = set(cache.table("texts", decoding).missing(photos.digests[image] for image in images))
                yield self.reads, photos.subset([image for image in images if photos.digests[image] in new])

    def _captions(self, decoding: "_Decoding", photos: Photos, images: Sequence[int], cache: Cache) -> list[str]:
        def write(tensors: Tensor, digests: list[str], _: list[str]) -> list[str]:
            return self.caption(tensors, decoding.temperature, [int(digest[:8], 16) for digest in digests])

        return self.cached(decoding, photos, [(image, "") for image in images], cache, write, "Captioning images")

    def _by_decoding(self, asked: Asked) -> dict["_Decoding", list[int]]:
        was_learnt = [False] * len(asked.photos.digests)
        if asked.split and asked.for_training and self._sampled.temperature:
            was_learnt = self.checkpoint.manifest.trained_on.among(asked.split.identities)
        images: dict[_Decoding, list[int]] = {}
        for image, learnt in enumerate(was_learnt):
            images.setdefault(self._sampled if learnt else self._searched, []).append(image)
        return images

    @cached_property
    def weights_digest(self) -> str:
        weights = self.checkpoint.weights
        return digest(weights[name].numpy().tobytes() for name in sorted(weights))


class _Decoding:
    """A captioner at one temperature, where 0 is beam search. Each has a table of its own in the cache."""

    def __init__(self, captioner: FrozenCaptioner, temperature: float) -> None:
        self._captioner, self.temperature = captioner, float(temperature)

    @property
    def identity(self) -> dict[str, object]:
        manifest, reads = self._captioner.checkpoint.manifest, self._captioner.reads
        return {
            "weights": self._captioner.weights_digest,
            "words": digest([msgspec.json.encode(manifest.vocabularies)]),
            "tokenizer": manifest.tokenizer,
            "settings": manifest.settings,
            "encoder": reads.identity if isinstance(reads, FrozenEncoder) else PREPROCESSING_VERSION,
            "generation": _GENERATION_VERSION,
            "temperature": self.temperature,
        }
