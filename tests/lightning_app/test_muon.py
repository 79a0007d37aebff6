import pytest
import torch

from lightning_app.muon import Muon, orthogonalize


@pytest.mark.parametrize("shape", [(8, 32), (32, 8)])
def test_an_update_keeps_its_directions_and_evens_their_sizes(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    update = orthogonalize((left * torch.logspace(0, 1.5, 8) @ right)[None])[0].float()
    sizes = left.T @ update @ right.T
    assert 0.6 < sizes.diag().min() < sizes.diag().max() < 1.25 and (sizes - sizes.diag().diag()).abs().max() < 0.15


def test_steps_are_those_of_pytorchs_muon_and_adamw():
    def trained(optimizers_of):
        torch.manual_seed(0)
        layer = torch.nn.Linear(16, 24)
        optimizers = optimizers_of(layer)
        for _ in range(4):
            layer.weight.grad, layer.bias.grad = torch.randn(24, 16), torch.randn(24)
            for optimizer in optimizers:
                optimizer.step()
        return layer.state_dict()

    rates = {"lr": 0.1, "weight_decay": 0.2}
    ours = trained(
        lambda layer: [Muon([{"params": w, "orthogonal": w.ndim == 2, **rates} for w in layer.parameters()])]
    )
    theirs = trained(
        lambda layer: [
            torch.optim.Muon([layer.weight], adjust_lr_fn="match_rms_adamw", **rates),
            torch.optim.AdamW([layer.bias], **rates),
        ]
    )
    torch.testing.assert_close(ours, theirs, atol=0.005, rtol=0)
