"""Removing deleted tracks, while keeping the user data of any music that may still exist."""

from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from sqlite3 import Connection
from typing import NamedTuple

from timbrel.common.file_version import FileVersion
from timbrel.formats.user_events import Event, resolve_kind, resolve_labels
from timbrel.pipeline.extractors import FINGERPRINT_KEY
from timbrel.storage.analysis import copy_detection
from timbrel.storage.catalog.recording_copies import (
    iter_copy_sets,
    iter_recording_groups,
    link_copies,
)
from timbrel.storage.catalog.track_states import count_by_state
from timbrel.storage.database.migrations.outline_backlog import find_recordings_needing_outline
from timbrel.storage.database.sql import (
    JSON_VALUES_SQL,
    delete_rows,
    fetch_column,
    fetch_scalar,
    to_json_array,
)
from timbrel.storage.user_data import automatic_exports, event_log, resolved_labels

_TRACK_COLUMNS = (
    ("names", "rowid"),
    *((table, "track") for table in ("labels", "file_labels", "credits", "composers", "facts")),
)
"""The (table, column) pairs that hold a track ID."""
_RECORDING_COLUMNS = (
    *((table, "recording") for table in ("results", "summaries", "differences", "signatures")),
    ("measured_facts", "recording"),
    ("copies", "recording"),
    ("copies", "other"),
    ("recordings", "id"),
)


class PrunePlan(NamedTuple):
    """What `execute_pruning` removes."""

    tracks: list[int]
    recordings: list[int]
    """The recordings whose label and kind events are deleted. Playlist entries never are."""
    labels: int
    """The number of labels and kind corrections among those events."""
    kept_labels: int
    """The number of those that have no track, but are kept since their music may still exist."""


def are_all_files_known(db: Connection, excluded_files: Iterable[FileVersion]) -> bool:
    """Return whether no file that scans omit can be an unrecognized copy of a deleted track.

    One of `excluded_files` is known if it has been fingerprinted and is unchanged. The contents of
    an unavailable directory are never known.
    """
    query = """SELECT 1 FROM tracks JOIN signatures USING (recording)
        WHERE path = ? AND stat_signature = ? AND probed AND signature IS NOT NULL"""
    return not count_by_state(db)["unavailable"] and all(
        fetch_scalar(db, query, *file) for file in excluded_files
    )


def plan_pruning(db: Connection, include_unavailable: bool, is_scan_complete: bool) -> PrunePlan:
    """Return the tracks and label events to delete. Delete no events unless `is_scan_complete`."""
    condition = (
        "state IN ('deleted', 'unavailable')"
        if include_unavailable
        else "state = 'deleted' AND NOT may_exist"
    )
    may_delete_events = is_scan_complete and not _has_unidentified_files(db)
    track_ids = set(fetch_column(db, f"SELECT id FROM tracks WHERE {condition}"))
    recordings: list[int] = []
    deleted_count = kept_count = 0
    tag_edits = event_log.get_tag_edits(db)
    query = f"SELECT id, state != 'deleted' FROM tracks WHERE recording IN {JSON_VALUES_SQL}"
    for group in iter_recording_groups(db, event_log.get_referenced_recordings(db)):
        members = dict(db.execute(query, (to_json_array(group.recordings),)).fetchall())
        if any(is_live and track_id not in track_ids for track_id, is_live in members.items()):
            continue
        if not any(event_lists := resolved_labels.get_applicable_events(db, group).values()):
            continue
        # A group without tracks came from an import, and its files may not have been scanned yet.
        if may_delete_events and members.keys() <= track_ids and (include_unavailable or members):
            deleted_count += _count_labels(event_lists, tag_edits)
            recordings += group.recordings
        else:
            kept_count += _count_labels(event_lists, tag_edits)
            track_ids -= members.keys()
    return PrunePlan(sorted(track_ids), recordings, deleted_count, kept_count)


def execute_pruning(db: Connection, plan: PrunePlan) -> None:
    """Execute `plan`, which must have been made in the same transaction."""
    if plan.recordings:
        automatic_exports.keep_latest_export(db)
        db.execute(
            f"DELETE FROM events WHERE recording IN {JSON_VALUES_SQL} AND +type != 'entry'",
            (to_json_array(plan.recordings),),
        )
    for table, column in _TRACK_COLUMNS:
        delete_rows(db, table, column, plan.tracks)
    # The row stays as a tombstone, so that an index that was saved earlier learns of the deletion.
    db.execute(
        f"""UPDATE tracks SET state = 'pruned', path = x'', recording = NULL, probed = 1,
        artist = NULL, album = NULL, title = NULL, album_artist = NULL, album_key = NULL
        WHERE id IN {JSON_VALUES_SQL}""",
        (to_json_array(plan.tracks),),
    )
    query = """SELECT id FROM recordings r
        WHERE NOT EXISTS (SELECT 1 FROM tracks WHERE recording = r.id)"""
    unused = set(fetch_column(db, query))
    # A recording without a track may be what connects an event to a recording with one.
    referenced = set(event_log.get_referenced_recordings(db))
    for group in iter_recording_groups(db, list(unused)):
        if not referenced.isdisjoint(group.recordings):
            unused -= group.recordings.keys()
    # Copies that are linked only through an unused recording must stay linked.
    for copies in iter_copy_sets(db, unused):
        for pair in pairwise(sorted(set(copies) - unused)):
            link_copies(db, *pair)
    for table, column in _RECORDING_COLUMNS:
        delete_rows(db, table, column, unused)


def _count_labels(event_lists: Collection[list[Event]], tag_edits: Sequence[Event]) -> int:
    """Return the number of distinct labels and kind corrections in force in `event_lists`."""
    return len(
        {
            event[:3]
            for events in event_lists
            for event in resolve_labels(events, tag_edits).values()
            if event.value.answer is not None
        }
        | {event[:3] for event in map(resolve_kind, event_lists) if event and event.value}
    )


def _has_unidentified_files(db: Connection) -> bool:
    """Return whether any file has yet to be compared, and so may be a copy of a deleted one."""
    query = """SELECT 1 FROM tracks t WHERE state IN ('pending', 'indexed') AND (NOT probed
        OR NOT EXISTS (SELECT 1 FROM signatures WHERE recording = t.recording AND extractor = ?)
        AND (SELECT problem FROM recordings WHERE id = t.recording) IS NULL) LIMIT 1"""
    return bool(
        copy_detection.has_uncompared_fingerprints(db)
        or find_recordings_needing_outline(db)
        or fetch_scalar(db, query, FINGERPRINT_KEY)
    )
