"""Computing each track's labels from its file's tags, label events and tag edits.

Nothing is copied from track to track. When one of the three sources changes, the `labels` rows of
the affected tracks are recomputed, so the order in which the sources were stored does not matter.
"""

from collections.abc import Iterable, Sequence
from sqlite3 import Connection

from timbrel.formats.tag_names import get_tag_search_keys
from timbrel.formats.text_normalization import get_match_key
from timbrel.formats.user_events import Event, Label, resolve_kind, resolve_labels
from timbrel.storage.catalog import track_kinds
from timbrel.storage.catalog.recording_copies import RecordingGroup, iter_recording_groups
from timbrel.storage.catalog.track_states import bump_revision
from timbrel.storage.database.sql import fetch_column
from timbrel.storage.user_data import event_log


def get_applicable_events(db: Connection, group: RecordingGroup) -> dict[int, list[Event]]:
    """Return, for each recording of `group`, the label and kind events that apply to it."""
    events_by_recording: dict[int, list[Event]] = {recording: [] for recording in group.recordings}
    for event in (events := event_log.get_label_events(db, group.recordings)):
        events_by_recording[event.recording or 0].append(event)
    if not events:
        return events_by_recording
    return {
        recording: [
            event
            for other in group.find_equivalent_recordings(recording)
            for event in events_by_recording[other]
        ]
        for recording in group.recordings
    }


def set_file_labels(db: Connection, track_id: int, labels: Iterable[tuple[str, str]]) -> None:
    """Store the (tag, facet) pairs of a track's file. The caller refreshes the track."""
    db.execute("DELETE FROM file_labels WHERE track = ?", (track_id,))
    rows = [(track_id, get_match_key(tag), tag, facet) for tag, facet in labels]
    db.executemany("INSERT OR IGNORE INTO file_labels VALUES (?, ?, ?, ?)", rows)


def refresh_recordings(db: Connection, recordings: Iterable[int]) -> None:
    """Recompute the labels and kinds of all tracks that are related to `recordings`."""
    tag_edits = event_log.get_tag_edits(db)
    for group in iter_recording_groups(db, recordings):
        for recording, events in get_applicable_events(db, group).items():
            kind_event = resolve_kind(events)
            db.execute(
                "UPDATE recordings SET corrected = ?1 WHERE id = ?2 AND corrected IS NOT ?1",
                (kind_event and kind_event.value, recording),
            )
            for track_id in fetch_column(
                db, "SELECT id FROM tracks WHERE recording = ?", recording
            ):
                _refresh_track(db, track_id, events, tag_edits)


def _refresh_track(
    db: Connection, track_id: int, user_events: list[Event], tag_edits: Sequence[Event]
) -> None:
    rows = db.execute("SELECT tag, spelling, facet FROM file_labels WHERE track = ?", (track_id,))
    file_events = [Event(0, "label", key, Label(name, True, facet)) for key, name, facet in rows]
    labels_by_key = {
        key: (key, event.value.name, event.value.facet, event.value.answer, is_personal)
        for is_personal, events in enumerate([file_events, user_events])
        for key, event in resolve_labels(events, tag_edits).items()
        if event.value.answer is not None
    }
    query = "SELECT tag, spelling, facet, value, personal FROM labels WHERE track = ?"
    old_rows, new_rows = set(db.execute(query, (track_id,)).fetchall()), set(labels_by_key.values())
    for row in old_rows - new_rows:
        db.execute("DELETE FROM labels WHERE track = ? AND tag = ?", (track_id, row[0]))
    for row in new_rows - old_rows:
        db.execute("INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?)", (track_id, *row))
        parts = [(part, row[0]) for part in get_tag_search_keys(row[1])]
        db.executemany("INSERT OR IGNORE INTO tag_parts VALUES (?, ?)", parts)
    if not all(is_personal for *_, is_personal in old_rows ^ new_rows):
        bump_revision(db, "id = ?", track_id)  # so that its score bounds are recomputed
    track_kinds.update_track_kind(db, track_id)
