"""Copying a playlist's files to a directory, as for a phone."""

import filecmp
import os
import re
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from pathlib import Path

from timbrel.common.errors import TimbrelError
from timbrel.common.escaping import (
    encode_path,
    format_count,
    format_m3u,
    format_track_name,
    to_printable,
)
from timbrel.common.output_files import replace_atomically
from timbrel_client.cli.messages import print_message
from timbrel_client.shapes import Track

_INVALID_FAT_CHARACTERS = re.compile(r'[<>:"/\\|?*\ufffd]')
_MAX_NAME_BYTES = 200


def copy_tracks(tracks: Sequence[Track], directory: Path) -> None:
    """Copy the files of `tracks` that `directory` lacks, and write a playlist. Replace nothing."""
    sources = [Path(os.fsdecode(encode_path(track["path"]))) for track in tracks]
    for source in sources:
        if not source.is_file():
            raise TimbrelError(f"{source} is not on this machine")
    directory.mkdir(parents=True, exist_ok=True)
    copied_count, entries = 0, []
    for track, source in zip(tracks, sources, strict=True):
        is_whole_file = track["title"] and not (track["start"] or track["stop"])
        stem = sanitize_file_name(format_track_name(track) if is_whole_file else source.stem)
        target = _choose_path(directory, stem, source.suffix, partial(filecmp.cmp, source))
        if not target.exists():
            with replace_atomically(target) as temporary:
                shutil.copyfile(source, temporary)
            copied_count += 1
        entries.append({**track, "path": os.fsencode(target.name)})
    data = format_m3u(entries)
    playlist = _choose_path(directory, "playlist", ".m3u8", lambda path: path.read_bytes() == data)
    if not playlist.exists():
        with replace_atomically(playlist) as temporary:
            temporary.write_bytes(data)
    summary = f"Copied {format_count(copied_count, 'file')} to {directory}"
    print_message(f"{summary}; {playlist.name} has their order.", err=True)


def sanitize_file_name(text: str) -> str:
    """Return `text` as a file name that is valid on every file system."""
    truncated = _INVALID_FAT_CHARACTERS.sub("_", to_printable(text)).encode()[:_MAX_NAME_BYTES]
    return truncated.decode(errors="ignore").strip(". -") or "track"


def _choose_path(
    directory: Path, stem: str, suffix: str, is_identical: Callable[[Path], bool]
) -> Path:
    """Return the first numbered path in `directory` that is unused or `is_identical`."""
    candidates = (
        directory / f"{stem}{f' ({number})' * (number > 1)}{suffix}" for number in count(1)
    )
    return next(
        path
        for path in candidates
        if not os.path.lexists(path) or (path.is_file() and is_identical(path))
    )
