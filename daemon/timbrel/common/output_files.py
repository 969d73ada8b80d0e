"""Atomic file replacement, and the policy that decides when a command may overwrite a file."""

import errno
import os
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path

from timbrel.common.errors import TimbrelError

PRIVATE_MODE = 0o600
os.umask(USER_UMASK := os.umask(0o077))  # read at import, before the daemon restricts its umask

_HEADER_BYTES = 2**16
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x19]")
_NON_AUDIO_SIGNATURES = (b"PK\x03\x04", b"\x89PNG", b"\xff\xfe#\0", b"\xfe\xff\0#")
"""ZIP (and so NPZ), PNG, and M3U in UTF-16."""


class FileFormat(Enum):
    """A format that Timbrel writes. The value is a pattern for the start of such a file."""

    LABEL_EXPORT = rb"(\xef\xbb\xbf)?path.start.tag.value"
    BACKUP = rb"SQLite format 3\0"
    TRACK_LIST = (
        rb"(\xef\xbb\xbf)?#EXTM3U"
        rb"|(?:(?:/|file:///)[^\t\n\0]*+(?:[\n\0]++|\Z))++\Z"
        rb'|\{\s*"(tracks|groups|artists|albums|playlists)": \['
        rb"|(position\t)?id\t(score\t)?(artist\t)?title\b|path\treason\b"
        rb"|score\t(artist|album|best track)\b|group\tid\t|name\tchanges\b"
    )
    ANALYSIS_EXPORT = rb'id,.*,predicted_tags\b|\{"id": .*"suggested_genre"|(?s:PK.{28}ids\.npy)'
    MODEL = rb'(?s:PK.{28}manifest\.npy)|\{"format":\d+,"feature_version"'
    REPORT = rb'\| .*\|\n\| -|\{\s*"tracks": \d+,\s*"artists"|\[\{"method"|(?s:\x89PNG.*Matplotlib)'


def resolve_output_file(path: Path, file_format: FileFormat, *, force: bool = False) -> Path:
    """Return the real path at which to write `file_format`, or raise if that would destroy data.

    An empty file is replaced, and so is an earlier output in `file_format`, unless it holds user
    data (a label export or a backup). Other files are replaced only with `force`. Audio never is:
    since plugins add formats, any binary file that is not known to be something else counts.
    """
    target = Path(os.path.realpath(path))
    name = f"{path}, a link to {target}," if path.is_symlink() else str(path)
    if not target.parent.is_dir():
        raise TimbrelError(f"there is no folder {target.parent} to write into")
    if not os.path.lexists(path):
        return target
    if not target.is_file() and (target.exists() or target.suffix != path.suffix):
        raise TimbrelError(f"{name} is not a regular file; choose another name")
    if not target.exists() or not target.stat().st_size:
        return target
    with target.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    existing_format = _detect_format(header, target.suffix)
    if existing_format is FileFormat.BACKUP and file_format is not FileFormat.BACKUP:
        raise TimbrelError(f"{name} is a database, and is never replaced by another kind of file")
    if existing_format is None and _may_be_audio(header):
        raise TimbrelError(f"{name} holds audio or other binary data, and is never replaced")
    holds_user_data = existing_format in (FileFormat.LABEL_EXPORT, FileFormat.BACKUP)
    if not force and (holds_user_data or existing_format is not file_format):
        raise TimbrelError(f"{name} exists; choose another name, or replace it with --force")
    return target


@contextmanager
def replace_atomically(
    target: Path, mode: int | None = None, *, umask: int | None = None
) -> Iterator[Path]:
    """Yield a temporary file to write, then sync it, rename it to `target` and sync the directory.

    The file gets `mode`, such as `PRIVATE_MODE`. Without one, an existing `target` keeps its mode,
    and a new one follows `umask` (such as `USER_UMASK`), or else the umask of the process.
    """
    if mode is None and target.is_file():
        mode = stat.S_IMODE(target.stat().st_mode)
    elif mode is None and umask is not None:
        mode = 0o666 & ~umask
    temporary = target.with_name(f".{target.name[:50]}-{secrets.token_hex(4)}.tmp")
    temporary.touch(0o666 if mode is None else PRIVATE_MODE, exist_ok=False)
    try:
        with temporary.open("r+b") as file:
            yield temporary
            if mode is not None:
                temporary.chmod(mode)
            os.fsync(file)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
    _sync_directory(target.parent)


def _detect_format(header: bytes, suffix: str) -> FileFormat | None:
    for file_format in FileFormat:
        if re.match(file_format.value, header):
            return file_format
    is_plain_m3u = suffix.lower() in (".m3u", ".m3u8") and not _CONTROL_BYTES.search(header)
    return FileFormat.TRACK_LIST if is_plain_m3u else None


def _may_be_audio(header: bytes) -> bool:
    return bool(_CONTROL_BYTES.search(header)) and not header.startswith(_NON_AUDIO_SIGNATURES)


def _sync_directory(directory: Path) -> None:
    try:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Write-only directories cannot be opened, and some network file systems cannot sync one.
        if error.errno not in (errno.EACCES, errno.EINVAL):
            raise
