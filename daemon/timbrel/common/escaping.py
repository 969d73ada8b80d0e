"""Escaping of tags and file names for terminals, playlists and spreadsheets."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote_from_bytes

_UNPRINTABLE_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_CONTROL_BYTES = re.compile(rb"[\x00-\x1f\x7f]|\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9]")


def to_printable(value: object) -> str:
    """Return `value` as one line of text, with control characters replaced by U+FFFD."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return _UNPRINTABLE_CHARACTERS.sub("\ufffd", text)


def describe_error(error: Exception) -> str:
    """Return the message of `error`, without the error number if it is an `OSError`."""
    if isinstance(error, OSError) and error.strerror:
        return (
            f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else error.strerror
        )
    return str(error)


def format_track_name(track: Mapping[str, Any]) -> str:
    """Return "Artist - Title" for `track`, with the file name in place of a missing title."""
    title = track["title"] or os.path.basename(to_printable(track["path"]))
    return to_printable(f"{track['artist']} - {title}" if track["artist"] else title)


def escape_spreadsheet_cell(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if text[:1] in ("=", "+", "-", "@", "'") else text


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or plural: "1 track", "2 tracks"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def encode_path(path: str | bytes) -> bytes:
    """Return the bytes of a `path` from the daemon, independently of the locale."""
    return path if isinstance(path, bytes) else path.encode()


def format_path_line(path: str | bytes) -> bytes:
    """Return `path` for a line of its own, as a URL if it contains a control character."""
    path_bytes = encode_path(path)
    if _CONTROL_BYTES.search(path_bytes):
        return b"file://" * path_bytes.startswith(b"/") + quote_from_bytes(path_bytes).encode()
    return b"./" + path_bytes if path_bytes.startswith(b"#") else path_bytes


def format_m3u(tracks: Iterable[Mapping[str, Any]]) -> bytes:
    """Return `tracks` as extended M3U. The bounds of a CUE track use VLC's options."""
    lines = [b"#EXTM3U"]
    for track in tracks:
        lines.append(
            f"#EXTINF:{round(track['duration'] or -1)},{format_track_name(track)}".encode()
        )
        for name, seconds in (("start", track["start"]), ("stop", track["stop"])):
            lines += [f"#EXTVLCOPT:{name}-time={seconds:.3f}".encode()] if seconds else []
        lines.append(format_path_line(track["path"]))
    return b"\n".join(lines) + b"\n"
