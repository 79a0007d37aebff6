"""A trained network's weights, in one that has more words and answers."""

from collections.abc import Mapping, Sequence

from torch import nn


def joined_vocabularies(known: Mapping[str, Sequence[str]], new: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    return {name: list(dict.fromkeys([*words, *new[name]])) for name, words in known.items()}


def inherit_weights(grown: nn.Module, trained: nn.Module) -> None:
    """New words and answers come after the known ones, and keep their untrained values."""
    weights = grown.state_dict()
    for name, weight in trained.state_dict().items():
        weights[name][tuple(map(slice, weight.shape))] = weight
