"""Shares a batch among the CPU's cores, each of which takes a part through the whole network.

torch's own threads share each layer, and wait for each other after it. One core that is busy elsewhere stalls them all.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor


def on_a_core_each(work: Callable[[Tensor], Tensor], parts: list[Tensor]) -> list[Tensor]:
    """`map`, in as many threads as torch would use."""
    threads = torch.get_num_threads()
    ready = threading.Barrier(1 + min(threads, len(parts)))

    def work_alone() -> None:
        torch.get_num_threads()  # a thread's first call sets it up, which would undo the next line
        torch.set_num_threads(1)
        ready.wait()

    with ThreadPoolExecutor(threads, initializer=work_alone) as pool:
        try:
            results = pool.map(work, parts)
            ready.wait()
        except BaseException:
            ready.abort()
            raise
        finally:
            torch.set_num_threads(threads)  # for the threads that start later
        return list(results)
