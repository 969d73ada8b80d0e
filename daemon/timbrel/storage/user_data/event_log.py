"""Reading and writing the rows of the event log. `changes` keeps derived state in step."""

import time
from collections.abc import Iterable
from sqlite3 import Connection

import msgspec

from timbrel.formats.user_events import Event, EventType, decode_value
from timbrel.storage.database.sql import JSON_VALUES_SQL, fetch_column, fetch_scalar, to_json_array

_COLUMNS = "time, type, key, value, undone_by IS NOT NULL, recording, path"


def select_events(db: Connection, where: str, *parameters: object) -> list[Event]:
    """Return the events that satisfy the SQL condition `where`, undone ones included."""
    rows = db.execute(f"SELECT {_COLUMNS} FROM events WHERE {where}", parameters).fetchall()
    return [
        Event(row[0], row[1], row[2], decode_value(row[1], row[3]), bool(row[4]), *row[5:])
        for row in rows
    ]


def get_latest_events(db: Connection, event_type: EventType, key_prefix: str = "") -> list[Event]:
    """Return the event that counts for each key of `event_type` that starts with `key_prefix`."""
    where = """type = ?1 AND key >= ?2 AND key < ?2 || char(1114111) AND undone_by IS NULL
        ORDER BY key, time"""
    events = select_events(db, where, event_type, key_prefix)
    return list({event.key: event for event in events}.values())


def get_tag_edits(db: Connection) -> list[Event]:
    """Return the tag edits that are in force, oldest first."""
    return select_events(db, "type = 'tag_edit' AND undone_by IS NULL ORDER BY time, key")


def get_label_events(db: Connection, recordings: Iterable[int]) -> list[Event]:
    """Return the label and kind events of `recordings`."""
    where = f"recording IN {JSON_VALUES_SQL} AND +type IN ('label', 'kind')"
    return select_events(db, where, to_json_array(recordings))


def get_referenced_recordings(db: Connection) -> list[int]:
    """Return the recordings that any event is about."""
    return fetch_column(db, "SELECT DISTINCT recording FROM events WHERE recording IS NOT NULL")


def get_next_time(db: Connection) -> int:
    """Return the time in microseconds, but later than every event, whatever the clock says."""
    return max(
        time.time_ns() // 1000, int(fetch_scalar(db, "SELECT max(revision) FROM events") or 0) + 1
    )


def insert_event(
    db: Connection, event: Event, revision: int, change: int | None, *, is_merged: bool = False
) -> None:
    """Store `event` as a part of `change`. `is_merged` marks one that came from an export."""
    db.execute(
        "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *event[:3],
            msgspec.msgpack.encode(event.value),
            0 if event.is_undone else None,
            *(event.recording, event.path, revision, change, is_merged),
        ),
    )


def get_log_version(db: Connection) -> str:
    """Return text that changes with any event, and with what identifies the events' recordings."""
    referenced = "recording IN (SELECT recording FROM events WHERE recording IS NOT NULL)"
    query = f"""SELECT (SELECT count(*) FROM events), (SELECT max(revision) FROM events),
        (SELECT count(*) FROM signatures WHERE {referenced}),
        (SELECT count(*) FROM copies WHERE {referenced})"""
    return str(db.execute(query).fetchall()[0])
