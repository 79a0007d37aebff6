"""Per-channel feature statistics, taken from the training images and kept in the checkpoint."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Standardize(nn.Module):
    """Row 0 of each buffer serves the pooled vector and row 1 the cells, since their scales differ."""

    mean: Tensor
    std: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(2, channels))
        self.register_buffer("std", torch.ones(2, channels))

    def fit(self, batches: Iterable[Tensor]) -> None:
        """Each batch is [images, 1 + cells, channels]."""
        images, first, second = 0, *torch.zeros(2, *self.mean.shape, dtype=torch.float64)
        for features in batches:
            images += len(features)
            for row, values in enumerate((features[:, :1].float(), features[:, 1:].float())):
                first[row] += values.mean(1).double().sum(0)
                second[row] += values.square().mean(1).double().sum(0)
        mean = first / images
        std = (second / images - mean.square()).clamp(min=0).sqrt()
        self.mean.copy_(mean)
        # A channel that never moved in training must not explode on the first photo that moves it.
        self.std.copy_(std.maximum(0.01 * std.mean(1, keepdim=True)).clamp(min=1e-4))

    def forward(self, features: Tensor) -> Tensor:
        """[images, 1 + cells, channels] in any precision -> the same in float32."""
        rows = torch.arange(features.shape[1], device=features.device).clamp(max=1)
        return (features - self.mean[rows]).div_(self.std[rows])
