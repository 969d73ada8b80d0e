"""Saved playlists as they follow from the event log, and the events that edit them."""

from collections.abc import Iterable, Sequence
from itertools import count
from sqlite3 import Connection
from typing import NamedTuple

from timbrel.formats.text_normalization import normalize_text
from timbrel.formats.user_events import Entry, Event, PlaylistDefinition
from timbrel.storage.catalog.recording_copies import RecordingGroup, get_copies
from timbrel.storage.catalog.track_states import IS_VISIBLE_SQL
from timbrel.storage.database.sql import JSON_VALUES_SQL, fetch_scalar, to_json_array
from timbrel.storage.user_data import event_log

_KEY_RANGE_SQL = "type = 'entry' AND key > ?1 || '/' AND key < ?1 || '0'"


class SavedPlaylist(NamedTuple):
    """A playlist that has not been deleted."""

    id: int
    name: str
    """The name of `definition`, with a number added if a newer playlist has it too."""
    definition: PlaylistDefinition


def list_playlists(db: Connection) -> list[SavedPlaylist]:
    """Return the playlists in order of name."""
    playlists: dict[str, SavedPlaylist] = {}
    # Merging exports, or undoing a deletion, can give two playlists one name. Both stay.
    for event in sorted(event_log.get_latest_events(db, "playlist"), key=lambda event: -event.time):
        if definition := event.value:
            names = (f"{definition.name} ({n})" if n > 1 else definition.name for n in count(1))
            name = next(name for name in names if normalize_text(name) not in playlists)
            playlists[normalize_text(name)] = SavedPlaylist(int(event.key), name, definition)
    return [playlists[key] for key in sorted(playlists)]


def find_playlist(db: Connection, reference: str | int) -> SavedPlaylist | None:
    """Return the playlist whose ID, or name in any letter case, is `reference`."""
    key = reference if isinstance(reference, int) else normalize_text(reference)
    return next(
        (
            playlist
            for playlist in list_playlists(db)
            if key in (playlist.id, normalize_text(playlist.name))
        ),
        None,
    )


def get_playlist_revision(db: Connection, playlist_id: int) -> int:
    """Return a number that changes with each change of a playlist."""
    query = f"""SELECT max(revision) FROM (SELECT revision FROM events WHERE {_KEY_RANGE_SQL}
        UNION ALL SELECT revision FROM events WHERE type = 'playlist' AND key = ?1)"""
    return int(fetch_scalar(db, query, str(playlist_id)) or 0)


def find_playlist_lost_by_undo(db: Connection, change: int) -> SavedPlaylist | None:
    """Return a playlist that `change` created and that later changes have added tracks to."""
    query = f"""SELECT NOT EXISTS (SELECT 1 FROM events WHERE type = 'playlist' AND key = ?1
            AND change IS NOT ?2 AND undone_by IS NULL)
        AND EXISTS (SELECT 1 FROM events WHERE {_KEY_RANGE_SQL}
            AND change IS NOT ?2 AND undone_by IS NULL)"""
    for playlist in list_playlists(db):
        if fetch_scalar(db, query, str(playlist.id), change):
            return playlist
    return None


def get_entry_revision(db: Connection, entry: Event) -> int:
    """Return the playlist revision at which `entry` last changed."""
    query = "SELECT max(revision) FROM events WHERE type = 'entry' AND key = ?"
    return int(fetch_scalar(db, query, entry.key))


def get_entries(
    db: Connection, playlist_id: int, role: str = "tracks", *, include_removed: bool = False
) -> list[Event]:
    """Return the latest event of each entry with `role`, in playlist order.

    The role is `tracks` in a fixed playlist, and otherwise the request field that names the track.
    """
    events = event_log.get_latest_events(db, "entry", f"{playlist_id}/{role}/")
    entries = [event for event in events if include_removed or not event.value.is_removed]
    return sorted(entries, key=lambda event: (event.value.position, event.key))


def get_entry_id(entry: Event) -> int:
    """Return the number by which clients refer to `entry`."""
    return int(entry.key.rpartition("/")[2])


def create_definition_event(playlist_id: int, definition: PlaylistDefinition | None) -> Event:
    """Return the event that sets a playlist's `definition`, or with None deletes the playlist."""
    return Event(0, "playlist", str(playlist_id), definition)


def create_entry_event(
    key: tuple[int, str, int], position: float, recording: int | None, path: bytes
) -> Event:
    """Return the event that adds an entry. `key` is its playlist ID, role and entry ID."""
    return Event(0, "entry", "/".join(map(str, key)), Entry(position), False, recording, path)


def find_entry_tracks(db: Connection, entries: Sequence[Event]) -> list[int | None]:
    """Return the track that now holds the music of each of `entries`, or None."""
    track_ids = []
    for entry in entries:
        track_id = None
        if entry.recording is not None:
            track_id = _find_best_track(db, entry, get_copies(db, entry.recording))
            query = "SELECT state != 'unavailable' FROM tracks WHERE id = ?"
            if not fetch_scalar(db, query, track_id):
                # An edited CUE sheet makes new recordings of the same music.
                group = RecordingGroup(db, entry.recording)
                recordings = group.find_equivalent_recordings(entry.recording)
                track_id = _find_best_track(db, entry, recordings) or track_id
        track_ids.append(track_id)
    return track_ids


def is_playlist_file_hash(db: Connection, file_hash: int) -> bool:
    """Return whether database format 5 recorded `file_hash` for a playlist file that it wrote."""
    return bool(fetch_scalar(db, "SELECT 1 FROM playlist_file_hashes WHERE hash = ?", file_hash))


def _find_best_track(db: Connection, entry: Event, recordings: Iterable[int]) -> int | None:
    query = f"""SELECT t.id FROM tracks t JOIN recordings r ON r.id = recording
        WHERE recording IN {JSON_VALUES_SQL} AND {IS_VISIBLE_SQL} AND reason IS NULL
        ORDER BY state = 'unavailable', recording != ?, path != ?, start, t.id LIMIT 1"""
    track_id: int | None = fetch_scalar(
        db, query, to_json_array(recordings), entry.recording, entry.path
    )
    return track_id
