"""Makes a frozen SigLIP tower quicker on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn

from vqa_enrich.cpu_layers import FastLinear, PackedLinear, can_pack, pack_linear_layers
from vqa_enrich.mapped_weights import give_back

_TOWERS = ("siglip_vision_model", "siglip_text_model")
_BLOCK = 4  # rows. Some CPUs multiply those that are left over with other kernels.


def pack_for_cpu(model: Any, kind: FastLinear = PackedLinear) -> bool:
    """Says whether it could. The model then can't be trained or moved, and gives some spare rows at the end."""
    is_siglip = getattr(getattr(model, "config", None), "model_type", "") in _TOWERS
    if not (is_siglip and model.config.hidden_act == "gelu_pytorch_tanh" and can_pack(model.device, model.dtype)):
        return False
    from transformers import AttentionInterface

    tower = getattr(model, "vision_model", getattr(model, "text_model", model))
    for layer in tower.encoder.layers:
        plain = [part.weight for part in layer.modules() if isinstance(part, nn.Linear)]
        layer.mlp.fc1, layer.mlp.activation_fn = kind(layer.mlp.fc1, with_gelu=True), nn.Identity()
        pack_linear_layers(layer, kind)
        for weight in plain:
            give_back(weight)
    if model.dtype == torch.bfloat16:
        AttentionInterface.register(__name__, _attend)
        model.set_attn_implementation(__name__)
    # These kernels round a row alike in any batch, so only the head needs its batch filled up.
    last_norm = tower.post_layernorm if hasattr(tower, "post_layernorm") else tower.final_layer_norm
    last_norm.register_forward_hook(lambda module, inputs, states: _in_whole_blocks(states))
    return True


def not_alone(batch: Tensor) -> Tensor:
    """A lone row takes other kernels, whose rounding would set `ask` apart from training. So it goes twice."""
    return torch.cat([batch, batch]) if len(batch) == 1 else batch


def _in_whole_blocks(batch: Tensor) -> Tensor:
    spare = -len(batch) % _BLOCK
    return torch.cat([batch, batch[-1:].expand(spare, -1, -1)]) if spare else batch


def _attend(
    module: nn.Module, queries: Tensor, keys: Tensor, values: Tensor, mask: None, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """On so few positions, two plain products in bfloat16 beat the fused kernel. Neither tower masks any."""
    return (((queries * scaling) @ keys.mT).softmax(-1) @ values).transpose(1, 2), None
