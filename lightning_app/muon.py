"""Muon (Jordan et al., 2024) for the groups that ask for it, and AdamW for the others, as one optimiser.

A layer's gradient is dominated by a few directions, such as those of the commonest words. Muon steps along all
directions alike. PyTorch's own takes matrices only and always computes in bfloat16, which most CPUs emulate.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam

from vqa_enrich.hardware import has_bfloat16

_MOMENTUM = 0.95
_POLYNOMIAL = 3.4445, -4.7750, 2.0315  # five rounds of it bring any singular value near 1
_ADAM_STEP = 0.2  # the root mean square of AdamW's updates, so that one rate serves both (Liu et al., 2025)


class Muon(Adam):
    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, fused=True, decoupled_weight_decay=True)
        self._step_supports_amp_scaling = False  # so a float16 run unscales the gradients before `step`

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            if group["orthogonal"]:
                self._step_orthogonally(group)
        super().step()
        return loss

    @torch.no_grad()
    def _step_orthogonally(self, group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                if not self.state[weight]:  # Adam expects a step in every state that it loads
                    self.state[weight] = {"momentum": torch.zeros_like(weight), "step": weight.new_zeros(())}
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                by_shape[weight.shape].append((weight, weight.grad.lerp(momentum, _MOMENTUM)))
                weight.grad = None  # AdamW then passes it over
        for shape, pairs in by_shape.items():
            updates = orthogonalize(torch.stack([update for _, update in pairs]))
            for (weight, _), update in zip(pairs, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update, alpha=group["lr"] * _ADAM_STEP * max(shape) ** 0.5)


def orthogonalize(matrices: Tensor) -> Tensor:
    """[matrices, rows, columns], each with its singular values brought near 1 by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    a, b, c = _POLYNOMIAL
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    x = x.bfloat16() if has_bfloat16(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
