"""Assigning track IDs to a probed file, which may be a moved file, a copy, or a new one."""

import os
from collections.abc import Collection, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from timbrel.common.file_paths import is_within
from timbrel.common.file_version import FileVersion, InodeInfo
from timbrel.formats.directory_listing import MissingReason
from timbrel.formats.probe_result import ProbeResult
from timbrel.formats.text_normalization import get_match_key
from timbrel.formats.track_description import TrackDescription
from timbrel.storage.catalog import name_index, recording_copies, recording_matches, track_facts
from timbrel.storage.catalog.directories import add_placeholder
from timbrel.storage.catalog.track_queries import get_recordings_at_path
from timbrel.storage.catalog.track_states import (
    HAS_PATH_SQL,
    IS_PRESENT_SQL,
    mark_missing,
    update_state,
)
from timbrel.storage.database.sql import JSON_VALUES_SQL, fetch_scalar, to_json_array
from timbrel.storage.user_data import resolved_labels, unattached_events

_MAX_CANDIDATES = 8


class FileMatch(NamedTuple):
    """A probed file, and the stored recordings that match its audio."""

    file: FileVersion
    probe: ProbeResult
    recordings: Sequence[int] = ()
    """The recordings with the same audio."""
    moved_from_paths: Collection[bytes] = ()
    """The paths of those recordings' tracks at which their file no longer is."""
    grown_from: int | None = None
    """The recording that the file contained before it was complete."""


class _CandidateTrack(NamedTuple):
    """A stored track whose ID a probed file may take over."""

    id: int
    directory_id: int
    path: bytes
    stat_signature: int
    cue_signature: int
    inode: InodeInfo
    is_present: bool
    may_exist: bool


def find_move_candidates(db: Connection, match: FileMatch) -> dict[bytes, bool]:
    """Map each path that `match.file` may have moved from to whether it had the same inode."""
    return {
        candidate.path: candidate.inode.number == match.probe.inode.number
        for recording in match.recordings[:1]
        for candidate in _find_candidate_tracks(db, recording, match)
        if candidate.is_present and candidate.path != match.file.path
    }


def apply_probe(db: Connection, match: FileMatch, roots: Sequence[bytes] = ()) -> None:
    """Store the tracks of `match.file`, with their labels. `roots` are the music directories."""
    file, probe = match.file, match.probe
    query = f"""SELECT folder, sheets FROM tracks
        WHERE path = ? AND stat_signature = ? AND {IS_PRESENT_SQL}"""
    if not (rows := db.execute(query, file).fetchall()):
        return  # the file has changed since it was probed
    directory_id, cue_signature = rows[0]
    track_ids, parts = [], []
    for span in probe.spans:
        hashes = (probe.partial_hash, probe.content_hash)
        recording = recording_matches.find_or_add_recording(db, match.recordings, hashes, span[:3])
        track_id = (
            _reuse_track(db, recording, match, roots)
            or _find_placeholder(db, file.path)
            or add_placeholder(db, directory_id, *file, cue_signature)
        )
        db.execute(
            """UPDATE tracks SET folder = ?, path = ?, stat_signature = ?, sheets = ?, size = ?,
            mtime = ?, inode = ?, recording = ?, settled = 1, probed = 1, file_id = NULL,
            reason = NULL, state = iif(state = 'indexed', state, 'pending') WHERE id = ?""",
            (directory_id, *file, cue_signature, *probe.inode, recording, track_id),
        )
        _store_description(db, track_id, file.path, span.description)
        track_ids.append(track_id)
        parts.append((span.start, recording))
    if match.grown_from and len(parts) == 1 and match.grown_from != parts[0][1]:
        recording_copies.link_copies(db, match.grown_from, parts[0][1])
    unattached_events.attach_events(db, file.path, probe.inode.file_id, parts)
    is_obsolete = f"path = ? AND id NOT IN {JSON_VALUES_SQL}"
    mark_missing(db, MissingReason.DELETED, is_obsolete, file.path, to_json_array(track_ids))
    update_state(db, "path = ?", file.path)
    resolved_labels.refresh_recordings(db, get_recordings_at_path(db, file.path))


def mark_unreadable(db: Connection, file: FileVersion, reason: str, may_be_audio: bool) -> None:
    """Mark `file` as skipped for `reason`, or as ignored if it neither was nor `may_be_audio`."""
    db.execute(
        f"""UPDATE tracks SET probed = 1, reason = ?,
        state = iif(? OR recording IS NOT NULL, 'skipped', 'ignored')
        WHERE path = ? AND stat_signature = ? AND {IS_PRESENT_SQL}""",
        (reason, may_be_audio, *file),
    )
    if may_be_audio and (track_id := _find_placeholder(db, file.path)) is not None:
        name_index.index_names(db, track_id, file.path, TrackDescription())


def _find_placeholder(db: Connection, path: bytes) -> int | None:
    """Return the ID of the track at `path` that has no recording yet, if there is one."""
    query = f"SELECT id FROM tracks WHERE path = ? AND +recording IS NULL AND {HAS_PATH_SQL}"
    track_id: int | None = fetch_scalar(db, query, path)
    return track_id


def _find_candidate_tracks(
    db: Connection, recording: int, match: FileMatch
) -> list[_CandidateTrack]:
    """Return tracks of `recording` that `match.file` may continue, the most likely first."""
    rows = db.execute(
        f"""SELECT id, folder, path, stat_signature, sheets, size, mtime, inode, {IS_PRESENT_SQL},
        may_exist FROM tracks WHERE recording = ?
        ORDER BY path = ? DESC, inode = ? DESC, {IS_PRESENT_SQL}, may_exist, id LIMIT ?""",
        (recording, match.file.path, match.probe.inode.number, _MAX_CANDIDATES),
    ).fetchall()
    return [_CandidateTrack._make([*row[:5], InodeInfo(*row[5:8]), *row[8:]]) for row in rows]


def _reuse_track(
    db: Connection, recording: int, match: FileMatch, roots: Sequence[bytes]
) -> int | None:
    """Return the ID of the track of `recording` that `match.file` takes over, if there is one."""
    path, inode = match.file.path, match.probe.inode
    for old in _find_candidate_tracks(db, recording, match):
        if old.path == path:
            return old.id
        if old.is_present:
            if old.path not in match.moved_from_paths:
                continue
            # Every listed path keeps a track, since another file may now be at the old path.
            if _find_placeholder(db, old.path) is None:
                add_placeholder(
                    db, old.directory_id, old.path, old.stat_signature, old.cue_signature
                )
        elif old.may_exist and any(is_within(old.path, root) for root in roots):
            has_same_name = os.path.basename(old.path) == os.path.basename(path)
            if not (has_same_name and old.inode[:2] == inode[:2]):
                continue  # a copy of an unreachable file, which may come back
            _insert_deleted_copy(db, old.id)
        return old.id
    return None


def _insert_deleted_copy(db: Connection, track_id: int) -> None:
    """Copy the row of `track_id` as deleted, so that `prune` knows that its file may remain."""
    columns = "folder, path, stat_signature, sheets, size, mtime, inode, recording, may_exist"
    db.execute(
        f"""INSERT INTO tracks ({columns}, probed, state)
        SELECT {columns}, 1, 'deleted' FROM tracks WHERE id = ?""",
        (track_id,),
    )


def _store_description(
    db: Connection, track_id: int, path: bytes, description: TrackDescription
) -> None:
    album_key = description.album and get_match_key(description.album)
    db.execute(
        """UPDATE tracks SET artist = :artist, album = :album, album_artist = :album_artist,
        title = :title, year = :year, track_number = :track_number, disc_number = :disc_number,
        album_key = :album_key, duration = (SELECT duration FROM recordings WHERE id = recording)
        WHERE id = :id""",
        description._asdict() | {"album_key": album_key, "id": track_id},
    )
    name_index.index_names(db, track_id, path, description)
    resolved_labels.set_file_labels(db, track_id, description.labels)
    track_facts.set_file_facts(db, track_id, description.facts)
