"""Detection of modified and renamed files from their `stat` results."""

import os
import struct
from typing import NamedTuple, Self

from timbrel.common.hashing import hash_bytes, truncate_to_63_bits

_SIGNATURE_STRUCT = struct.Struct("qdd")


class FileVersion(NamedTuple):
    """A path, and the stat signature that its file must still have for a result to be valid."""

    path: bytes
    stat_signature: int


class InodeInfo(NamedTuple):
    """The attributes of a file that a rename preserves. `mtime` is in nanoseconds."""

    size: int
    mtime: int
    number: int

    @classmethod
    def from_stat(cls, stat_result: os.stat_result) -> Self:
        """Return the attributes in `stat_result`, truncated to fit SQLite's integers."""
        mtime, number = map(truncate_to_63_bits, (stat_result.st_mtime_ns, stat_result.st_ino))
        return cls(stat_result.st_size, mtime, number)

    @property
    def file_id(self) -> str:
        """The three attributes as one string."""
        return f"{self.number}:{self.size}:{self.mtime}"


def compute_stat_signature(stat_result: os.stat_result) -> int:
    """Hash the size, mtime and ctime. The ctime changes even if a tagger restores the mtime."""
    return hash_bytes(
        _SIGNATURE_STRUCT.pack(stat_result.st_size, stat_result.st_mtime, stat_result.st_ctime)
    )
