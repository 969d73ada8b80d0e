"""Applying the results of a scan to the stored directories and tracks."""

import os
from sqlite3 import Connection

from timbrel.common.file_version import InodeInfo, compute_stat_signature
from timbrel.formats.directory_listing import (
    DirectoryListing,
    DirectoryState,
    MissingDirectory,
    MissingReason,
)
from timbrel.storage.catalog.track_states import (
    HAS_PATH_SQL,
    IS_PRESENT_SQL,
    mark_missing,
    update_state,
)
from timbrel.storage.database.sql import fetch_column, fetch_scalar


def load_directory_states(db: Connection) -> dict[bytes, DirectoryState]:
    """Return the state of each directory at its last scan, by path."""
    rows = db.execute("SELECT path, device, inode, signature FROM folders")
    return {path: DirectoryState(*state) for path, *state in rows}


def list_directories(db: Connection, *, present_only: bool) -> list[bytes]:
    """Return the stored directories in order of path. `present_only` omits unavailable ones."""
    query = "SELECT path FROM folders WHERE signature IS NOT NULL OR NOT ? ORDER BY path"
    return fetch_column(db, query, present_only)


def apply_listing(db: Connection, listing: DirectoryListing) -> int:
    """Update a directory and its tracks to match `listing`, and return the directory's ID."""
    directory_id: int = fetch_scalar(
        db,
        """INSERT INTO folders (path, real, device, inode, signature) VALUES (?1, ?2, ?3, ?4, ?5)
        ON CONFLICT DO UPDATE SET real = ?2, device = ?3, inode = ?4, signature = ?5
        RETURNING id""",
        listing.path,
        listing.real_path,
        *listing.state,
    )
    rows = db.execute(
        f"""SELECT path, stat_signature, sheets, settled, state = 'unavailable'
        FROM tracks WHERE folder = ? AND {HAS_PATH_SQL}""",
        (directory_id,),
    )
    stored_versions = {row[0]: row[1:] for row in rows.fetchall()}
    for name, signature in sorted(listing.stat_signatures.items()):
        path = os.path.join(listing.path, name)
        version = (signature, listing.cue_signature, name not in listing.unsettled_names)
        if (stored_version := stored_versions.pop(path, None)) == (*version, False):
            continue
        stat_result = listing.stat_results.get(name)
        file_id = InodeInfo.from_stat(stat_result).file_id if stat_result else ""
        if stored_version is None:
            add_placeholder(db, directory_id, path, *version, file_id)
            continue
        db.execute(
            f"""UPDATE tracks SET probed = probed AND stat_signature = ?1 AND sheets = ?2,
            reason = iif(stat_signature = ?1, reason, NULL), stat_signature = ?1, sheets = ?2,
            settled = ?3, file_id = ?4, state = iif(state = 'unavailable', 'pending', state)
            WHERE path = ?5 AND {HAS_PATH_SQL}""",
            (*version, file_id, path),
        )
        update_state(db, "path = ?", path)
    for path in stored_versions:
        mark_missing(db, listing.get_missing_reason(os.path.basename(path)), "path = ?", path)
    return directory_id


def needs_probe(db: Connection, path: bytes, stat_result: os.stat_result) -> bool:
    """Return whether the listed file at `path` is unprobed, or differs from `stat_result`."""
    query = f"""SELECT 1 FROM tracks
        WHERE path = ? AND +{IS_PRESENT_SQL} AND NOT (probed AND stat_signature = ?)"""
    return bool(fetch_scalar(db, query, path, compute_stat_signature(stat_result)))


def request_probe(db: Connection, path: bytes, stat_result: os.stat_result) -> None:
    """Update the file at `path` to `stat_result`, so that it can be probed before a scan."""
    db.execute(
        f"""UPDATE tracks SET probed = probed AND stat_signature = ?1, stat_signature = ?1,
        reason = iif(stat_signature = ?1, reason, NULL), settled = 1, file_id = ?2
        WHERE path = ?3 AND +{IS_PRESENT_SQL}""",
        (compute_stat_signature(stat_result), InodeInfo.from_stat(stat_result).file_id, path),
    )
    update_state(db, "path = ?", path)


def add_placeholder(
    db: Connection,
    directory_id: int,
    path: bytes,
    stat_signature: int,
    cue_signature: int,
    is_settled: bool = True,
    file_id: str | None = None,
) -> int:
    """Add a track without a recording for the unprobed file at `path`, and return its ID."""
    query = """INSERT INTO tracks (folder, path, stat_signature, sheets, settled, file_id)
        VALUES (?, ?, ?, ?, ?, ?) RETURNING id"""
    return int(
        fetch_scalar(
            db, query, directory_id, path, stat_signature, cue_signature, is_settled, file_id
        )
    )


def apply_missing_directory(db: Connection, missing: MissingDirectory) -> None:
    """Mark the tracks of the directory `missing` as deleted or unavailable."""
    directory_id = fetch_scalar(db, "SELECT id FROM folders WHERE path = ?", missing.path)
    mark_missing(db, missing.reason, "folder = ?", directory_id)
    if missing.reason is MissingReason.UNAVAILABLE:
        db.execute("UPDATE folders SET signature = NULL WHERE id = ?", (directory_id,))
    else:
        db.execute("DELETE FROM folders WHERE id = ?", (directory_id,))


def find_linked_paths(db: Connection, real_path: bytes) -> list[bytes]:
    """Return the stored paths of the directories that resolve to `real_path`."""
    return fetch_column(db, "SELECT path FROM folders WHERE real = ?", real_path)
