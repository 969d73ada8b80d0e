"""Keeping the automatic export and the files of saved playlists current."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from datetime import date

from timbrel.common.errors import TimbrelError
from timbrel.common.escaping import describe_error
from timbrel.playlists import m3u_files, playlist_contents
from timbrel.search.search_context import SearchContext, SearchServices
from timbrel.service.task_support import report_fault
from timbrel.storage.database import Connection
from timbrel.storage.user_data import automatic_exports, stored_playlists

_POLL_SECONDS = 1.0
_SLEEP_FACTOR = 20
"""After writing, it sleeps this many times as long as the writing took."""
_RETRY_SECONDS = 30.0


class FileWriter:
    """Writes each file again when the data that it was made from has changed."""

    def __init__(
        self, daemon: SearchServices, write: Callable[[Callable[[Connection], None]], None]
    ) -> None:
        self._daemon, self._database, self._write = daemon, daemon.database, write
        self._faults: dict[str, list[str]] = {}
        self.export_lock = threading.RLock()

    @property
    def faults(self) -> list[str]:
        return [fault for faults in list(self._faults.values()) for fault in faults]

    async def run(self) -> None:
        """Write files until cancelled. Slow playlists never delay the export."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._write_on_change("the export", self.export_user_data))
            group.create_task(
                self._write_on_change("playlists", lambda: list(self._write_playlists()))
            )

    def export_user_data(self) -> None:
        """Write an export, unless the user data is unchanged since the last."""
        with self.export_lock:
            db, state_directory = self._database.get_reader(), self._database.path.parent
            automatic_exports.export_if_changed(db, state_directory, self._write)

    async def _write_on_change(
        self, name: str, write_files: Callable[[], list[str] | None]
    ) -> None:
        """Call `write_files`, which returns its faults, after each change and to retry those."""
        written_version, retry_time = None, 0.0
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            version = (
                self._database.total_changes,
                self._daemon.get_status()["idle"],
                date.today(),
            )
            start_time = time.monotonic()
            is_retry_due = bool(self._faults.get(name)) and start_time >= retry_time
            if self._database.damage or (version == written_version and not is_retry_due):
                continue
            try:
                faults = await asyncio.to_thread(write_files)
                self._faults[name] = faults or []
            except CancelledError:  # the daemon is stopping
                return
            except Exception as error:
                self._faults[name] = [f"writing {name}: {report_fault(self._database, error)}"]
            written_version, retry_time = version, start_time + _RETRY_SECONDS
            await asyncio.sleep(_SLEEP_FACTOR * (time.monotonic() - start_time))

    def _write_playlists(self) -> Iterator[str]:
        """Write the file of each playlist that has one, and yield a message for each failure."""
        context, status = SearchContext(self._daemon, is_local=True), self._daemon.get_status()
        if status["model"] is None or status["scanning"] or not status["indexed"]:
            return
        for saved in stored_playlists.list_playlists(context.db):
            if not saved.definition.output:
                continue
            try:
                definition = playlist_contents.get_current_definition(context, saved)
                tracks = playlist_contents.get_contents(context, saved.id, definition)["tracks"]
                # Tracks may only seem to be gone, while they move or their disk is unplugged.
                may_shrink = not (status["pending"] and not status["idle"]) and bool(
                    tracks or not status["unavailable"]
                )
                m3u_files.write_playlist_file(context.db, definition, tracks, may_shrink=may_shrink)
            except (TimbrelError, OSError) as error:
                yield f"playlist `{saved.name}`: {describe_error(error)}"
