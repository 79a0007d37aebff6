"""A pretrained image network behind one interface, whatever library it comes from."""

from collections.abc import Callable, Sequence
from math import isqrt
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, normalize

from vqa_enrich.vision.images import PixelReader

# pixels [images, 3, size, size] -> pooled [images, channels], map [images, channels, rows, columns]
ReadOut = Callable[[Any, Tensor], tuple[Tensor, Tensor]]


class Backbone(nn.Module):
    """A model with the way to read photos for it, to normalise their channels, and to get its two outputs."""

    mean_and_std: Tensor

    def __init__(
        self, model: nn.Module, read_out: ReadOut, reader: PixelReader, mean: Sequence[float], std: Sequence[float]
    ) -> None:
        super().__init__()
        self.model, self.reader = model, reader
        self._read_out = read_out
        self.register_buffer("mean_and_std", torch.tensor([mean, std]), persistent=False)
        self.aligns_cells = self.is_packed = False

    def forward(self, pixels: Tensor, grid: int) -> Tensor:
        """uint8 [images, size, size, 3] -> float32 [images, 1 + grid * grid, channels]."""
        weight = next(self.parameters())
        mean, std = self.mean_and_std
        normalised = (pixels.to(weight.device) / 255 - mean) / std
        return self.rows_of(*self._read_out(self.model, normalised.permute(0, 3, 1, 2).to(weight.dtype)), grid)

    @property
    def tower(self) -> Any:
        """Of a transformers model: the part that has the layers."""
        return getattr(self.model, "vision_model", self.model)

    def rows_of(self, pooled: Tensor, feature_map: Tensor, grid: int) -> Tensor:
        """The model's two outputs -> float32 [images, 1 + grid * grid, channels]."""
        if feature_map.is_mps:  # Apple's GPUs pool only by whole ratios
            feature_map = feature_map.cpu()
        cells = adaptive_avg_pool2d(feature_map.float(), grid).flatten(2).transpose(1, 2)
        cells = cells.to(pooled.device)
        return self.align(pooled, cells) if self.aligns_cells else torch.cat([pooled.float().unsqueeze(1), cells], 1)

    def align(self, pooled: Tensor, cells: Tensor) -> Tensor:
        """Pools each cell as if it were the whole photo, which puts it among the text tower's vectors.

        This is MaskCLIP's idea (Zhou et al., 2022). Only directions count there, so all rows get one length.
        """
        alone = self.tower.head(cells.flatten(0, 1).unsqueeze(1).to(pooled.dtype)).view_as(cells)
        return normalize(torch.cat([pooled.unsqueeze(1), alone], 1).float(), dim=2) * cells.shape[2] ** 0.5


def pooled_and_map(output: Tensor, own_pooling: Tensor | None) -> tuple[Tensor, Tensor]:
    """Takes a convolutional map [images, channels, rows, columns] or tokens [images, tokens, channels]."""
    if output.ndim == 4:
        return output.mean((2, 3)), output
    side = isqrt(output.shape[1])
    patches = output[:, -side * side :]
    feature_map = patches.transpose(1, 2).unflatten(2, (side, side))
    if output.shape[1] > side * side:
        return output[:, 0], feature_map  # the class token
    return (patches.mean(1) if own_pooling is None else own_pooling), feature_map
