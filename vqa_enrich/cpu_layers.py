"""Linear layers for frozen networks on an x86 CPU, with the oneDNN kernels that `torch.compile` uses."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from vqa_enrich.hardware import has_bfloat16

_USUAL_ROWS = 1024  # a hint for the weights' layout
_TOP_INPUT, _TOP_WEIGHT = 127, 63  # a CPU without VNNI adds pairs of products in 16 bits, which a full weight overflows
_ZERO = 128  # of the inputs, which the kernel takes without a sign


class PackedLinear(nn.Module):
    """A plain layer rearranges its weights at every call. This one does so once, and can't be trained or moved."""

    def __init__(self, layer: nn.Linear, with_gelu: bool = False) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.data, _USUAL_ROWS)
        self._bias = None if layer.bias is None else layer.bias.data
        self._activation = ("gelu", (), "tanh") if with_gelu else ("none", (), "")

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(inputs, self._weight, self._bias, *self._activation)


class Int8Linear(nn.Module):
    """Multiplies in 8-bit integers. Each row has a scale of its own, so a photo's batch has no say in its features."""

    def __init__(self, layer: nn.Linear, with_gelu: bool = False) -> None:
        super().__init__()
        weight, scales = layer.weight.data, _scales(layer.weight.data, _TOP_WEIGHT)
        packed = torch.ops.onednn.qlinear_prepack((weight / scales).round_().to(torch.int8), None)
        self._weight = (packed, scales.flatten(), torch.zeros(len(weight), dtype=torch.long))
        self._bias, self._with_gelu = layer.bias.data, with_gelu

    def forward(self, inputs: Tensor) -> Tensor:
        scales = _scales(inputs, _TOP_INPUT)
        rounded = torch.addcmul(inputs.new_tensor(_ZERO + 0.5), inputs, 1 / scales).to(torch.uint8)
        outputs = torch.ops.onednn.qlinear_pointwise.default(
            rounded, 1.0, _ZERO, *self._weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        torch.addcmul(self._bias, outputs, scales, out=outputs)
        return gelu(outputs) if self._with_gelu else outputs  # quicker than the tanh form, and within the rounding


def _scales(rows: Tensor, top: int) -> Tensor:
    return torch.maximum(rows.amax(-1, keepdim=True), -rows.amin(-1, keepdim=True)).clamp_(min=1e-12) / top


FastLinear = Callable[..., nn.Module]


def can_pack(device: torch.device, dtype: torch.dtype, kind: FastLinear = PackedLinear) -> bool:
    is_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return is_x86 and (dtype == torch.float32 or has_bfloat16(device)) and _works(kind)


@cache
@torch.no_grad()
def _works(kind: FastLinear) -> bool:
    """The operators are no public part of torch. If a release moves or changes them, plain layers do the work."""
    layer, inputs = nn.utils.skip_init(nn.Linear, 64, 16), torch.linspace(-1, 2, 256).view(4, 64)
    for weights in layer.parameters():
        weights.copy_(torch.linspace(-1, 1, weights.numel()).view_as(weights))
    try:
        with torch.autocast("cpu", enabled=False):
            return torch.allclose(kind(layer)(inputs), layer(inputs), rtol=0.02, atol=0.2)
    except (AttributeError, RuntimeError, TypeError):
        return False


def pack_linear_layers(module: nn.Module, kind: FastLinear = PackedLinear) -> None:
    for parent in list(module.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear:
                setattr(parent, name, kind(layer))
