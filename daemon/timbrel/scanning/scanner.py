"""The thread that scans the music directories: at startup, on hints, and periodically."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass

from more_itertools import constrained_batches

from timbrel.common.file_version import FileVersion
from timbrel.formats.directory_listing import DirectoryListing, DirectoryState
from timbrel.scanning.directory_reader import WriteDebouncer, find_audio_files
from timbrel.scanning.directory_tree import DirectoryChange, DirectoryTree
from timbrel.scanning.directory_watcher import DirectoryWatcher
from timbrel.scanning.file_filters import IgnorePatterns

logger = logging.getLogger(__name__)

_DEBOUNCE_SECONDS = 0.2
_POLL_SECONDS = 2.0
_RETRY_SECONDS = 5.0
_MAX_BATCH_COST = 500
"""A file costs 1, and a directory 5."""
_MIN_IDLE_TO_CPU_RATIO = 200
"""Periodic scans of a huge library are spaced out, to use at most 0.5% of a core."""


@dataclass(frozen=True)
class ScanSettings:
    """What to scan, and how often. Paths are real and absolute."""

    roots: Sequence[bytes]
    state_directory: bytes
    """It is never scanned, even if it is under a root."""
    ignore_patterns: Sequence[str]
    settle_seconds: float
    rescan_seconds: float
    watch: bool


class Scanner:
    """Reports how the music directories differ from their stored state."""

    def __init__(
        self,
        settings: ScanSettings,
        load_directories: Callable[[], Mapping[bytes, DirectoryState]],
        store_changes: Callable[[list[DirectoryChange]], None],
        on_idle: Callable[[], object],
    ) -> None:
        """The callbacks run on the scanner's thread. `store_changes` blocks until it commits."""
        self.scan_count = 0
        """The number of completed full scans."""
        self._settings, self._on_idle = settings, on_idle
        self._load_directories, self._store_changes = load_directories, store_changes
        self._watcher = DirectoryWatcher(self.add_hint, settings.state_directory)
        self._tree = DirectoryTree(
            settings.roots,
            settings.state_directory,
            IgnorePatterns(settings.ignore_patterns),
            WriteDebouncer(settings.settle_seconds),
            self._watcher.get_open_file_names,
        )
        self._condition = threading.Condition()
        self._last_scan_start = self._next_scan_time = 0.0
        """Monotonic times of the last completed full scan's start, and of the next periodic one."""
        self._hints: dict[bytes, bool] = {}
        """For each directory to scan, whether to scan it recursively."""
        self._pending_batch: list[DirectoryChange] = []
        """The last batch given to `store_changes`, which may still be queued for another thread."""
        self._is_scan_requested = self._is_working = True
        self._fault: str | None = None
        self._root_inodes: list[tuple[int, int] | None] = []
        self._wake_event, self._stop_event = threading.Event(), threading.Event()

    @property
    def is_busy(self) -> bool:
        """Whether a scan is requested or running, or some file has not settled."""
        return bool(
            self._is_scan_requested
            or self._hints
            or self._is_working
            or self._tree.unsettled_directories
        )

    @property
    def faults(self) -> list[str]:
        """The errors that prevent directories from being read or watched."""
        errors = self._watcher.faults | self._tree.faults
        messages = [f"{path.decode(errors='replace')}: {error}" for path, error in errors.items()]
        return [self._fault, *messages] if self._fault else messages

    def start(self) -> None:
        """Start the thread, and with it the first full scan."""
        # A daemon thread, since a dead mount can block it indefinitely.
        threading.Thread(target=self._run_loop, name="scanner", daemon=True).start()

    def stop(self) -> None:
        """Abort the scan. If called on the thread that stores changes, no more are stored."""
        with self._condition:
            self._stop_event.set()
            self._pending_batch.clear()
        self._wake_event.set()

    def add_hint(self, directory: bytes, is_recursive: bool = False) -> None:
        """Request a scan of `directory`, and of its descendants if `is_recursive`."""
        with self._condition:
            self._hints[directory] = is_recursive or self._hints.get(directory, False)
        self._wake_event.set()

    def request_full_scan(self) -> None:
        """Request a scan of all roots."""
        self._is_scan_requested = True
        self._wake_event.set()

    def wait_for_scan(self, start_new: bool, timeout: float) -> bool:
        """Wait for the first full scan, or a new one if `start_new`. On timeout, return False."""
        with self._condition:
            min_start = time.monotonic() if start_new else 0.0
            if start_new:
                self.request_full_scan()
            return self._condition.wait_for(lambda: self._last_scan_start > min_start, timeout)

    def find_excluded_files(self) -> Iterator[FileVersion]:
        """Yield the audio files that scans exclude, and the paths that they cannot read."""
        paths = [path for paths in self._tree.excluded_paths.copy().values() for path in paths]
        return find_audio_files(paths, self._settings.roots)

    def _run_loop(self) -> None:
        while not self._stop_event.is_set():
            try:
                self._scan_once()
                self._fault = None
            except Exception as error:
                if self._stop_event.is_set():
                    break
                self._fault = f"the scan failed, and will be retried: {error}"
                self._is_scan_requested = True
                logger.warning("%s", self._fault)
                self._stop_event.wait(_RETRY_SECONDS)
            self._is_working = False
            self._on_idle()
            timeout = _DEBOUNCE_SECONDS if self._tree.unsettled_directories else _POLL_SECONDS
            is_woken = self._wake_event.wait(min(timeout, self._settings.rescan_seconds))
            if is_woken and not self._is_scan_requested:
                self._stop_event.wait(_DEBOUNCE_SECONDS)
            self._wake_event.clear()
        self._watcher.stop()

    def _scan_once(self) -> None:
        tree = self._tree
        with self._condition:
            self._is_working = self.is_busy
            hints, self._hints = self._hints, {}
            is_requested, self._is_scan_requested = self._is_scan_requested, False
            start_time = time.monotonic()
        if not self.scan_count:
            tree.stored_states = dict(self._load_directories())
        root_inodes = [_get_inode(root) for root in tree.roots]
        if root_inodes != self._root_inodes or not self._watcher.is_alive:
            # Watches end silently when their disk is unmounted, and a remount restores none.
            self._root_inodes, is_requested = root_inodes, True
            self._restart_watcher()
        if is_requested or time.monotonic() >= self._next_scan_time:
            cpu_start = time.thread_time()
            has_changes = self._report_changes(tree.walk_all())
            missed_events = has_changes and not (is_requested or hints or self._hints)
            cpu_seconds = time.thread_time() - cpu_start
            delay = 0 if missed_events else _MIN_IDLE_TO_CPU_RATIO * cpu_seconds
            self._next_scan_time = time.monotonic() + max(self._settings.rescan_seconds, delay)
            with self._condition:
                self.scan_count, self._last_scan_start = self.scan_count + 1, start_time
                self._condition.notify_all()
            if missed_events:
                self._restart_watcher()
        else:
            hints = dict.fromkeys(tree.unsettled_directories, False) | hints
            self._report_changes(tree.walk_hinted(hints))
        if self._settings.watch and self._watcher.update_watches(tree.watch_targets):
            # The walk discovers linked directories, so they were walked before they were watched.
            for path in set(tree.watch_targets.values()) - set(tree.roots):
                self.add_hint(path, True)

    def _restart_watcher(self) -> None:
        if self._settings.watch:
            self._watcher.stop()
            self._watcher.update_watches(self._tree.watch_targets)

    def _report_changes(self, changes: Iterable[DirectoryChange]) -> bool:
        """Store `changes` in batches, and return whether there were any."""
        has_changes = False
        for batch in constrained_batches(changes, _MAX_BATCH_COST, get_len=_get_cost, strict=False):
            has_changes = self._is_working = True
            with self._condition:
                self._raise_if_stopped()
                self._pending_batch = list(batch)
            self._store_changes(self._pending_batch)
            self._raise_if_stopped()
            for change in batch:
                self._tree.mark_stored(change)
        return has_changes

    def _raise_if_stopped(self) -> None:
        if self._stop_event.is_set():
            raise CancelledError


def _get_cost(change: DirectoryChange) -> int:
    return 5 + (len(change.stat_signatures) if isinstance(change, DirectoryListing) else 0)


def _get_inode(path: bytes) -> tuple[int, int] | None:
    try:
        stat_result = os.stat(path)
    except OSError:
        return None
    return stat_result.st_dev, stat_result.st_ino
