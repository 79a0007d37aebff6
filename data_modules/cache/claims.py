"""Shares work among processes that need not know of each other.

A process locks a file for each shard that it works on. The system drops a dead process's locks, so there is no
time-out, and a quick process simply takes more shards than a slow one.
"""

from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import Timeout

from vqa_enrich.locks import lock_of

_MOST_LOCKS = 64  # each is an open file


def claim_shards(folder: Path, shards: Mapping[int, Sequence[str]], enough: int) -> Generator[list[str], None, None]:
    """Yields every key once, about `enough` at a time, and holds their shards until the caller asks for more.

    Shards that others hold come last. The caller must check what is left to do of the keys that it is given.
    """
    waiting = {shard: lock_of(folder / str(shard)) for shard in sorted(shards)}
    while waiting:
        with ExitStack() as held:
            claimed: list[int] = []
            keys: list[str] = []
            for shard, lock in waiting.items():
                with suppress(Timeout):
                    held.enter_context(lock.acquire(blocking=False))
                    claimed.append(shard)
                    keys += shards[shard]
                if len(keys) >= enough or len(claimed) == _MOST_LOCKS:
                    break
            if not claimed:  # we wait while holding none, so two processes never wait for each other
                held.enter_context(lock)
                claimed, keys = [shard], list(shards[shard])
            yield keys
        for shard in claimed:
            del waiting[shard]
