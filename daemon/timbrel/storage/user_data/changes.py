"""The three ways in which the event log changes: recording, merging an export, and undoing."""

from collections.abc import Iterable, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from timbrel.formats.text_normalization import get_match_key
from timbrel.formats.user_events import Event
from timbrel.storage.catalog import recording_copies, track_kinds
from timbrel.storage.database.sql import JSON_VALUES_SQL, fetch_column, fetch_scalar, to_json_array
from timbrel.storage.user_data import event_log, resolved_labels

_LAST_TAG_EDIT_SQL = "(SELECT coalesce(max(time), 0) FROM events WHERE type = 'tag_edit')"


class Change(NamedTuple):
    """A group of events that `undo_change` takes back together."""

    id: int
    time: int
    description: str


def begin_change(db: Connection, description: str) -> int:
    """Return the ID of a new change."""
    query = "INSERT INTO changes (description, time) VALUES (?, ?) RETURNING id"
    return int(fetch_scalar(db, query, description[:1000], event_log.get_next_time(db)))


def describe_change(db: Connection, change: int, description: str) -> None:
    """Replace the description of `change`."""
    db.execute("UPDATE changes SET description = ? WHERE id = ?", (description, change))


def list_changes(db: Connection, count: int, change: int | None = None) -> list[Change]:
    """Return the latest `count` changes, newest first, or only the one with the ID `change`."""
    query = "SELECT id, time, description FROM changes WHERE id = coalesce(?, id) ORDER BY id DESC"
    return list(map(Change._make, db.execute(f"{query} LIMIT ?", (change, count)).fetchall()))


def record_events(db: Connection, events: Sequence[Event], change: int | None = None) -> None:
    """Store `events` in order, at the current time. Only those of a `change` can be undone."""
    for time, event in enumerate(events, event_log.get_next_time(db)):
        if change is None:
            # No undo can bring back the events that this one supersedes.
            db.execute(
                f"""DELETE FROM events INDEXED BY events_by_recording
                WHERE recording = ? AND type = ? AND key = ? AND time > {_LAST_TAG_EDIT_SQL}""",
                (event.recording, event.type, event.key),
            )
        event_log.insert_event(db, event._replace(time=time), time, change)
    refresh_derived_state(db, events)


def merge_events(db: Connection, events: Sequence[Event], change: int) -> list[Event]:
    """Add the events of an export, with their own times. Return those that changed the log.

    This is a union of sets, in which an event is undone if it is so on either side.
    """
    revision = max([event_log.get_next_time(db), *(event.time for event in events)])
    merged = []
    for event in events:
        stored = find_stored_event(db, event)
        if stored is None:
            event_log.insert_event(db, event, revision, change, is_merged=True)
            merged.append(event)
        elif event.is_undone and not stored.is_undone:
            db.execute(
                """UPDATE events SET undone_by = ?, revision = ?
                WHERE time = ? AND type = ? AND key = ?""",
                (change, revision, *event[:3]),
            )
            merged.append(stored._replace(is_undone=True))
    refresh_derived_state(db, merged)
    return merged


def find_stored_event(db: Connection, event: Event) -> Event | None:
    """Return the stored event that `event` repeats, on its recording or on a copy of that."""
    for stored in event_log.select_events(db, "time = ? AND type = ? AND key = ?", *event[:3]):
        # Format 1 had no times, so labels from different libraries may have the same small one.
        if event.type not in ("label", "kind") or stored.recording == event.recording:
            return stored
        if event.recording and stored.recording in recording_copies.get_copies(db, event.recording):
            return stored
    return None


def undo_change(db: Connection, change: int) -> None:
    """Take back `change`.

    Events that were made here are marked as undone, which exports carry. Merged events are
    deleted instead, since they still count in the library that they came from.
    """
    revision = event_log.get_next_time(db)
    events = event_log.select_events(db, "change = ?1 OR undone_by = ?1", change)
    db.execute("DELETE FROM events WHERE change = ? AND is_merged", (change,))
    db.execute("UPDATE events SET undone_by = 0, revision = ? WHERE change = ?", (revision, change))
    db.execute(
        "UPDATE events SET undone_by = NULL, revision = ? WHERE undone_by = ?", (revision, change)
    )
    discard_change(db, change)
    refresh_derived_state(db, events)


def discard_change(db: Connection, change: int) -> None:
    """Remove `change` from the list of what can be undone."""
    db.execute("DELETE FROM changes WHERE id = ?", (change,))


def undo_tag_edit(db: Connection, edit: Event) -> None:
    """Mark one tag edit as undone, whether it was made here or merged."""
    for change in fetch_column(
        db,
        """UPDATE events SET undone_by = 0, revision = ?
        WHERE time = ? AND type = ? AND key = ? RETURNING change""",
        event_log.get_next_time(db),
        *edit[:3],
    ):
        if not fetch_scalar(
            db, "SELECT 1 FROM events WHERE change = ? AND undone_by IS NULL", change
        ):
            discard_change(db, change)
    refresh_derived_state(db, [edit])


def refresh_derived_state(db: Connection, events: Sequence[Event]) -> None:
    """Recompute the labels and kinds that depend on `events`."""
    label_events = [event for event in events if event.type in ("label", "kind")]
    resolved_labels.refresh_recordings(
        db, {event.recording for event in label_events if event.recording}
    )
    if edited_keys := {event.key for event in events if event.type == "tag_edit"}:
        _refresh_edited_tags(db, edited_keys)
    track_kinds.update_labeled_kinds(db, {event.key for event in label_events})


def _refresh_edited_tags(db: Connection, tag_keys: Iterable[str]) -> None:
    """Refresh the tracks with `tag_keys`, or with tags that other edits rename to those."""
    affected = set(tag_keys)
    for edit in reversed(event_log.get_tag_edits(db)):
        if edit.value.new_name and get_match_key(edit.value.new_name) in affected:
            affected.add(edit.key)
    edit_counts = db.execute("SELECT tag, edits FROM tags").fetchall()
    query = f"""SELECT recording FROM events WHERE type = 'label' AND key IN {JSON_VALUES_SQL}
        UNION SELECT recording FROM file_labels JOIN tracks ON id = track
        WHERE tag IN {JSON_VALUES_SQL}"""
    recordings = fetch_column(db, query, to_json_array(affected), to_json_array(affected))
    resolved_labels.refresh_recordings(db, filter(None, recordings))
    db.executemany("UPDATE tags SET taught = taught + 2 WHERE tag = ? AND edits != ?", edit_counts)
