"""The records in which a scan reports a directory to storage."""

import os
from enum import Enum
from typing import NamedTuple


class DirectoryState(NamedTuple):
    """The attributes of a directory that are stored between scans."""

    device: int
    inode: int
    signature: int | None
    """A hash of its listing, or None while the directory is unavailable."""


class MissingReason(Enum):
    """Why a file or directory is no longer listed."""

    DELETED = 1
    UNAVAILABLE = 2
    """It may still exist, as on a disk that is unmounted."""
    EXCLUDED = 3
    """It exists, but a marker file or an ignore pattern excludes it."""


class DirectoryListing(NamedTuple):
    """The files of one directory that may be audio. The dictionaries are keyed by file name."""

    path: bytes
    real_path: bytes
    """`path` with symbolic links resolved."""
    state: DirectoryState
    stat_signatures: dict[bytes, int]
    stat_results: dict[bytes, os.stat_result]
    unsettled_names: set[bytes]
    """The files that may still be being written."""
    cue_signature: int
    """A hash of the stat signatures of all its CUE sheets, or 0 if it has none."""
    is_unmounted: bool
    """Whether it appears to be a mount point with nothing mounted."""
    excluded_names: set[bytes] | None
    """The entries that match an ignore pattern, or None if a marker file excludes them all."""

    def get_missing_reason(self, name: bytes) -> MissingReason:
        """Return why the file `name`, which an earlier listing had, is not in this one."""
        if self.is_unmounted:
            return MissingReason.UNAVAILABLE
        is_excluded = self.excluded_names is None or name in self.excluded_names
        return MissingReason.EXCLUDED if is_excluded else MissingReason.DELETED


class MissingDirectory(NamedTuple):
    """A stored directory that a scan did not find."""

    path: bytes
    reason: MissingReason
