"""Knowing a photo by how it looks, so that a resized or re-saved copy is still that photo.

A look is a perceptual hash of 256 bits, and some mean tones. The hash sees shapes alone, and would take a red circle
for a green one. The tones alone would take one page of text for another.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from vqa_enrich.vision.images import ImageSource, read_thumbnail

# Checkpoints store looks, so the way that they are made can't change without a migration.
LOOK_BYTES = 128
_HASH_BYTES, _BRIGHTNESS_BYTES = 32, 64

# Copies differ by less than these, and the most alike of different X-rays or rooms by over twice as much.
_MOST_BITS, _MOST_TONE = 28, 10
# A drawing on a plain ground changes little when a figure moves, and little when it is saved again.
_PLAIN_SHARE, _MOST_TONE_IF_PLAIN = 0.3, 4
_QUERIES_AT_ONCE = 256


def look_of(image: ImageSource) -> bytes:
    """The hash, then brightness on an 8 x 8 grid, then two channels of colour on a 4 x 4 grid."""
    import imagehash

    small = read_thumbnail(image, 64)
    grey = small.convert("L", (1 / 3, 1 / 3, 1 / 3, 0))  # the usual weights would all but lose blue on black
    brightness = grey.resize((8, 8), Image.Resampling.BILINEAR)
    colour = np.asarray(small.convert("YCbCr").resize((4, 4), Image.Resampling.BILINEAR))[:, :, 1:]
    return np.packbits(imagehash.phash(grey, 16).hash).tobytes() + brightness.tobytes() + colour.tobytes()


def copies_among(looks: Sequence[bytes], others: Sequence[bytes]) -> Iterator[tuple[int, np.ndarray]]:
    """The position of each look that has copies among the others, and theirs."""
    if not (looks and others):
        return
    from scipy.spatial import KDTree

    ours, theirs = (np.frombuffer(b"".join(side), np.uint8).reshape(-1, LOOK_BYTES) for side in (looks, others))
    our_hashes, their_hashes = (side[:, :_HASH_BYTES].copy().view(np.uint64) for side in (ours, theirs))
    our_tones, their_tones = (side[:, _HASH_BYTES:].astype(np.int16) for side in (ours, theirs))
    tree, coarse, tolerances = KDTree(_coarse_tones(theirs), leafsize=64), _coarse_tones(ours), _tolerances(ours)
    for start in range(0, len(ours), _QUERIES_AT_ONCE):
        batch = slice(start, start + _QUERIES_AT_ONCE)
        candidates = tree.query_ball_point(coarse[batch], tolerances[batch], np.inf, workers=-1, return_sorted=False)
        for row, found in enumerate(candidates, start):
            if found:
                near = np.array(found)
                near = near[np.bitwise_count(their_hashes[near] ^ our_hashes[row]).sum(1) <= _MOST_BITS]
                near = near[np.abs(their_tones[near] - our_tones[row]).max(1, initial=0) <= tolerances[row]]
                if near.size:
                    yield row, near


def _coarse_tones(looks: np.ndarray) -> np.ndarray:
    """Means of tones, which differ by no more than the tones do. A tree is quick in few dimensions."""
    brightness, colour = np.split(looks[:, _HASH_BYTES:], [_BRIGHTNESS_BYTES], 1)
    blocks = brightness.reshape(-1, 4, 2, 4, 2).mean((2, 4)).reshape(-1, 16)
    return np.column_stack([blocks, colour.reshape(-1, 16, 2).mean(1)])


def _tolerances(looks: np.ndarray) -> np.ndarray:
    brightness = np.sort(looks[:, _HASH_BYTES:][:, :_BRIGHTNESS_BYTES].astype(int))
    run = int(_PLAIN_SHARE * _BRIGHTNESS_BYTES)
    is_plain = (brightness[:, run:] - brightness[:, :-run]).min(1) <= 2  # that many cells have one tone
    return np.where(is_plain, _MOST_TONE_IF_PLAIN, _MOST_TONE)
