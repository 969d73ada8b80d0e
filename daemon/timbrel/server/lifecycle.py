"""Starting a daemon, reloading its configuration, and stopping it cleanly."""

import asyncio
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, closing, suppress
from copy import replace
from pathlib import Path
from typing import Any

import msgspec
import platformdirs

from timbrel.common.errors import TimbrelError
from timbrel.common.file_paths import is_within
from timbrel.common.locking import acquire_exclusive_lock
from timbrel.config import Config
from timbrel.pipeline.kind_classifier import KindModel
from timbrel.pipeline.plugin_registry import PluginRegistry
from timbrel.protocol import get_default_endpoint
from timbrel.search.search_context import Reply, SearchContext
from timbrel.search.text_query import check_definitions
from timbrel.server.curve_keys import CurveKeys
from timbrel.server.dispatcher import Dispatcher
from timbrel.server.transport import Transport
from timbrel.service.daemon import Daemon
from timbrel.service.event_feed import EventFeed
from timbrel.service.model_manager import load_configured_model
from timbrel.storage.catalog.directories import list_directories
from timbrel.storage.database import Connection, DatabaseError
from timbrel.storage.database.backups import DatabaseDamagedError, is_corruption_error
from timbrel.storage.database.connections import DATABASE_FILE_NAME, Database
from timbrel.storage.database.settings import get_setting, set_setting

logger = logging.getLogger(__name__)

_MAX_DIRECTORY_DEPTH = 2048
_STOP_DELAY = 0.2
"""The seconds that the reply to `stop` has in which to leave."""

type ForegroundTask = Callable[[Callable[[], Daemon]], Coroutine[Any, Any, None]]
"""Runs beside the daemon, which stops when it returns. Its argument returns the current daemon."""


def run_daemon(load_config: Callable[[], Config], task: ForegroundTask, *, watch: bool) -> Reply:
    """Run a daemon until `task` returns or it is stopped, and return its last status."""
    os.umask(0o077)
    # A query releases the GIL many times, and each time may wait this long to get it back.
    sys.setswitchinterval(0.0002)
    sys.setrecursionlimit(_MAX_DIRECTORY_DEPTH + 1000)  # the watcher walks directories recursively
    state = (config := load_config()).create_state_directory()
    _provide_numba_cache(state)
    try:
        with (
            acquire_exclusive_lock(state / "lock", f"the state {state}"),
            closing(Database(state / DATABASE_FILE_NAME)) as database,
        ):
            return asyncio.run(_Supervisor(load_config, config, database, watch).serve(task))
    except DatabaseError as error:
        if is_corruption_error(error):
            raise DatabaseDamagedError(state / DATABASE_FILE_NAME, error) from None
        raise TimbrelError(f"{state / DATABASE_FILE_NAME}: {error}") from None


class _Supervisor:
    """Holds the socket open while one `Daemon` replaces another."""

    def __init__(
        self, load_config: Callable[[], Config], config: Config, database: Database, watch: bool
    ) -> None:
        self.events, self.paused = EventFeed(), threading.Event()
        self._load_config, self._initial_config = load_config, config
        self._words = config.words
        self._database, self._watch, self._scanner_stack = database, watch, ExitStack()

    async def serve(self, task: ForegroundTask) -> Reply:
        self._loop, self._reload_lock = asyncio.get_running_loop(), asyncio.Lock()
        self._stopped: asyncio.Future[None] = self._loop.create_future()
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(signal_number, self._finish)
        self._loop.add_signal_handler(signal.SIGHUP, self._handle_hangup)
        config = self._initial_config
        config = replace(config, folders=config.folders + self._load_added_directories())
        _check_directories(config, self._database.db)
        daemon = Daemon(config, self._database, PluginRegistry(config.plugins), self, self._watch)
        self._database.start_integrity_check()  # not earlier, or damage would abort the start
        endpoint = config.endpoint or get_default_endpoint()
        self._dispatcher = dispatcher = Dispatcher(daemon, is_local=endpoint.startswith("ipc://"))
        transport = Transport(dispatcher, endpoint, CurveKeys(config.state_directory))
        with transport.serve_requests(), self._scanner_stack:
            logger.info("listening on %s", endpoint)
            self._start_daemon(daemon)
            foreground = asyncio.create_task(task(lambda: dispatcher.daemon))
            foreground.add_done_callback(self._finish)
            try:
                await self._stopped
                with suppress(TimbrelError, OSError, DatabaseError):  # the next start retries
                    await asyncio.to_thread(dispatcher.daemon.file_writer.export_user_data)
                return dispatcher.daemon.get_status()
            finally:
                foreground.cancel()
                self._daemon_task.cancel()
                await asyncio.wait([foreground, self._daemon_task])

    def stop_daemon(self) -> None:
        self._loop.call_soon_threadsafe(lambda: self._loop.call_later(_STOP_DELAY, self._finish))

    def reload_config(self, added: list[bytes], removed: list[bytes]) -> None:
        paths = ([os.fsdecode(os.path.realpath(p)) for p in group] for group in (added, removed))
        asyncio.run_coroutine_threadsafe(self._replace_daemon(*paths), self._loop).result()

    def _start_daemon(self, daemon: Daemon) -> None:
        self._dispatcher.daemon = daemon
        for fault in daemon.get_status()["faults"]:
            logger.warning("%s", fault)
        self._scanner_stack.enter_context(daemon.run_scanner())
        self._daemon_task = asyncio.create_task(daemon.run())
        self._daemon_task.add_done_callback(self._finish)

    def _finish(self, task: asyncio.Task[None] | None = None) -> None:
        """End `serve`, with the error of `task` if it failed."""
        if self._stopped.done() or (task and task.cancelled()):
            return
        error = task and task.exception()
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        self._stopped.set_exception(error) if error else self._stopped.set_result(None)

    def _handle_hangup(self) -> None:
        def log_failure(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                logger.warning("keeping the old configuration: %s", error)

        asyncio.create_task(self._replace_daemon([], [])).add_done_callback(log_failure)

    async def _replace_daemon(self, added: list[str], removed: list[str]) -> None:
        async with self._reload_lock:
            for directory in added:
                if not await asyncio.to_thread(os.path.isdir, directory):
                    raise TimbrelError(f"{directory} is not a folder")
            if unknown := set(removed) - set(map(os.fsdecode, self._dispatcher.daemon.roots)):
                raise TimbrelError(f"{unknown.pop()} is not one of the music folders")
            config, initial = self._load_config(), self._initial_config
            if configured := set(removed).intersection(map(os.path.realpath, config.folders)):
                raise TimbrelError(
                    f"{min(configured)} would return at the next start: remove it from `folders` "
                    "in config.toml and run `timbrel reload`, or, if it is an argument of "
                    "`timbreld run`, restart the daemon without it"
                )
            if (config.state, config.endpoint) != (initial.state, initial.endpoint):
                raise TimbrelError("a change of `state` or `endpoint` takes a restart")
            added = [
                d for d in dict.fromkeys(self._load_added_directories() + added) if d not in removed
            ]
            config = replace(config, folders=config.folders + added)
            _check_directories(config, self._database.db)
            KindModel.load(config.kind_model, registry := PluginRegistry(config.plugins))
            load_configured_model(config, registry)
            if config.words != self._words:
                context = SearchContext(self._dispatcher.daemon, is_local=True)
                await asyncio.to_thread(check_definitions, context, config.words)
            with self._database.write(durable=True) as db:
                set_setting(
                    db, "added_folders", msgspec.msgpack.encode(list(map(os.fsencode, added)))
                )
            self._daemon_task.cancel()
            await asyncio.wait([self._daemon_task])
            self._scanner_stack.close()
            try:
                self._start_daemon(Daemon(config, self._database, registry, self, self._watch))
            except Exception as error:
                self._stopped.set_exception(error)
                raise
            self._words = config.words
            logger.info("reloaded the configuration")

    def _load_added_directories(self) -> list[str]:
        data = get_setting(self._database.db, "added_folders")
        return list(map(os.fsdecode, msgspec.msgpack.decode(data))) if data else []


def _check_directories(config: Config, db: Connection) -> None:
    """A missing music directory may be an unplugged disk; if none was ever found, it is a typo."""
    roots = [os.path.realpath(os.fsencode(directory)) for directory in config.folders]
    if not roots:
        raise TimbrelError("name a music folder, or set `folders` in config.toml")
    if os.path.realpath(os.fsencode(config.state_directory)) in roots:
        raise TimbrelError("the state folder may be inside a music folder, but not be one")

    def is_in_library(path: bytes) -> bool:
        return any(is_within(path, root) for root in roots)

    missing = [directory for directory in config.folders if not os.path.isdir(directory)]
    is_all_missing = len(missing) == len(roots)
    if is_all_missing and not any(map(is_in_library, list_directories(db, present_only=False))):
        raise TimbrelError(f"{missing[0]} is not a folder")
    for directory in missing:
        logger.warning("%s is not there; its tracks are unavailable until it is", directory)
    dropped = (path for path in list_directories(db, present_only=True) if not is_in_library(path))
    if path := next(dropped, None):
        logger.warning(
            "%s is not among the music folders now, so its tracks are unavailable; their labels "
            "are kept, and `timbrel folders --add` brings them back",
            os.fsdecode(path),
        )


def _provide_numba_cache(state_directory: Path) -> None:
    """Numba refuses to run if it can write neither beside its source nor in the user's home."""
    with suppress(OSError, RuntimeError):  # RuntimeError: there is no home directory
        if os.access(platformdirs.user_cache_path("numba", ensure_exists=True), os.W_OK):
            return
    os.environ.setdefault("NUMBA_CACHE_DIR", str(state_directory / "kernels"))
