"""Reading tracks by ID, path, artist or album."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple
from unicodedata import normalize

import msgspec

from timbrel.formats.text_normalization import get_match_key
from timbrel.protocol import to_wire_path
from timbrel.storage.catalog.directories import find_linked_paths
from timbrel.storage.catalog.track_states import IS_MUSIC_SQL, IS_PRESENT_SQL, IS_VISIBLE_SQL
from timbrel.storage.database.sql import (
    JSON_VALUES_SQL,
    fetch_column,
    fetch_column_unordered,
    fetch_scalar,
    to_json_array,
)

Track = dict[str, Any]
"""A track as docs/protocol.md describes it, but without the facts that are unknown."""

_COLUMNS = {
    **{name: f"t.{name}" for name in ("id", "path", "artist", "album", "album_artist", "title")},
    **{name: f"t.{name}" for name in ("year", "track_number", "disc_number", "duration", "size")},
    **{name: name for name in ("state", "kind", "stop")},
    "start": "coalesce(start, 0.0)",
    "reason": "iif(state = 'skipped', coalesce(reason, problem), NULL)",
    # Names contain no newline, so it can separate them.
    "artists": "(SELECT group_concat(name, char(10)) FROM credits WHERE track = t.id AND position)",
    "labels": """(SELECT group_concat(name, char(10)) FROM labels l CROSS JOIN tags USING (tag)
        WHERE track = t.id AND +l.value)""",
    "facts": "(SELECT json_group_object(name, f.value) FROM facts f WHERE track = t.id)",
}
_FETCH_TRACKS_SQL = f"""SELECT {", ".join(_COLUMNS.values())} FROM json_each(?) requested
    CROSS JOIN tracks t ON t.id = requested.value LEFT JOIN recordings r ON r.id = recording
    WHERE {IS_VISIBLE_SQL}"""
_DISC_DIRECTORY_PATTERN = re.compile(rb"/[^/]*\b(cd|dis[ck])[ _-]?\d+[^/]*$", re.IGNORECASE)


class TrackSubject(NamedTuple):
    """A track as the subject of a label or a playlist entry."""

    track_id: int
    recording: int | None
    path: bytes
    start: float
    is_identified: bool
    """Whether `recording` is the audio of the file as it was last listed."""
    skip_reason: str | None


def get_subjects(db: Connection, track_ids: Iterable[int]) -> list[TrackSubject]:
    """Return the subjects for those of `track_ids` that are not pruned or ignored, in order."""
    query = """SELECT t.id, recording, t.path, coalesce(start, 0.0),
        recording IS NOT NULL AND (probed OR state = 'unavailable'), reason
        FROM json_each(?) CROSS JOIN tracks t ON t.id = value
        LEFT JOIN recordings r ON r.id = recording WHERE state NOT IN ('pruned', 'ignored')"""
    return list(map(TrackSubject._make, db.execute(query, (to_json_array(track_ids),)).fetchall()))


def fetch_tracks(db: Connection, track_ids: Iterable[int]) -> list[Track]:
    """Return the visible tracks among `track_ids`, in the order given."""
    tracks = [
        dict(zip(_COLUMNS, row, strict=True))
        for row in db.execute(_FETCH_TRACKS_SQL, (to_json_array(track_ids),))
    ]
    for track in tracks:
        track["path"] = to_wire_path(track["path"])
        for name in ("artists", "labels"):
            track[name] = track[name].split("\n") if track[name] else []
        track.update(msgspec.json.decode(track.pop("facts")))
    return tracks


def filter_visible(db: Connection, track_ids: Iterable[int]) -> list[int]:
    """Return those of `track_ids` that clients can see."""
    return fetch_column(
        db,
        f"SELECT id FROM tracks WHERE id IN {JSON_VALUES_SQL} AND {IS_VISIBLE_SQL}",
        to_json_array(track_ids),
    )


def get_artist_keys(track: Track) -> list[str]:
    """Return the match keys of the artists of `track`."""
    return [get_match_key(name) for name in track["artists"]]


def get_release_key(track: Track) -> tuple[str, str, bytes] | None:
    """Return the album key, album artist key and directory of `track`, if it has an album.

    The name alone does not identify an album: many are called "Greatest Hits".
    """
    if not track["album"]:
        return None
    directory = _DISC_DIRECTORY_PATTERN.sub(b"", os.path.dirname(os.fsencode(track["path"])))
    return get_match_key(track["album"]), get_match_key(track["album_artist"] or ""), directory


def get_track_page(db: Connection, state: str | None, offset: int, count: int) -> list[int]:
    """Return `count` sorted IDs from `offset`, of tracks in `state`, or with None all visible."""
    condition = f"?1 IS NULL AND {IS_VISIBLE_SQL}" if state is None else "state = ?1"
    query = f"SELECT id FROM tracks WHERE {condition} ORDER BY id LIMIT ?2 OFFSET ?3"
    return fetch_column(db, query, state, count, offset)


def find_by_paths(db: Connection, paths: Iterable[bytes]) -> list[int]:
    """Return the track IDs of the first of `paths` that is stored, under any variant.

    The file system is accessed only to resolve a path that is not stored exactly.
    """
    for variant in (variant for path in paths for variant in generate_path_variants(db, path)):
        if rows := get_file_tracks(db, variant):
            return [track_id for track_id, _ in rows]
    return []


def get_file_tracks(db: Connection, path: bytes) -> list[tuple[int, float]]:
    """Return the ID and start in seconds of each visible track at exactly `path`, in order."""
    query = f"""SELECT t.id, coalesce(start, 0) FROM tracks t
        LEFT JOIN recordings r ON r.id = recording
        WHERE path = ? AND {IS_VISIBLE_SQL} ORDER BY start"""
    return db.execute(query, (path,)).fetchall()


def is_indexed_path(db: Connection, path: str | bytes) -> bool:
    """Return whether an indexed track is stored under exactly `path`."""
    query = "SELECT 1 FROM tracks WHERE path = ? AND +state = 'indexed' LIMIT 1"
    return bool(fetch_scalar(db, query, os.fsencode(path)))


def get_recordings_at_path(db: Connection, path: str | bytes) -> list[int]:
    """Return the recordings of the tracks that are stored under exactly `path`, in any state."""
    query = "SELECT recording FROM tracks WHERE path = ? AND recording"
    return fetch_column(db, query, os.fsencode(path))


def has_indexed_files(db: Connection, directory: bytes) -> bool:
    """Return whether an indexed track is stored under exactly the path `directory`."""
    query = "SELECT 1 FROM tracks WHERE path > ? AND path < ? AND +state = 'indexed' LIMIT 1"
    return bool(fetch_column(db, query, directory + b"/", directory + b"0"))


def has_present_files(db: Connection, directory: bytes) -> bool:
    """Return whether the last scan found any file under `directory`."""
    query = f"SELECT 1 FROM tracks WHERE path > ? AND path < ? AND +{IS_PRESENT_SQL} LIMIT 1"
    return bool(fetch_column(db, query, directory + b"/", directory + b"0"))


def sample_paths(db: Connection, directory: bytes, count: int = 16) -> list[bytes]:
    """Return a deterministic sample of up to `count` present files under `directory`."""
    query = f"""SELECT path FROM tracks WHERE id IN (
        SELECT id FROM tracks WHERE path > ? AND path < ? ORDER BY id * 2654435761 % 65537 LIMIT ?
    ) AND +{IS_PRESENT_SQL} ORDER BY id * 2654435761 % 65537 LIMIT ?"""
    return fetch_column(db, query, directory + b"/", directory + b"0", 16 * count, count)


def list_paths(db: Connection) -> list[bytes]:
    """Return the distinct paths of all visible tracks."""
    return fetch_column(db, f"SELECT DISTINCT path FROM tracks WHERE {IS_VISIBLE_SQL}")


def generate_path_variants(db: Connection, path: bytes) -> Iterator[bytes]:
    """Yield `path`, and then its variants: in NFC and NFD, and through symbolic links."""
    yield path
    text = os.fsdecode(path)
    for form in dict.fromkeys([text, normalize("NFC", text), normalize("NFD", text)]):
        normalized = os.path.normpath(os.fsencode(form))
        yield normalized
        directory, name = os.path.split(normalized)
        real_directory = os.path.realpath(directory)
        yield from (
            os.path.join(linked_directory, name)
            for linked_directory in [real_directory, *find_linked_paths(db, real_directory)]
        )
        yield os.path.realpath(normalized)


def find_artist_tracks(db: Connection, artist_key: str, count: int) -> list[int]:
    """Return up to `count` indexed tracks with `artist_key` as an artist or album artist."""
    query = """SELECT DISTINCT id FROM credits CROSS JOIN tracks ON id = track
        WHERE credits.artist = ? AND +state = 'indexed' LIMIT ?"""
    return fetch_column_unordered(db, query, artist_key, count)


def list_artist_keys(db: Connection) -> list[str]:
    """Return the keys of all track artists. Those who are only album artists are omitted."""
    return fetch_column(db, "SELECT DISTINCT artist FROM credits WHERE position")


def sample_artist_tracks(db: Connection, artist_key: str, count: int) -> list[int]:
    """Return up to `count` indexed tracks of music by `artist_key`, no two with the same audio."""
    query = f"""SELECT min(t.id) FROM credits c CROSS JOIN tracks t ON t.id = track
        JOIN recordings r ON r.id = recording WHERE c.artist = ? AND position
        AND +state = 'indexed' AND {IS_MUSIC_SQL} GROUP BY partial_hash, start LIMIT ?"""
    return fetch_column(db, query, artist_key, count)


def find_album_tracks(db: Connection, release_key: tuple[str, str, bytes], count: int) -> list[int]:
    """Return up to `count` indexed tracks with the album name and directory of `release_key`."""
    query = """SELECT id FROM tracks WHERE path > ? AND path < ? AND album_key = ?
        AND +state = 'indexed' LIMIT ?"""
    album_key, _, directory = release_key
    return fetch_column_unordered(db, query, directory + b"/", directory + b"0", album_key, count)


def get_credits(db: Connection, track_ids: Sequence[int]) -> list[list[str]]:
    """Return the artist keys of each of `track_ids`, or a key for its directory if it has none."""
    artists_by_track: dict[int, list[str]] = {track_id: [] for track_id in track_ids}
    query = f"""SELECT id, coalesce(c.artist, '/' || folder) FROM tracks
        LEFT JOIN credits c ON track = id AND position WHERE id IN {JSON_VALUES_SQL}"""
    for track_id, artist in db.execute(query, (to_json_array(track_ids),)).fetchall():
        artists_by_track[track_id].append(artist)
    return [artists_by_track[track_id] for track_id in track_ids]
