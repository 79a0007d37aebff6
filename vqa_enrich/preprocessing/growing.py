"""A trained network's weights, in one that has more words and answers."""

from torch import nn


def inherit_weights(grown: nn.Module, trained: nn.Module) -> None:
    """New words and answers come after the known ones, and keep their untrained values."""
    weights = grown.state_dict()
    for name, weight in trained.state_dict().items():
        weights[name][tuple(map(slice, weight.shape))] = weight
