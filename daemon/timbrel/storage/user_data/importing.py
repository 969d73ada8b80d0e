"""Turning the rows of a label file into events.

A row of an export is merged with its original time. Any other row is recorded as of now.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from sqlite3 import Connection
from typing import NamedTuple

from timbrel.common.errors import RequestError, TimbrelError
from timbrel.common.escaping import format_count
from timbrel.formats.exports import DELETED, DETECTED
from timbrel.formats.label_files import LabelRow
from timbrel.formats.path_matching import generate_candidate_paths
from timbrel.formats.text_normalization import get_match_key
from timbrel.formats.user_events import (
    Event,
    Label,
    TagEdit,
    apply_tag_edits,
    create_label_event,
    create_tag_edit_event,
    resolve_kind,
    resolve_labels,
)
from timbrel.protocol import MAX_LABELS
from timbrel.storage.catalog import recording_copies
from timbrel.storage.catalog.track_queries import TrackSubject
from timbrel.storage.database.sql import fetch_scalar
from timbrel.storage.user_data import (
    changes,
    event_log,
    export_rows,
    resolved_labels,
    stored_playlists,
)

_MAX_EVENTS = 10 * MAX_LABELS


class ImportResult(NamedTuple):
    """The fields of the `import_labels` result."""

    labelled: int
    unmatched: list[LabelRow]
    waiting: int
    overruled: int
    edits: list[TagEdit]
    playlists: list[str]
    change: int | None


def import_rows(
    db: Connection,
    rows: Sequence[LabelRow],
    find_subjects: Callable[[LabelRow], list[TrackSubject]],
) -> ImportResult:
    """Import `rows` as one change. `find_subjects` resolves a row that has a path but no audio."""
    recordings = _find_recordings(db, rows)
    file_edits = [event for row in rows if row.renamed for event in _read_events(row, None, b"")]
    timed, untimed, readable, unmatched, waiting_count = [], [], [], [], 0
    for row in rows:
        subjects: list[tuple[int | None, bytes]] = [(None, b"")]
        if row.audio:
            recording = recordings[row.audio[:5]]
            subjects = [(recording, next(generate_candidate_paths(row.path, [b"/"]), b""))]
            waiting_count += not fetch_scalar(
                db, "SELECT 1 FROM tracks WHERE recording = ?", recording
            )
        elif row.needs_recording:
            subjects = [(subject.recording, subject.path) for subject in find_subjects(row)]
        if not subjects:
            unmatched.append(row)
        for recording_id, path in subjects:
            events = list(_read_events(row, recording_id, path))
            readable += [event for event in events if event.type != "tag_edit"]
            if row.event:
                timed.append(row.event._replace(recording=recording_id, path=path))
            elif row.time is not None and not any(
                _is_edited_by_hand(db, event) for event in events
            ):
                timed += [_restore_original_tag(event, file_edits) for event in events]
            else:
                untimed += events
        if len(timed) + len(untimed) > _MAX_EVENTS:
            raise RequestError("too_large", f"one import may hold {_MAX_EVENTS:,} events")
    if any(row.event for row in rows):
        _link_copies(db, timed)

    change = changes.begin_change(db, "importing")
    merged = changes.merge_events(db, timed, change)
    changes.record_events(db, untimed := _get_effective_events(db, untimed), change)
    overruled_count = len(_get_effective_events(db, [event for event in readable if event.time]))
    new_events = [*merged, *untimed]
    edits = [
        event.value for event in new_events if event.type == "tag_edit" and not event.is_undone
    ]
    playlist_keys = {
        event.key.partition("/")[0] for event in merged if event.type in ("playlist", "entry")
    }
    names = [
        playlist.name
        for playlist in stored_playlists.list_playlists(db)
        if str(playlist.id) in playlist_keys
    ]
    counts = {"label": len(readable) - overruled_count, "edit": len(edits), "playlist": len(names)}
    summary = [
        format_count(count, noun) for noun, count in counts.items() if count or noun == "label"
    ]
    changes.describe_change(db, change, f"importing {' and '.join(summary)}")
    if not new_events:
        changes.discard_change(db, change)
    new_change = change if new_events else None
    return ImportResult(
        counts["label"], unmatched, waiting_count, overruled_count, edits, names, new_change
    )


def _find_recordings(db: Connection, rows: Sequence[LabelRow]) -> dict[object, int]:
    """Return the recording for each `audio` of `rows`, by its fields other than the fingerprint."""
    identities = sorted(
        (row.audio for row in rows if row.audio), key=lambda audio: bool(audio.fingerprint)
    )
    try:
        return {
            key: export_rows.find_or_add_recording(db, audio)
            for key, audio in {audio[:5]: audio for audio in identities}.items()
        }
    except TimbrelError as error:
        raise RequestError("bad_request", str(error)) from None


def _read_events(row: LabelRow, recording: int | None, path: bytes) -> Iterator[Event]:
    """Yield the events that the readable cells of `row` state."""
    time = row.event.time if row.event else row.time or 0
    if row.kind:
        kind = None if row.kind == DETECTED else row.kind
        yield Event(time, "kind", "", kind, False, recording, path)
    for tag, facet in row.labels:
        if row.renamed:
            new_name = None if row.renamed == DELETED else row.renamed
            yield create_tag_edit_event(TagEdit(tag, new_name), time)
        else:
            yield create_label_event(Label(tag, row.value, facet), recording, path, time)


def _is_edited_by_hand(db: Connection, event: Event) -> bool:
    """Return whether a row of a version 2 export contradicts the stored event of the same time."""
    stored = changes.find_stored_event(db, event)
    return stored is not None and _get_answer(stored) != _get_answer(event)


def _restore_original_tag(event: Event, file_edits: Sequence[Event]) -> Event:
    """Undo the renaming of a label in a version 2 export, since its `file_edits` will redo it."""
    if event.type != "label":
        return event
    later_edits = [edit for edit in file_edits if edit.time > event.time]
    for name in (event.value.name, *(edit.value.name for edit in later_edits)):
        if get_match_key(apply_tag_edits(name, event.time, later_edits) or "") == event.key:
            return event._replace(key=get_match_key(name), value=event.value._replace(name=name))
    return event


def _link_copies(db: Connection, events: Sequence[Event]) -> None:
    """Link the recordings on which an export repeats one event."""
    recordings_by_event: dict[object, set[int]] = defaultdict(set)
    for event in events:
        if event.recording:
            recordings_by_event[event[:3]].add(event.recording)
    pairs = {pair for group in recordings_by_event.values() for pair in pairwise(sorted(group))}
    new_pairs = [pair for pair in pairs if pair[1] not in recording_copies.get_copies(db, pair[0])]
    for pair in new_pairs:
        recording_copies.link_copies(db, *pair)
    resolved_labels.refresh_recordings(db, [recording for recording, _ in new_pairs])


def _get_effective_events(db: Connection, events: Sequence[Event]) -> list[Event]:
    """Return those of `events` that would change an answer if they were recorded now, in order."""
    tag_edits = event_log.get_tag_edits(db)
    known_edits = {edit.value for edit in tag_edits}
    answers: dict[int, dict[str, object]] = {}
    effective = []
    for event in sorted(events, key=lambda event: (not event.time, event.time)):
        if event.recording is None:
            effective += [event] * (event.value not in known_edits)
            continue
        if event.recording not in answers:
            stored = event_log.get_label_events(
                db, recording_copies.get_copies(db, event.recording)
            )
            current = resolve_labels(stored, tag_edits) | {"": resolve_kind(stored)}
            answers[event.recording] = {
                key: event and _get_answer(event) for key, event in current.items()
            }
        if answers[event.recording].get(event.key) != _get_answer(event):
            answers[event.recording][event.key] = _get_answer(event)
            effective.append(event)
    return effective


def _get_answer(event: Event) -> object:
    return event.value.answer if event.type == "label" else event.value
