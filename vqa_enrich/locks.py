"""Locks among processes, which never outlive their holder for long."""

import errno
import os
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease

LEASE_SECONDS = 30


def lock_of(path: Path) -> BaseFileLock:
    """The system's own, or else a lease that its holder renews. A plain marker would outlast a node that died."""
    return FileLock(path) if has_flock(path.parent) else SoftFileLease(path, lease_duration=LEASE_SECONDS)


@cache
def has_flock(folder: Path) -> bool:
    """Lustre is often mounted without it."""
    if os.name != "posix":
        return True
    import fcntl

    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
    finally:
        os.close(descriptor)
    return True
