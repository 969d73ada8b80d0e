"""Recent protocol events, for clients that ask what has happened since a cursor."""

import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import batched, islice
from typing import Any

from timbrel.formats.user_events import decode_value
from timbrel.storage.database.connections import Database
from timbrel.storage.user_data import stored_playlists

_MAX_EVENTS = 10_000
_PAGE_SIZE = 1000
_MAX_CHANGES_PER_EVENT = 1000


class EventFeed:
    """A bounded log. A client that falls behind is told so, and costs no memory."""

    def __init__(self) -> None:
        self.on_publish: Callable[[], None] = lambda: None
        self._events: deque[dict[str, Any]] = deque(maxlen=_MAX_EVENTS)
        self._lock = threading.Lock()
        # Starting from the clock makes a cursor from before a restart too old, as it is.
        self.cursor = time.time_ns() // 1000

    def publish_event(self, event_type: str, **fields: object) -> None:
        """Append an event of `event_type` with `fields`."""
        with self._lock:
            self._events.append({"type": event_type, **fields})
            self.cursor += 1
        self.on_publish()

    def publish_changes(self, database: Database) -> None:
        """Publish what the last transaction on `database` changed."""
        changes = database.change_collector.changes
        for data, is_undone in changes["tags"]:
            edit = decode_value("tag_edit", data)
            self.publish_event("tags", tag=edit.name, into=edit.new_name, undone=bool(is_undone))
        for batch in batched(changes["labels"], _MAX_CHANGES_PER_EVENT, strict=False):
            track_ids, tag_names = (sorted(set(column)) for column in zip(*batch, strict=True))
            self.publish_event("labels", tracks=track_ids, tags=tag_names)
        for batch in batched(changes["metadata"], _MAX_CHANGES_PER_EVENT, strict=False):
            self.publish_event("metadata", tracks=[track_id for track_id, _ in batch])
        for playlist_id, _ in changes["playlist"]:
            saved = stored_playlists.find_playlist(database.db, playlist_id)
            revision = stored_playlists.get_playlist_revision(database.db, playlist_id)
            name = saved and saved.name
            self.publish_event("playlist", playlist=playlist_id, name=name, revision=revision)

    def get_events_after(self, cursor: int) -> dict[str, Any]:
        """Return the result of the `events` operation for `cursor`."""
        with self._lock:
            oldest = self.cursor - len(self._events)
            has_missed = not oldest <= cursor <= self.cursor
            start = 0 if has_missed else cursor - oldest
            events = list(islice(self._events, start, start + _PAGE_SIZE))
        return {"events": events, "cursor": oldest + start + len(events), "missed": has_missed}
