"""Matching a file's audio to stored recordings, by hashes of its packets."""

import os
from collections.abc import Sequence
from sqlite3 import Connection
from typing import NamedTuple

from timbrel.common.file_version import FileVersion
from timbrel.formats.probe_result import ProbeResult
from timbrel.storage.catalog.track_states import HAS_PATH_SQL, IS_PRESENT_SQL
from timbrel.storage.database.sql import JSON_VALUES_SQL, fetch_column, fetch_scalar, to_json_array

_DURATION_TOLERANCE_SECONDS = 0.5


class Match(NamedTuple):
    """The result of comparing a file with the recordings that have its partial hash."""

    recordings: list[int]
    """The recordings that certainly have the same audio."""
    in_doubt: bool
    """Whether the content hash is needed to decide."""


class PartialFile(NamedTuple):
    """The recording, size and hashes that a file had before it grew."""

    recording: int
    size: int
    partial_hash: bytes
    content_hash: bytes | None


def match_by_inode(db: Connection, path: bytes, probe: ProbeResult) -> Match:
    """Match the file at `path` without reading all of it, if it was only renamed or remounted."""
    if not fetch_scalar(
        db, "SELECT 1 FROM recordings WHERE partial_hash = ? LIMIT 1", probe.partial_hash
    ):
        return Match([], False)
    rows = db.execute(
        """SELECT r.id, t.path, t.inode, t.state FROM recordings r JOIN tracks t ON recording = r.id
        WHERE partial_hash = ? AND size = ? AND mtime = ?""",
        (probe.partial_hash, probe.inode.size, probe.inode.mtime),
    ).fetchall()
    recordings = [
        recording
        for recording, old_path, inode, state in rows
        if inode == probe.inode.number
        or (state == "unavailable" and os.path.basename(old_path) == os.path.basename(path))
    ]
    return Match(recordings, not recordings)


def find_unhashed_files(db: Connection, partial_hash: bytes) -> list[tuple[int, FileVersion]]:
    """Return the recordings with `partial_hash` and no content hash, each with one of its files."""
    rows = db.execute(
        f"""SELECT r.id, path, stat_signature FROM recordings r JOIN tracks ON recording = r.id
        WHERE partial_hash = ? AND content_hash IS NULL AND probed AND {IS_PRESENT_SQL}
        GROUP BY r.id""",
        (partial_hash,),
    )
    return [(recording, FileVersion(*file)) for recording, *file in rows.fetchall()]


def set_content_hash(db: Connection, recordings: Sequence[int], content_hash: bytes | None) -> None:
    """Store `content_hash` for those of `recordings` that have none."""
    db.execute(
        f"""UPDATE recordings SET content_hash = ?
        WHERE content_hash IS NULL AND id IN {JSON_VALUES_SQL}""",
        (content_hash, to_json_array(recordings)),
    )


def match_by_hashes(
    db: Connection, partial_hash: bytes, content_hash: bytes | None, end_seconds: float | None
) -> list[int]:
    """Return the recordings of the file with `partial_hash` and `content_hash`.

    If either side has no content hash, the file's duration `end_seconds` is compared instead.
    """
    return fetch_column(
        db,
        """SELECT id FROM recordings WHERE partial_hash = ?
        AND coalesce(content_hash = ?, stop IS NULL AND abs(start + duration - ?) < ?)""",
        partial_hash,
        content_hash,
        end_seconds,
        _DURATION_TOLERANCE_SECONDS,
    )


def filter_unhashed(db: Connection, recordings: Sequence[int]) -> list[int]:
    """Return those of `recordings` that have no content hash."""
    query = f"SELECT id FROM recordings WHERE id IN {JSON_VALUES_SQL} AND content_hash IS NULL"
    return fetch_column(db, query, to_json_array(recordings))


def find_or_add_recording(
    db: Connection,
    same_file: Sequence[int],
    hashes: tuple[bytes, bytes | None],
    span: tuple[float, float | None, float | None],
) -> int:
    """Return the recording for `span`, a (start, stop, duration) in seconds, adding it if new.

    `hashes` are the file's partial and content hash, and `same_file` its known recordings.
    """
    set_content_hash(db, same_file, hashes[1])
    recording = fetch_scalar(
        db,
        f"""SELECT min(id) FROM recordings WHERE start = ? AND stop IS ?
        AND (id IN {JSON_VALUES_SQL} OR partial_hash = ? AND content_hash = ?)""",
        *span[:2],
        to_json_array(same_file),
        *hashes,
    )
    insert = """INSERT INTO recordings (partial_hash, content_hash, start, stop, duration)
        VALUES (?, ?, ?, ?, ?) RETURNING id"""
    return int(recording or fetch_scalar(db, insert, *hashes, *span))


def find_partial_file(db: Connection, path: bytes, probe: ProbeResult) -> PartialFile | None:
    """Return the earlier version of the file at `path`, if it has events and has since grown."""
    rows = db.execute(
        f"""SELECT r.id, size, partial_hash, content_hash FROM tracks
        CROSS JOIN recordings r ON r.id = recording
        WHERE path = ? AND {HAS_PATH_SQL} AND inode = ? AND size < ? AND start = 0 AND stop IS NULL
        AND r.duration > 0 AND EXISTS (SELECT 1 FROM events WHERE recording = r.id)""",
        (path, probe.inode.number, probe.inode.size),
    ).fetchall()
    return PartialFile(*rows[0]) if rows else None
