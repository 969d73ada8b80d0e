"""The event log as the rows of an export, and the recordings that such rows name."""

from collections.abc import Iterator, Mapping, Sequence
from sqlite3 import Connection

from timbrel.common.errors import TimbrelError
from timbrel.formats.exports import ExportRow, RecordingIdentity
from timbrel.formats.user_events import Event, resolve_kind, resolve_labels
from timbrel.pipeline.extractors import ExtractorResult
from timbrel.storage.analysis import analysis_results
from timbrel.storage.catalog import recording_matches
from timbrel.storage.catalog.recording_copies import iter_copy_sets
from timbrel.storage.database.migrations.outline_backlog import (
    FINGERPRINT_METHODS,
    get_fingerprint_extractor,
)
from timbrel.storage.database.sql import (
    JSON_VALUES_SQL,
    fetch_column,
    read_consistently,
    to_json_array,
)
from timbrel.storage.user_data import event_log, stored_playlists


def get_export_rows(db: Connection) -> list[ExportRow]:
    """Return a row for every event, and for every other file that a current label applies to."""
    with read_consistently(db):
        tag_edits = event_log.get_tag_edits(db)
        names = {
            str(playlist.id): playlist.name for playlist in stored_playlists.list_playlists(db)
        }
        rows = [
            _create_row(event, _get_current_events([event], tag_edits), names, event.path)
            for event in event_log.select_events(db, "recording IS NULL ORDER BY time, type, key")
        ]
        for group in iter_copy_sets(db, event_log.get_referenced_recordings(db)):
            rows += _get_group_rows(db, group, tag_edits, names)
        return rows


def get_personal_labels(
    db: Connection, offset: int, count: int
) -> list[tuple[bytes, float, str, int, str]]:
    """Return the path, start, tag, answer and facet of `count` of the user's labels from `offset`.

    A deleted track is left out if its path now has other audio, which must not get its labels.
    """
    return db.execute(
        """SELECT path, coalesce(start, 0), spelling, value, facet FROM labels
        CROSS JOIN tracks t ON t.id = track LEFT JOIN recordings r ON r.id = recording
        WHERE personal AND (state != 'deleted' OR NOT EXISTS (
            SELECT 1 FROM tracks WHERE path = t.path AND state != 'deleted'
        )) ORDER BY track, tag LIMIT ? OFFSET ?""",
        (count, offset),
    ).fetchall()


def find_or_add_recording(db: Connection, audio: RecordingIdentity) -> int:
    """Return the recording that `audio` identifies. A new one has no track until it is found."""
    key, coverage = get_fingerprint_extractor(audio)
    if audio.fingerprint:
        try:
            FINGERPRINT_METHODS[key].get_signature(audio.fingerprint)
        except ValueError:
            raise TimbrelError("an `audio` cell is damaged; empty it to match by path") from None
    end = audio.duration and audio.start + audio.duration
    same_file = [
        recording
        for recording in recording_matches.match_by_hashes(
            db, audio.partial_hash, audio.content_hash, end
        )
        if not audio.fingerprint
        or analysis_results.get_result_data(db, recording, key) in (None, audio.fingerprint)
    ]
    hashes = (audio.partial_hash, audio.content_hash)
    span = (audio.start, audio.stop, audio.duration)
    recording = recording_matches.find_or_add_recording(db, same_file, hashes, span)
    if audio.fingerprint and analysis_results.get_result_data(db, recording, key) is None:
        analysis_results.store_result(
            db, recording, key, coverage, ExtractorResult(audio.fingerprint)
        )
    return recording


def _get_group_rows(
    db: Connection, group: list[int], tag_edits: Sequence[Event], names: Mapping[str, str]
) -> Iterator[ExportRow]:
    """Yield the rows of recordings that are copies of each other.

    Every recording repeats the group's first event, from which an import learns that they are.
    """
    where = f"recording IN {JSON_VALUES_SQL} ORDER BY time, type, key"
    events = event_log.select_events(db, where, to_json_array(group))
    current = _get_current_events(events, tag_edits)
    paths_query = "SELECT path FROM tracks WHERE recording = ? AND state != 'deleted' ORDER BY id"
    for recording in group:
        audio = _get_identity(db, recording)
        for index, path in enumerate(fetch_column(db, paths_query, recording) or [None]):
            for event in events:
                is_needed = index == 0 and (event.recording == recording or event is events[0])
                if is_needed or event[:3] in current:
                    yield _create_row(event, current, names, path or event.path, audio)


def _get_current_events(events: list[Event], tag_edits: Sequence[Event]) -> dict[object, Event]:
    """Return those of `events` that the readable columns show, by identity."""
    current = [
        *resolve_labels(events, tag_edits).values(),
        *filter(None, [resolve_kind(events)]),
        *(event for event in events if event.type == "tag_edit" and not event.is_undone),
    ]
    return {event[:3]: event for event in current}


def _create_row(
    event: Event,
    current: Mapping[object, Event],
    playlist_names: Mapping[str, str],
    path: bytes,
    audio: RecordingIdentity | None = None,
) -> ExportRow:
    playlist_key = event.key.partition("/")[0] if event.type in ("playlist", "entry") else ""
    name = playlist_names.get(playlist_key, "")
    return ExportRow(event, current.get(event[:3]), path, audio, name)


def _get_identity(db: Connection, recording: int) -> RecordingIdentity:
    query = "SELECT partial_hash, content_hash, start, stop, duration FROM recordings WHERE id = ?"
    (row,) = db.execute(query, (recording,)).fetchall()
    current, legacy = (
        analysis_results.get_result_data(db, recording, key) for key in FINGERPRINT_METHODS
    )
    return RecordingIdentity._make([*row, current is None, current or legacy or b""])
