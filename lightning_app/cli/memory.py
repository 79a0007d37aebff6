"""Memory settings for a process that is ours alone."""

import ctypes
import gc
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def tune_memory(for_training: bool = False) -> None:
    gc.set_threshold(100_000)  # Python would search torch's modules for garbage again and again as they load
    if platform.libc_ver()[0] == "glibc":
        # It would return each large tensor's pages to the system, and fault them in again for the next.
        megabytes = 128 if for_training else 32  # a step's logits over COCO's words take 70
        libc = ctypes.CDLL(None)
        for threshold in (32, megabytes):  # an old glibc ignores one above 32
            libc.mallopt(_M_MMAP_THRESHOLD, threshold << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 8 * megabytes << 20)
        # Above that, so that no thread keeps a huge photo's pages.
        os.environ.setdefault("PILLOW_BLOCK_SIZE", f"{2 * megabytes}m")
