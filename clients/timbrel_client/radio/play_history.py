"""The songs that were played, and which of them the listener chose."""

from collections.abc import Iterable

from timbrel_client.radio.player import Entry, Song

HISTORY_LENGTH = 500
_EVICTION_BATCH_SIZE = 60
"""The daemon rotates dissimilar seeds by the history's length, so that must keep changing."""
_MAX_SEEDS = 5


class PlayHistory:
    """Recent songs, including those that were consumed or deleted from the queue.

    Entries that the radio added are automatic, and all others are the listener's choices. Only
    choices are seeds, since seeding with automatic entries would drift further with each one.
    """

    def __init__(self) -> None:
        self._recent_songs: dict[Song, None] = {}
        self._automatic_keys: dict[tuple[str, str], None] = {}
        self._chosen_entries: list[Entry] = []
        # The entries that were waiting when the latest choice began to play.
        self._entries_queued_with_choice: set[Entry] = set()

    @property
    def songs(self) -> list[Song]:
        """The songs that were played or queued, oldest first."""
        return list(self._recent_songs)

    def record_playing(self, playing: Entry, waiting: list[Entry]) -> None:
        """Record `playing`. A choice joins those that it was queued with, and replaces others."""
        self.record_queued([playing])
        if self._filter_choices([playing]) and playing not in self._chosen_entries:
            self._chosen_entries = self._merge_choices([playing])
            self._entries_queued_with_choice = set(waiting)

    def record_queued(self, entries: Iterable[Entry]) -> None:
        for song in _get_local_songs(entries):
            self._recent_songs.pop(song, None)
            self._recent_songs[song] = None
        if len(self._recent_songs) > HISTORY_LENGTH + _EVICTION_BATCH_SIZE:
            self._recent_songs = dict.fromkeys(self.songs[-HISTORY_LENGTH:])

    def record_earlier(self, entries: Iterable[Entry]) -> None:
        """Record `entries` that preceded the radio, as older than all other songs."""
        if (capacity := HISTORY_LENGTH - len(self._recent_songs)) > 0:
            new_songs = [
                song for song in _get_local_songs(entries) if song not in self._recent_songs
            ]
            self._recent_songs = dict.fromkeys(new_songs[-capacity:]) | self._recent_songs

    def record_automatic_entry(self, entry: Entry) -> None:
        self.record_queued([entry])
        self._automatic_keys[_get_entry_key(entry)] = None
        if len(self._automatic_keys) > 2 * HISTORY_LENGTH:
            del self._automatic_keys[next(iter(self._automatic_keys))]

    def remap_entry_ids(self, queue: list[Entry]) -> None:
        """Match the recorded entries to `queue`, whose IDs change when MPD restarts."""
        automatic_uris, chosen_songs = (
            {uri for _, uri in self._automatic_keys},
            _get_local_songs(self._chosen_entries),
        )
        self._chosen_entries = [
            next((queued for queued in queue if queued.song == entry.song), entry)
            for entry in self._chosen_entries
        ]
        self._automatic_keys = dict.fromkeys(
            _get_entry_key(queued)
            for queued in queue
            if queued.song.uri in automatic_uris and queued.song not in chosen_songs
        )

    def get_seeds(self, waiting: list[Entry]) -> list[Song]:
        """Return the latest choices, as they will be once the `waiting` entries have played."""
        upcoming_choices = [
            entry for entry in self._filter_choices(waiting) if entry not in self._chosen_entries
        ]
        return _get_local_songs(
            self._merge_choices(upcoming_choices) if upcoming_choices else self._chosen_entries
        )

    def get_earlier_choices(self) -> list[Song]:
        """Return the listener's last few choices before the current ones."""
        automatic_uris, chosen_songs = (
            {uri for _, uri in self._automatic_keys},
            _get_local_songs(self._chosen_entries),
        )
        earlier_songs = [
            song
            for song in self._recent_songs
            if song.uri not in automatic_uris and song not in chosen_songs
        ]
        return earlier_songs[-_MAX_SEEDS:]

    def _filter_choices(self, entries: list[Entry]) -> list[Entry]:
        return [
            entry
            for entry in entries
            if _get_entry_key(entry) not in self._automatic_keys and not entry.song.is_stream
        ]

    def _merge_choices(self, choices: list[Entry]) -> list[Entry]:
        new_choices = [entry for entry in choices if entry not in self._entries_queued_with_choice]
        return (new_choices or [*self._chosen_entries, *choices])[-_MAX_SEEDS:]


def _get_entry_key(entry: Entry) -> tuple[str, str]:
    """Return a key for `entry` without its start, which MPD and the daemon round differently."""
    return entry.id, entry.song.uri


def _get_local_songs(entries: Iterable[Entry]) -> list[Song]:
    return [entry.song for entry in entries if not entry.song.is_stream]
