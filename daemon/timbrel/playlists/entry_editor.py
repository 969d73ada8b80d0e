"""Turning insertions, moves and removals into the entry events of one playlist."""

from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Sequence

from timbrel.common.errors import RequestError
from timbrel.formats.user_events import Entry, Event
from timbrel.protocol import MAX_COUNT
from timbrel.storage.catalog.track_queries import TrackSubject
from timbrel.storage.database import Connection
from timbrel.storage.user_data import event_log, stored_playlists

_MIN_POSITION_GAP = 1e-6


class EntryEditor:
    """Edits the entries with one role, and collects an event for each entry that changes.

    An entry has a fractional position, so an edit leaves all other entries untouched.
    """

    def __init__(self, db: Connection, playlist_id: int, role: str = "tracks") -> None:
        self._db, self._key_prefix = db, (playlist_id, role)
        entries = stored_playlists.get_entries(db, playlist_id, role, include_removed=True)
        self._entries = {stored_playlists.get_entry_id(entry): entry for entry in entries}
        self._positions = [entry.value.position for entry in entries]
        self._next_id = max([event_log.get_next_time(db), *self._entries]) + 1
        self._changed_ids: dict[int, None] = {}

    def get_events(self) -> list[Event]:
        """Return the events for all edits so far."""
        if sum(not entry.value.is_removed for entry in self._entries.values()) > MAX_COUNT:
            raise RequestError("too_large", f"a playlist may have {MAX_COUNT:,} tracks")
        return [self._entries[entry_id] for entry_id in self._changed_ids]

    def insert_entries(self, subjects: Sequence[TrackSubject], before: int | None) -> list[int]:
        """Add `subjects` before the entry `before`, or at the end. Return the new entry IDs."""
        positions = self._allocate_positions(len(subjects), before)
        return [self._add_entry(*pair) for pair in zip(subjects, positions, strict=True)]

    def move_entry(self, entry_id: int, before: int | None, revision: int | None) -> None:
        """Move an entry as `insert_entries` adds one, unless it has changed since `revision`."""
        entry = self._get_entry(entry_id)
        is_stale = (
            revision is not None
            and entry_id not in self._changed_ids
            and stored_playlists.get_entry_revision(self._db, entry) > revision
        )
        if is_stale or entry.value.is_removed:
            message = f"entry {entry_id} has been moved or removed meanwhile; nothing was changed"
            raise RequestError("conflict", message)
        self._set_value(entry_id, Entry(self._allocate_positions(1, before)[0]))

    def remove_entry(self, entry_id: int) -> None:
        """Remove an entry. Its position stays, since another client may insert before it."""
        self._set_value(entry_id, self._get_entry(entry_id).value._replace(is_removed=True))

    def replace_entries(self, subjects: Sequence[TrackSubject]) -> None:
        """Make `subjects` the only entries. Existing ones are reused, to keep the log small."""
        entries = sorted(self._entries.values(), key=lambda entry: (entry.value, entry.key))
        current = [(entry.recording, entry.path) for entry in entries if not entry.value.is_removed]
        if current == [(subject.recording, subject.path) for subject in subjects]:
            return
        reusable_ids: dict[object, deque[int]] = defaultdict(deque)
        for entry_id, entry in self._entries.items():
            reusable_ids[entry.recording, entry.path].append(entry_id)
        for subject, position in zip(
            subjects, self._allocate_positions(len(subjects), None), strict=True
        ):
            if entry_ids := reusable_ids[subject.recording, subject.path]:
                self._set_value(entry_ids.popleft(), Entry(position))
            else:
                self._add_entry(subject, position)
        for entry_ids in reusable_ids.values():
            for entry_id in entry_ids:
                self.remove_entry(entry_id)

    def _get_entry(self, entry_id: int) -> Event:
        if entry_id not in self._entries:
            message = f"the playlist has no entry {entry_id}; nothing was changed"
            raise RequestError("conflict", message)
        return self._entries[entry_id]

    def _add_entry(self, subject: TrackSubject, position: float) -> int:
        entry_id, self._next_id = self._next_id, self._next_id + 1
        self._entries[entry_id] = stored_playlists.create_entry_event(
            (*self._key_prefix, entry_id), position, subject.recording, subject.path
        )
        self._changed_ids[entry_id] = None
        return entry_id

    def _set_value(self, entry_id: int, value: Entry) -> None:
        if self._entries[entry_id].value != value:
            self._entries[entry_id] = self._entries[entry_id]._replace(value=value)
            self._changed_ids[entry_id] = None

    def _allocate_positions(self, count: int, before: int | None) -> list[float]:
        """Return `count` unused positions, just before the entry `before` or after all others."""
        if before is None:
            low, step = self._positions[-1] if self._positions else -1.0, 1.0
        else:
            high = self._get_entry(before).value.position
            index = bisect_left(self._positions, high)
            low = self._positions[index - 1] if index else high - count - 1
            step = (high - low) / (count + 1)
            # Entries that were merged from two libraries may share a position.
            if step < _MIN_POSITION_GAP or self._positions[index + 1 : index + 2] == [high]:
                self._renumber_entries()
                return self._allocate_positions(count, before)
        positions = [low + step * number for number in range(1, count + 1)]
        for position in positions:
            insort(self._positions, position)
        return positions

    def _renumber_entries(self) -> None:
        ordered = sorted(self._entries.items(), key=lambda pair: (pair[1].value[0], pair[1].key))
        self._positions = [float(index) for index in range(len(ordered))]
        for position, (entry_id, entry) in zip(self._positions, ordered, strict=True):
            self._set_value(entry_id, entry.value._replace(position=position))
