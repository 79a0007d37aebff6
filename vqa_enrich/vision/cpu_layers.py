"""Makes a frozen SigLIP tower quicker on an x86 CPU, with the oneDNN kernels that `torch.compile` uses."""

from typing import Any

import torch
from torch import Tensor, nn

from vqa_enrich.hardware import has_bfloat16

_USUAL_ROWS = 1024  # a hint for the weights' layout


class _PackedLinear(nn.Module):
    """A plain layer rearranges its weights at every call, and writes out its result before the activation reads it."""

    def __init__(self, layer: nn.Linear, gelu: bool = False) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.data, _USUAL_ROWS)
        self._bias, self._activation = layer.bias.data, ("gelu", [], "tanh") if gelu else ("none", [], "")

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self._weight, self._bias, *self._activation)


def pack_for_cpu(model: Any) -> bool:
    """Says whether it could. The model then can't be trained or moved, and gives two rows for one input."""
    tower = getattr(model, "vision_model", getattr(model, "text_model", model))
    is_siglip = getattr(getattr(model, "config", None), "model_type", "") in (
        "siglip_vision_model",
        "siglip_text_model",
    )
    if not (is_siglip and model.config.hidden_act == "gelu_pytorch_tanh" and _has_kernels(model.device, model.dtype)):
        return False
    for layer in tower.encoder.layers:
        for name in ("q_proj", "k_proj", "v_proj", "out_proj"):
            setattr(layer.self_attn, name, _PackedLinear(getattr(layer.self_attn, name)))
        mlp = layer.mlp
        mlp.fc1, mlp.activation_fn, mlp.fc2 = _PackedLinear(mlp.fc1, gelu=True), nn.Identity(), _PackedLinear(mlp.fc2)
    # These kernels round a row alike in any batch, so only the head needs a lone input twice.
    last_norm = tower.post_layernorm if hasattr(tower, "post_layernorm") else tower.final_layer_norm
    last_norm.register_forward_hook(lambda module, inputs, states: not_alone(states))
    return True


def not_alone(batch: Tensor) -> Tensor:
    """A lone row takes other kernels, whose rounding would set `ask` apart from training. So it goes twice."""
    return torch.cat([batch, batch]) if len(batch) == 1 else batch


def _has_kernels(device: torch.device, dtype: torch.dtype) -> bool:
    is_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return is_x86 and torch.backends.mkldnn.is_available() and (dtype == torch.float32 or has_bfloat16(device))
