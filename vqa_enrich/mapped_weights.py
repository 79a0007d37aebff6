"""transformers maps a model's file into memory. Each page that was read stays resident until the file is dropped."""

import ctypes
import mmap
import sys
from collections.abc import Iterable

import torch
from torch import Tensor, nn


def convert(weights: Iterable[nn.Parameter], dtype: torch.dtype) -> None:
    """As `to`, but it doesn't leave us holding the model twice."""
    for weight in weights:
        if weight.dtype != dtype:
            mapped, weight.data = weight.data, weight.data.to(dtype)
            give_back(mapped)


def give_back(unused: Tensor) -> None:
    """Returns its pages to the system. Nothing may read it again."""
    skipped = -unused.data_ptr() % mmap.PAGESIZE  # its neighbours share the first page and the last
    size = (unused.nbytes - skipped) // mmap.PAGESIZE * mmap.PAGESIZE
    if sys.platform == "linux" and size > 0 and unused.is_contiguous():
        start = ctypes.c_void_p(unused.data_ptr() + skipped)
        ctypes.CDLL(None).madvise(start, ctypes.c_size_t(size), mmap.MADV_DONTNEED)
