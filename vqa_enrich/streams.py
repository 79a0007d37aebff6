"""Work on long iterables, in flat memory."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import batched


def in_batches[Given](items: Iterable[Given], size: int) -> Iterator[list[Given]]:
    return map(list, batched(items, size))


def in_threads[Given, Made](work: Callable[[Given], Made], items: Iterable[Given], ahead: int) -> Iterator[Made]:
    """`map`, with the next few results under way while the caller uses this one."""
    under_way: deque[Future[Made]] = deque()
    with ThreadPoolExecutor() as threads:
        for item in items:
            under_way.append(threads.submit(work, item))
            if len(under_way) > ahead:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()


class Budget:
    """An amount that threads share. Each waits its turn for as much as it needs, or for all if it needs more."""

    def __init__(self, amount: int) -> None:
        self._whole = self._left = amount
        self._queue, self._returned = threading.Lock(), threading.Condition()

    @contextmanager
    def spending(self, amount: int) -> Iterator[None]:
        amount = min(amount, self._whole)
        with self._queue, self._returned:  # the queue keeps small needs from starving a large one
            self._returned.wait_for(lambda: amount <= self._left)
            self._left -= amount
        try:
            yield
        finally:
            with self._returned:
                self._left += amount
                self._returned.notify()
