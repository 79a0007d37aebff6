"""Sizes as messages give them."""

from tqdm import tqdm


def readable_size(size_in_bytes: int) -> str:
    return tqdm.format_sizeof(size_in_bytes, suffix="B")
