"""Lists of different lengths -> rectangular arrays."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor


class Ragged:
    """Many short lists of numbers in two flat arrays, which DataLoader workers share without copying."""

    def __init__(self, lists: Sequence[Sequence[float]], dtype: type = np.int64) -> None:
        self._starts = np.cumsum([0, *map(len, lists)])
        self._values: np.ndarray = np.fromiter(chain.from_iterable(lists), dtype, count=self._starts[-1])

    def padded(self, rows: np.ndarray) -> Tensor:
        """[rows, longest], filled up with zeros."""
        starts, lengths = self._starts[rows], self._starts[rows + 1] - self._starts[rows]
        columns = np.arange(lengths.max(initial=1))
        real = columns < lengths[:, None]
        result = np.zeros(real.shape, self._values.dtype)
        result[real] = self._values[(starts[:, None] + columns)[real]]
        return torch.from_numpy(result)
