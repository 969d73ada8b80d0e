"""Keeping a second copy or version of a song out of a playlist."""

from collections.abc import Iterable

from timbrel.formats.song_titles import get_song_key, is_work_title
from timbrel.formats.text_normalization import split_words
from timbrel.storage.catalog import recording_copies
from timbrel.storage.catalog.track_queries import Track, get_artist_keys
from timbrel.storage.database import Connection


class SongDeduplicator:
    """The songs of a playlist so far, beginning with those of `tracks`."""

    def __init__(self, db: Connection, tracks: Iterable[Track]) -> None:
        self._db = db
        self._song_keys: set[object] = set()
        for track in tracks:
            self.add_if_new(track)

    def add_if_new(self, track: Track) -> bool:
        """Add `track`, and return whether both its recording and its artist's song are new."""
        keys: set[object] = set(recording_copies.get_track_copies(self._db, track["id"]))
        artist_keys, title = tuple(get_artist_keys(track)), track["title"] or ""
        if artist_keys and (song_key := get_song_key(title, artist_keys)):
            # One orchestra plays the "Symphony No. 5" of several composers.
            composer = track.get("composer") if is_work_title(title) else None
            keys.add((artist_keys[0], song_key, frozenset(split_words(composer or ""))))
        is_new = self._song_keys.isdisjoint(keys)
        self._song_keys |= keys
        return is_new
