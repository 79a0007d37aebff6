"""How unusual it is for a caption to use each word twice. A small decoder does so far more often than people do."""

from collections import Counter
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

# Shares of the captions with a word that have it again.
_USUAL = 0.15  # from here on a repeat is free, as for "a", or for "red" where captions list coloured shapes
_RARE = 0.002  # what is assumed of a word that training hardly met
_PRIOR_CAPTIONS = 10


def repeat_costs(captions: Iterable[Sequence[int]], words: int) -> Tensor:
    """The training captions' word numbers -> what a repeat of each word costs in logits, [words]."""
    counts = Counter((word, times > 1) for caption in captions for word, times in Counter(caption).items())
    once, again = (torch.tensor([counts[word, is_repeated] for word in range(words)]) for is_repeated in (False, True))
    shares = (again + _RARE * _PRIOR_CAPTIONS) / (once + again + _PRIOR_CAPTIONS)
    return (_USUAL / shares.clamp(_RARE, _USUAL)).log()
