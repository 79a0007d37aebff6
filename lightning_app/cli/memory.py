"""Memory settings for a process that is ours alone."""

import ctypes
import gc
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def tune_memory() -> None:
    gc.set_threshold(100_000)  # Python would search torch's modules for garbage again and again as they load
    if platform.libc_ver()[0] == "glibc":
        # It would return each large tensor's pages to the system, and fault them in again for the next.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        os.environ.setdefault("PILLOW_BLOCK_SIZE", "64m")  # above that, so that no thread keeps a huge photo's pages
