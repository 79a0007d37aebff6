"""Two reasons to distrust an answer: the thing that was asked about isn't there, or the photo is unlike training's."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from vqa_enrich.nmn.modules.detect import Detections, Detector, Finds, Scene, Sought

_PACE = 4
_MISSING = -2.0  # the logit below which a thing is reported missing
_ONE_IN = 3  # of the words, also looked for in another photo
_AXES = 128
_LEAST_PHOTOS = 8
_MARGIN = 1.05  # beyond the oddest 1% of photos like training's, and more where there are few


class Presupposition(nn.Module):
    """Whether "the dog" of a question is in the photo. It needs no labels.

    It learns to tell the photo that a question was asked about from another. So its logit is far below zero just
    where nobody would have spoken of the dog.
    """

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(2, 7))  # for words that boxes have not taught, and for those they have

    def is_missing(self, finds: Finds) -> Tensor:
        """bool [finds]."""
        return finds.is_definite & (self._logits(finds.detections, finds.is_taught) < _MISSING)

    def loss(self, finds: Finds, detector: Detector, scene: Scene) -> Tensor:
        counts = finds.is_definite.float()
        # The batch's photos in reverse, and so its words too, which keeps the photos in rising order.
        image, ids, vectors, is_taught, other_counts = (
            part[::_ONE_IN].flip(0) for part in (*finds.sought, finds.is_taught, counts)
        )
        other_image = len(scene.in_context) - 1 - image
        with torch.no_grad():
            elsewhere = detector(scene, Sought(other_image, ids, vectors))
        own, other = self._logits(finds.detections, finds.is_taught), self._logits(elsewhere, is_taught)
        total = (softplus(-own) * counts).sum() + _ONE_IN * (
            softplus(other) * other_counts * (other_image != image)
        ).sum()
        return total / counts.sum().clamp(min=1)

    def _logits(self, found: Detections, is_taught: Tensor) -> Tensor:
        presence, peak = found.presence.unsqueeze(1) / 2, found.where.amax(1, keepdim=True) / 4
        signs = torch.cat([presence.clamp(max=0), presence.tanh(), peak, found.matches, torch.ones_like(presence)], 1)
        return _PACE * (self.weights[is_taught] * signs.detach()).sum(1)


class Familiarity(nn.Module):
    """How far a photo's vector lies from the main axes along which training's photos vary.

    It keeps those of the first training, and of the latest one that started from it.
    """

    centres: Tensor
    axes: Tensor
    limits: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(2, channels))
        self.register_buffer("axes", torch.zeros(2, _AXES, channels))
        self.register_buffer("limits", torch.zeros(2))  # zero where there were too few photos to tell

    def fit(self, pooled: Tensor, is_first: bool) -> None:
        """Takes the encoder's vectors [photos, channels]. One half sets the axes, and the other the limit."""
        if len(pooled) < _LEAST_PHOTOS:
            return
        slot, photos = int(not is_first), normalize(pooled[::2].float())
        rank = min(_AXES, len(photos) // 4, photos.shape[1] // 2)
        self.centres[slot], self.axes[slot] = photos.mean(0), 0
        self.axes[slot, :rank] = torch.linalg.svd(photos - photos.mean(0), full_matrices=False).Vh[:rank]
        self.limits[slot] = (_MARGIN + 1 / len(photos)) * self._distances(pooled[1::2])[slot].quantile(0.99)

    def is_unfamiliar(self, pooled: Tensor) -> Tensor:
        """bool [photos]."""
        return self.limits.any() & (self._distances(pooled) > self.limits.unsqueeze(1)).all(0)

    def _distances(self, pooled: Tensor) -> Tensor:
        """[2, photos]."""
        offsets = normalize(pooled.float()).to(self.centres.device) - self.centres.unsqueeze(1)
        return (offsets - offsets @ self.axes.mT @ self.axes).norm(dim=2)
