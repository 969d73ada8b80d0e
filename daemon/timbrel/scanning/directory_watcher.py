"""Translation of file system events into hints about which directories to scan."""

import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import override

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver, ObservedWatch

_HAS_CLOSE_EVENTS = sys.platform == "linux"
_WRITE_TIMEOUT_SECONDS = 30.0
"""A new file that stays open without a write for this long is treated as complete."""
# Open and read events are omitted, or the workers' own reads would trigger scans.
_EVENT_TYPES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileAttribEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirAttribEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]


class DirectoryWatcher:
    """Watches directories within the system's limits. Any event may be lost."""

    def __init__(self, add_hint: Callable[[bytes, bool], None], state_directory: bytes) -> None:
        """`add_hint` takes a directory, and whether its descendants may have changed too."""
        self.faults: dict[bytes, str] = {}
        self._add_hint, self._state_prefix = add_hint, state_directory + b"/"
        self._observer: BaseObserver | None = None
        self._watches: dict[tuple[bytes, bytes], ObservedWatch | None] = {}
        self._lock = threading.Lock()
        self._open_files: dict[bytes, tuple[float, bool]] = {}
        """For each new file that is still open: its last event's time, and if it was written to."""

    def update_watches(self, targets: Mapping[bytes, bytes]) -> bool:
        """Watch exactly `targets`, which maps real to library paths. Return whether any is new."""
        if self._observer is None:
            self._observer = Observer()
            self._observer.start()
        for target in self._watches.keys() - targets.items():
            if (watch := self._watches.pop(target)) is not None:
                with suppress(KeyError, OSError):
                    self._observer.unschedule(watch)
        new_targets = targets.items() - self._watches.keys()
        for real_path, library_path in new_targets:
            self._watches[real_path, library_path] = None
            try:
                self._watches[real_path, library_path] = self._observer.schedule(
                    _PathMappingHandler(real_path, library_path, self._handle_event),
                    os.fsdecode(real_path),
                    recursive=True,
                    event_filter=_EVENT_TYPES,
                )
            except FileNotFoundError:
                continue
            except (OSError, RecursionError) as error:
                cause = getattr(error, "strerror", None) or error
                self.faults[library_path] = f"cannot be watched, only rescanned: {cause}"
        return bool(new_targets)

    @property
    def is_alive(self) -> bool:
        """False if one of its threads has died."""
        threads = [self._observer, *self._observer.emitters] if self._observer else []
        return all(thread.is_alive() for thread in threads)

    def stop(self) -> None:
        """Remove all watches. The next `update_watches` starts a new observer."""
        if self._observer is not None:
            with suppress(OSError):
                self._observer.stop()
        self._observer, self._watches, self.faults = None, {}, {}
        with self._lock:
            self._open_files.clear()  # their close events would never arrive

    def get_open_file_names(self, directory: bytes) -> set[bytes]:
        """Return the names of new files in `directory` that were written to and not yet closed."""
        if not (files := self._open_files):
            return set()
        with self._lock:
            min_time = time.monotonic() - _WRITE_TIMEOUT_SECONDS
            # The dictionary is ordered by time.
            while files and files[oldest_path := next(iter(files))][0] < min_time:
                del files[oldest_path]
            paths = [path for path, (_, is_written) in files.items() if is_written]
        return {name for parent, name in map(os.path.split, paths) if parent == directory}

    def _handle_event(self, event: events.FileSystemEvent, path: bytes) -> None:
        if path.startswith(self._state_prefix):
            return
        if event.is_directory:
            self._add_hint(path, True)
        elif _HAS_CLOSE_EVENTS:
            with self._lock:
                was_open = self._open_files.pop(path, None) is not None
                if event.event_type == "created" or (was_open and event.event_type == "modified"):
                    self._open_files[path] = (time.monotonic(), event.event_type == "modified")
        self._add_hint(os.path.dirname(path), False)


class _PathMappingHandler(events.FileSystemEventHandler):
    """Passes each event to `callback`, with its paths under `library_path`."""

    def __init__(
        self,
        real_path: bytes,
        library_path: bytes,
        callback: Callable[[events.FileSystemEvent, bytes], None],
    ) -> None:
        self._real_path, self._library_path, self._callback = real_path, library_path, callback

    @override
    def dispatch(self, event: events.FileSystemEvent) -> None:
        for path in map(os.fsencode, filter(None, (event.src_path, event.dest_path))):
            self._callback(event, self._library_path + path.removeprefix(self._real_path))
