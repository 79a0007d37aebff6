"""Linear layers for frozen networks on an x86 CPU, with the oneDNN kernels that `torch.compile` uses."""

import torch
from torch import Tensor, nn

from vqa_enrich.hardware import has_bfloat16

_USUAL_ROWS = 1024  # a hint for the weights' layout


class PackedLinear(nn.Module):
    """A plain layer rearranges its weights at every call. This one does so once, and can't be trained or moved."""

    def __init__(self, layer: nn.Linear, gelu: str | None = None) -> None:
        """With `gelu`, which is "tanh" or "none" as in `nn.GELU`, that activation is part of the same pass."""
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.data, _USUAL_ROWS)
        self._bias = None if layer.bias is None else layer.bias.data
        self._activation = ("gelu", (), gelu) if gelu else ("none", (), "")

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(inputs, self._weight, self._bias, *self._activation)


def can_pack(device: torch.device, dtype: torch.dtype) -> bool:
    is_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return is_x86 and torch.backends.mkldnn.is_available() and (dtype == torch.float32 or has_bfloat16(device))


def pack_linear_layers(module: nn.Module) -> None:
    for parent in list(module.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear:
                setattr(parent, name, PackedLinear(layer))
