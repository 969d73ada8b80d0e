"""File locks that prevent a second daemon from using the same resource."""

from contextlib import AbstractContextManager
from pathlib import Path

import filelock

from timbrel.common.errors import TimbrelError


def acquire_exclusive_lock(path: Path, resource_name: str) -> AbstractContextManager[object]:
    """Lock `path` until the returned context exits or the process ends.

    If another process holds the lock, raise an error that names `resource_name`.
    """
    try:
        return filelock.FileLock(path, mode=0o600).acquire(blocking=False)
    except filelock.Timeout:
        raise TimbrelError(f"another timbreld is already running on {resource_name}") from None
