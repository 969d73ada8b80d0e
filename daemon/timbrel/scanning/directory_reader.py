"""Listing of directory entries, and detection of files that are still being written."""

import os
import stat
import sys
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from timbrel.common.file_paths import is_cue_sheet
from timbrel.common.file_version import FileVersion, compute_stat_signature
from timbrel.scanning.file_filters import (
    MARKER_FILE_NAMES,
    NON_AUDIO_EXTENSIONS,
    IgnorePatterns,
    has_audio_extension,
)

UNREADABLE_SIGNATURE = 0
"""The stat signature of a path on which `stat` or `listdir` fails."""
_FILE_SYSTEM_ENCODING = sys.getfilesystemencoding()


@dataclass(slots=True)
class DirectoryContents:
    """The entries of one directory. All keys and items are entry names."""

    directory_stat: os.stat_result
    stat_signatures: dict[bytes, int] = field(default_factory=dict)
    stat_results: dict[bytes, os.stat_result] = field(default_factory=dict)
    recently_modified: dict[bytes, int] = field(default_factory=dict)
    """The stat signatures of the files and CUE sheets that have a recent mtime."""
    cue_signatures: dict[bytes, int] = field(default_factory=dict)
    subdirectories: list[bytes] = field(default_factory=list)
    symlinks: list[bytes] = field(default_factory=list)
    """Symbolic links to directories, and dangling ones."""
    is_empty: bool = True
    excluded_names: set[bytes] | None = field(default_factory=set)
    """The entries that match an ignore pattern, or None if a marker file excludes them all."""


def read_directory(path: bytes, ignore: IgnorePatterns, recent_seconds: float) -> DirectoryContents:
    """List `path`, with one `stat` for each file that may be audio.

    A file counts as recently modified if its mtime is less than `recent_seconds` ago.
    """
    # With a descriptor, the kernel need not resolve the directory again for each file.
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return _read_entries(path, descriptor, ignore, time.time() - recent_seconds)
    finally:
        os.close(descriptor)


def _read_entries(
    path: bytes, descriptor: int, ignore: IgnorePatterns, recent_mtime: float
) -> DirectoryContents:
    excluded_names: set[bytes] = set()
    contents = DirectoryContents(os.fstat(descriptor), excluded_names=excluded_names)
    with os.scandir(descriptor) as entries:
        for entry in entries:
            name = entry.name.encode(_FILE_SYSTEM_ENCODING, "surrogateescape")
            if name in MARKER_FILE_NAMES:
                return DirectoryContents(
                    contents.directory_stat, is_empty=False, excluded_names=None
                )
            is_ignored = ignore.match_name(name)
            if contents.is_empty and not (is_ignored or name.startswith(b".")):
                contents.is_empty = False
            if is_ignored or (ignore.match_path and ignore.match_path(os.path.join(path, name))):
                excluded_names.add(name)
                continue
            try:
                if entry.is_file():
                    signatures = contents.stat_signatures
                    if name.rpartition(b".")[2].lower() in NON_AUDIO_EXTENSIONS:
                        if not is_cue_sheet(name):
                            continue
                        signatures = contents.cue_signatures
                    stat_result = contents.stat_results[name] = entry.stat()
                    signatures[name] = compute_stat_signature(stat_result)
                    if stat_result.st_mtime > recent_mtime:
                        contents.recently_modified[name] = signatures[name]
                elif entry.is_symlink():
                    contents.symlinks.append(name)
                elif entry.is_dir():
                    contents.subdirectories.append(name)
            except FileNotFoundError:
                continue
            except OSError:
                if entry.is_symlink():
                    contents.symlinks.append(name)
                else:  # the probe will get the same error, and report it
                    contents.stat_signatures[name] = UNREADABLE_SIGNATURE
    return contents


def find_audio_files(paths: Iterable[bytes], roots: Collection[bytes]) -> Iterator[FileVersion]:
    """Yield the audio files at or under `paths`, despite marker files and configured patterns.

    An unreadable path is yielded with `UNREADABLE_SIGNATURE`. So is a missing one that is in
    `roots` or is a symbolic link, since its disk may be unmounted.
    """
    is_junk, stack, visited_inodes = IgnorePatterns([]).match_name, list(paths), set()
    while stack:
        path = stack.pop()
        if path not in roots and is_junk(os.path.basename(path)):
            continue
        try:
            stat_result = os.stat(path)
            if not stat.S_ISDIR(stat_result.st_mode):
                if has_audio_extension(path):
                    yield FileVersion(path, compute_stat_signature(stat_result))
            elif (inode := (stat_result.st_dev, stat_result.st_ino)) not in visited_inodes:
                visited_inodes.add(inode)
                stack += (os.path.join(path, name) for name in os.listdir(path))
        except OSError as error:
            if path in roots or os.path.islink(path) or not isinstance(error, FileNotFoundError):
                yield FileVersion(path, UNREADABLE_SIGNATURE)


class WriteDebouncer:
    """Delays files until their stat signature has been constant for `settle_seconds`."""

    def __init__(self, settle_seconds: float) -> None:
        self.settle_seconds = settle_seconds
        self._first_seen: dict[bytes, dict[tuple[bytes, int], float]] = {}
        """By directory, the monotonic time at which each name and signature was first seen."""

    def find_unsettled(self, directory: bytes, recently_modified: dict[bytes, int]) -> set[bytes]:
        """Return the names in `recently_modified` whose signature is newer than `settle_seconds`.

        The mtime alone is not enough, since a file server's clock may be ahead of this machine's.
        """
        previous, now = self._first_seen.pop(directory, {}), time.monotonic()
        current = {version: previous.get(version, now) for version in recently_modified.items()}
        if current:
            self._first_seen[directory] = current
        return {name for (name, _), since in current.items() if now - since < self.settle_seconds}
