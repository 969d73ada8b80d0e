"""The M3U files of saved playlists.

Each file carries a checksum of its contents. That shows whether Timbrel wrote it and nobody has
edited it since, in a way that outlasts a restored backup, a moved library and a new state.
"""

import os
import re
import stat
from pathlib import Path

from timbrel.common.errors import TimbrelError
from timbrel.common.escaping import format_m3u
from timbrel.common.file_paths import is_within
from timbrel.common.hashing import hash_bytes
from timbrel.common.output_files import USER_UMASK, replace_atomically
from timbrel.formats.user_events import PlaylistDefinition
from timbrel.playlists.relocation import rewrite_path
from timbrel.storage.catalog.track_queries import Track
from timbrel.storage.database import Connection
from timbrel.storage.user_data import stored_playlists

SUFFIXES = (b".m3u", b".m3u8")
_MAX_FILE_BYTES = 2**26
_CHECKSUM_LINE = re.compile(rb"(?<=\A#EXTM3U\n)# Timbrel updates this file .* v1:([0-9a-f]+)\n")


def read_owned_file(db: Connection, output: bytes) -> bytes | None:
    """Return the playlist at `output` without its checksum, or None if there is no file yet.

    Raise unless Timbrel may write there.
    """
    path = Path(os.fsdecode(output))
    if not output.lower().endswith(SUFFIXES):
        raise TimbrelError(f"{path} does not end in .m3u or .m3u8")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise TimbrelError(f"there is no writable folder {path.parent} for {path.name}")
    if not os.path.lexists(path):
        return None
    status = path.lstat()
    if stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_FILE_BYTES:
        match = _CHECKSUM_LINE.search(data := path.read_bytes())
        file_hash = hash_bytes(data := _CHECKSUM_LINE.sub(b"", data))
        if match and int(match[1], 16) == file_hash:
            return data
        if stored_playlists.is_playlist_file_hash(db, file_hash):
            return data
    raise TimbrelError(
        f"{path} is not as Timbrel wrote it, and is left alone; "
        "move it away, or choose another file"
    )


def write_playlist_file(
    db: Connection, definition: PlaylistDefinition, tracks: list[Track], *, may_shrink: bool = True
) -> None:
    """Bring the `output` file of `definition` up to date with `tracks`, if it has one."""
    if (output := definition.output) is None:
        return
    old_data = read_owned_file(db, output)
    data = format_m3u(
        track | {"path": _format_path(definition, output, os.fsencode(track["path"]))}
        for track in tracks
    )
    if data == old_data or (not may_shrink and len(tracks) < (old_data or b"").count(b"\n#EXTINF")):
        return
    checksum = f"# Timbrel updates this file unless it is edited. v1:{hash_bytes(data):x}\n"
    with replace_atomically(Path(os.fsdecode(output)), umask=USER_UMASK) as draft:
        draft.write_bytes(data.replace(b"\n", b"\n" + checksum.encode(), 1))


def _format_path(definition: PlaylistDefinition, output: bytes, path: bytes) -> bytes:
    if definition.relative:
        return os.path.relpath(path, os.path.dirname(output))
    if definition.rewrite and is_within(path, definition.rewrite[0]):
        return rewrite_path(path, *definition.rewrite)
    return path
