"""The CSV file that holds all user data. docs/usage.md explains its columns.

Version 1 has the first five columns, and version 2 all but the last two. In version 3, `event`
holds the exact event, and the columns before it show what counts now.
"""

import base64
import csv
import io
import re
import zlib
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, NamedTuple
from urllib.parse import quote_from_bytes

import msgspec

from timbrel.common.errors import TimbrelError
from timbrel.common.escaping import escape_spreadsheet_cell
from timbrel.formats.text_normalization import clean_text, get_match_key
from timbrel.formats.user_events import Event, EventType, Label, decode_value

HEADINGS = (
    *("path", "start", "tag", "value", "facet", "kind", "renamed", "time", "audio"),
    *("playlist", "event"),
)
CLEARED, DETECTED, DELETED = "cleared", "detected", "(deleted)"
_VERSION = 3
_VERSIONED_CELL = re.compile(r"v([0-9]):(.*)")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_TIME = 2**53
_KEY_PATTERNS = {"playlist": r"[0-9]{1,16}", "entry": r"[0-9]{1,16}/[a-z]+/[0-9]{1,16}"}

Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e7)]


class RecordingIdentity(NamedTuple):
    """What identifies a recording in any file."""

    partial_hash: bytes
    content_hash: bytes | None
    start: Seconds
    stop: Seconds | None
    duration: Seconds | None
    is_outline: bool
    fingerprint: bytes


class ExportRow(NamedTuple):
    """An event, with the file that now holds its recording."""

    event: Event
    current_value: Event | None
    """The same event after later tag edits, or None if it no longer counts."""
    path: bytes = b""
    audio: RecordingIdentity | None = None
    playlist_name: str = ""


class _EventCell(NamedTuple):
    time: Annotated[int, msgspec.Meta(ge=0, le=_MAX_TIME)]
    type: EventType
    key: str
    value: msgspec.Raw
    is_undone: bool
    checksum: int
    """Of the row's readable cells, which tells whether they were edited afterwards."""


def write_export(rows: Iterable[ExportRow]) -> bytes:
    """Return the file. Only the first row of a recording has its fingerprint, which is long."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(HEADINGS)
    previous_audio = None
    for event, current, path, audio, playlist_name in rows:
        label, kind, renamed = Label("", None), "", ""
        match current:
            case Event(type="label"):
                label = current.value
            case Event(type="kind"):
                kind = event.value or DETECTED
            case Event(type="tag_edit"):
                label, renamed = Label(event.value.name, True), event.value.new_name or DELETED
        answer = CLEARED if label.answer is None else str(label.answer).lower()
        checksum = compute_checksum([label.name] * bool(label.name), label.answer, kind, renamed)
        value = msgspec.Raw(msgspec.msgpack.encode(event.value))
        is_repeated, previous_audio = audio == previous_audio, audio
        writer.writerow(
            [
                _format_path(path),
                audio and audio.start,
                escape_spreadsheet_cell(label.name),
                answer if label.name and not renamed else "",
                label.facet,
                kind,
                escape_spreadsheet_cell(renamed),
                f"{_EPOCH + timedelta(microseconds=event.time):%Y-%m-%dT%H:%M:%S.%fZ}",
                audio and _encode_cell(audio._replace(fingerprint=b"") if is_repeated else audio),
                escape_spreadsheet_cell(playlist_name),
                _encode_cell((event.time, event.type, event.key, value, event.is_undone, checksum)),
            ]
        )
    return text.getvalue().encode()


def compute_checksum(tags: list[str], answer: bool | None, kind: str, renamed: str) -> int:
    """Return a checksum of what a row's readable cells mean, however a spreadsheet spells them."""
    labels = [(get_match_key(tag), answer) for tag in tags]
    return zlib.crc32(msgspec.msgpack.encode((labels, kind, get_match_key(renamed))))


def parse_time(cell: str) -> int | None:
    """Return a `time` cell in microseconds, or None if a spreadsheet has rewritten it."""
    try:
        time = (datetime.fromisoformat(cell) - _EPOCH) // timedelta(microseconds=1)
    except ValueError, TypeError:
        return None
    return time if 0 <= time <= _MAX_TIME else None


def parse_audio(cell: str, line: int) -> RecordingIdentity | None:
    """Return the recording in an `audio` cell, or None if the cell is not Timbrel's."""
    try:
        data = _decode_cell(cell, line)
        return None if data is None else msgspec.msgpack.decode(data, type=RecordingIdentity)
    except ValueError:
        message = f"line {line}: its `audio` is damaged; empty it to match by path"
        raise TimbrelError(message) from None


def parse_event(cell: str, line: int, checksum: int) -> Event | None:
    """Return the event in an `event` cell, or None if the row's `checksum` shows an edit."""
    try:
        if (data := _decode_cell(cell, line)) is None:
            return None
        fields = msgspec.msgpack.decode(data, type=_EventCell)
        value = decode_value(fields.type, fields.value)
        if not re.fullmatch(_KEY_PATTERNS.get(fields.type, ".*"), fields.key):
            raise ValueError(fields.key)
    except ValueError:
        raise TimbrelError(f"line {line}: its `event` is damaged; delete that row") from None
    event = Event(fields.time, fields.type, fields.key, value, fields.is_undone)
    return event if fields.checksum == checksum else None


def _encode_cell(content: object) -> str:
    return f"v{_VERSION}:{base64.b64encode(msgspec.msgpack.encode(content)).decode()}"


def _decode_cell(cell: str, line: int) -> bytes | None:
    if not (match := _VERSIONED_CELL.match(cell)):
        return None
    if int(match[1]) > _VERSION:
        raise TimbrelError(f"line {line} was written by a newer version of Timbrel")
    return base64.b64decode(match[2])


def _format_path(path: bytes) -> str:
    text = path.decode(errors="surrogateescape")
    is_plain = text == clean_text(text)
    return escape_spreadsheet_cell(text) if is_plain else f"file://{quote_from_bytes(path)}"
