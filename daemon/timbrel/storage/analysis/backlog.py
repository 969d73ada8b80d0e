"""The remaining probes and analyses. They are derived from the tables, so survive a restart."""

from sqlite3 import Connection
from typing import NamedTuple

from timbrel.common.file_version import FileVersion
from timbrel.storage.catalog.track_states import IS_MUSIC_SQL, IS_PRESENT_SQL
from timbrel.storage.database.sql import (
    JSON_VALUES_SQL,
    fetch_column,
    to_json_array,
)

_MAX_AUDIO_LOCATIONS = 8
_IS_READABLE_SQL = "probed AND reason IS NULL AND +state IN ('pending', 'indexed')"


class AudioLocation(NamedTuple):
    """A file that contains a recording, and the recording's span in seconds."""

    file: FileVersion
    start: float
    stop: float | None


def find_unprobed_files(db: Connection, directory_id: int | None = None) -> list[bytes]:
    """Return the settled files that need a probe, in `directory_id` or with None anywhere."""
    where = "?1 IS NULL" if directory_id is None else "folder = ?1"
    query = (
        f"SELECT path FROM tracks WHERE NOT probed AND settled AND +{IS_PRESENT_SQL} AND {where}"
    )
    return fetch_column(db, query, directory_id)


def get_file_to_probe(db: Connection, path: bytes) -> tuple[FileVersion, bool] | None:
    """Return the listed version of `path` and whether it has CUE sheets, if it needs a probe."""
    rows = db.execute(
        f"""SELECT stat_signature, sheets FROM tracks
        WHERE path = ? AND NOT probed AND settled AND +{IS_PRESENT_SQL}""",
        (path,),
    ).fetchall()
    return (FileVersion(path, rows[0][0]), bool(rows[0][1])) if rows else None


def find_unfinished_recordings(
    db: Connection,
    results_hash: int | None,
    *,
    directory_id: int | None = None,
    path: bytes | None = None,
    recording: int | None = None,
) -> list[int]:
    """Return the readable recordings that are not marked as finished with `results_hash`.

    With a `results_hash` of None, finished recordings are included. Each keyword argument that is
    not None restricts the tracks whose recordings are considered.
    """
    columns = {"folder": directory_id, "path": path, "recording": recording}
    filters = {f"AND {column} = ?": value for column, value in columns.items() if value is not None}
    query = f"""SELECT DISTINCT recording FROM tracks CROSS JOIN recordings r ON r.id = recording
        WHERE {_IS_READABLE_SQL} AND problem IS NULL AND coalesce(finished != ?, 1)
        {" ".join(filters)}"""
    return fetch_column(db, query, results_hash, *filters.values())


def mark_finished(db: Connection, recordings: list[int], results_hash: int) -> None:
    """Store that `recordings` have all results of the set with `results_hash`."""
    db.execute(
        f"UPDATE recordings SET finished = ? WHERE id IN {JSON_VALUES_SQL}",
        (results_hash, to_json_array(recordings)),
    )


def find_audio_locations(db: Connection, recording: int) -> list[AudioLocation]:
    """Return a few of the readable files that contain `recording`."""
    rows = db.execute(
        f"""SELECT path, stat_signature, start, stop FROM tracks
        JOIN recordings r ON r.id = recording WHERE recording = ? AND {_IS_READABLE_SQL}
        LIMIT {_MAX_AUDIO_LOCATIONS}""",
        (recording,),
    )
    return [AudioLocation(FileVersion(*row[:2]), *row[2:]) for row in rows.fetchall()]


def sample_training_paths(db: Connection, count: int) -> list[bytes]:
    """Return a deterministic sample of up to `count` files, of only music if there is any."""
    query = f"""SELECT min(path) FROM recordings r CROSS JOIN tracks ON recording = r.id
        WHERE {_IS_READABLE_SQL} AND problem IS NULL AND ({IS_MUSIC_SQL} OR ?)
        GROUP BY partial_hash ORDER BY partial_hash LIMIT ?"""
    return fetch_column(db, query, False, count) or fetch_column(db, query, True, count)
