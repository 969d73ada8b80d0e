"""The daemon's components under one configuration, wired together."""

import asyncio
import os
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.metadata import version
from itertools import islice
from typing import Protocol

from timbrel import protocol
from timbrel.common.errors import RequestError
from timbrel.config import Config
from timbrel.index.derived_files import DERIVED_DIRECTORY_NAME
from timbrel.index.forest import check_annoy
from timbrel.pipeline.plugin_registry import PluginRegistry
from timbrel.scanning.scanner import Scanner, ScanSettings
from timbrel.search.search_context import Reply
from timbrel.service.event_feed import EventFeed
from timbrel.service.file_writer import FileWriter
from timbrel.service.indexer import Indexer
from timbrel.service.job_queue import JobQueue, JobType
from timbrel.service.maintenance import Maintenance
from timbrel.service.model_manager import ModelManager
from timbrel.service.pretrained_models import list_pretrained_models
from timbrel.service.prober import Prober
from timbrel.service.snapshot_manager import SnapshotManager
from timbrel.service.task_support import Notifier
from timbrel.storage.catalog import directories, track_states
from timbrel.storage.database import Connection, DatabaseError
from timbrel.storage.database.connections import Database
from timbrel.tagging.building import BuildSettings
from timbrel.tagging.lexicon import load_lexicon
from timbrel.tagging.phrase_mapper import PhraseMapper
from timbrel.tagging.snapshot import Snapshot
from timbrel.tagging.text_encoder import TextEncoder
from timbrel.workers.dask_cluster import DaskCluster
from timbrel.workers.seed_cache import SeedCache
from timbrel.workers.worker_pool import IDLE_TIMEOUT_SECONDS, WORKER_NICENESS, WorkerPool

SCAN_TIMEOUT = 45.0
"""The seconds for which a request waits for a scan."""
_PROGRESS_INTERVAL = 0.5
_MAX_FAULTS = 20
_BUILDER_TIMEOUT_FACTOR = 1000
"""Training an encoder or building a forest may take hours without a heartbeat."""


class Control(Protocol):
    """What outlasts a reload of the configuration."""

    events: EventFeed
    paused: threading.Event

    def reload_config(self, added: list[bytes], removed: list[bytes]) -> None:
        """Read the configuration again, with music directories `added` and `removed`."""

    def stop_daemon(self) -> None:
        """Stop the process."""


class Daemon:
    """Runs on one asyncio loop, which owns the write connection. Its methods are thread-safe."""

    def __init__(
        self,
        config: Config,
        database: Database,
        registry: PluginRegistry,
        control: Control,
        watch: bool,
    ) -> None:
        self.database, self.control, self.events = database, control, control.events
        self.notifier, self._loop = Notifier(), asyncio.get_running_loop()
        self.roots = list(dict.fromkeys(os.path.realpath(os.fsencode(d)) for d in config.folders))
        self._version = version("timbrel")
        text_encoder = TextEncoder(config.text_encoder_directory)
        self.phrase_mapper = PhraseMapper(load_lexicon(), text_encoder)
        self._pretrained_models = list_pretrained_models(registry, text_encoder)
        self._startup_faults = [
            f"{name} failed to load: {reason}" for name, reason in registry.failures.items()
        ]
        if not (with_forest := check_annoy()):
            self._startup_faults.append(
                "Annoy gives wrong answers as compiled here; searching exactly"
            )
        plugins, timeout, state = config.plugins, config.stall_seconds, database.path.parent
        self._pools = workers, builder, self.interactive_pool = [
            WorkerPool(config.worker_count, plugins, niceness=WORKER_NICENESS, timeout=timeout),
            WorkerPool(
                1,
                plugins,
                niceness=WORKER_NICENESS,
                timeout=timeout,
                plugin_timeout_factor=_BUILDER_TIMEOUT_FACTOR,
            ),
            WorkerPool(3, plugins, timeout=timeout),  # for a seed, a map and a labeled file
        ]
        self._cluster = (
            DaskCluster(config.cluster, workers, plugins, timeout)
            if config.cluster.scheduler
            else None
        )
        settings = BuildSettings(
            database.path,
            state / DERIVED_DIRECTORY_NAME,
            self.roots,
            config.metric,
            config.words,
            with_forest,
        )
        self._models = models = ModelManager(database, config, registry)
        self.seed_cache = SeedCache(self.interactive_pool, models.kind_model, models.coverage)
        self.fact_types = {
            name: type_ for fact in models.facts for name, type_ in fact.fields.items()
        }
        self._snapshots = SnapshotManager(database, settings, self.events)
        self._jobs = jobs = JobQueue(self.notifier, control.paused.is_set)
        self.scanner = Scanner(
            ScanSettings(
                self.roots,
                os.path.realpath(os.fsencode(state)),
                config.ignore,
                config.settle_seconds,
                config.rescan_seconds,
                watch,
            ),
            lambda: directories.load_directory_states(database.get_reader()),
            lambda changes: self._call_on_loop(
                lambda: indexer.store_scan_changes(changes)
            ).result(),
            lambda: self._loop.call_soon_threadsafe(self._handle_idle_scanner),
        )
        executor = self._cluster or workers
        prober = Prober(database, executor, self.scanner.add_hint, self.roots, config.videos)
        self._indexer = indexer = Indexer(models, jobs, prober, self.notifier)
        self._maintenance = Maintenance(
            database, settings, models, self._snapshots, indexer, jobs, builder, self.notifier
        )
        self.file_writer = FileWriter(self, self.write)
        self._load_first_snapshot()
        self._status = self._compute_status()
        self.notifier.on_notify, models.on_change = self._refresh_status, self._handle_model_change

    async def run(self) -> None:
        """Work until cancelled."""
        async with asyncio.TaskGroup() as group:
            for component in (self._indexer, self._maintenance, self.file_writer, self._cluster):
                if component:
                    group.create_task(component.run())
            group.create_task(self._report_progress())

    @contextmanager
    def run_scanner(self) -> Iterator[None]:
        """Scan, and let workers run, for as long as the block lasts."""
        with ExitStack() as stack:
            for pool in self._pools:
                stack.enter_context(closing(pool))
            self.database.on_commit += [
                self._snapshots.apply_revisions,
                lambda: self.events.publish_changes(self.database),
            ]
            stack.callback(self.database.on_commit.clear)
            stack.callback(self.scanner.stop)
            self.scanner.start()
            yield

    def get_status(self) -> Reply:
        """Return the result of the `status` operation."""
        # The scanner is read first: once it is idle, the status includes what it found.
        is_scanning, status, cluster = self.scanner.is_busy, self._status, self._cluster
        faults = [
            self.database.damage,
            *self._startup_faults,
            *self.scanner.faults,
            *status["faults"],
            *self.file_writer.faults,
            *(list(cluster.faults.values()) if cluster else []),
        ]
        distinct_faults = islice(filter(None, dict.fromkeys(faults)), _MAX_FAULTS)
        return status | {
            "idle": status["idle"] and not is_scanning,
            "scanning": is_scanning,
            "models": [
                {"name": model.name, "present": model.check_presence()}
                for model in self._pretrained_models
            ],
            "paused": self.control.paused.is_set(),
            # A fault may quote a file's name, which need not be UTF-8.
            "faults": [fault.encode(errors="replace").decode() for fault in distinct_faults],
            "cluster": cluster
            and {"workers": cluster.worker_count, "analysed": cluster.analyzed_count},
        }

    def get_snapshot(self) -> Snapshot:
        """Return the current snapshot, or raise `not_ready`."""
        if (snapshot := self._snapshots.current) is None:
            raise RequestError("not_ready", "the model or the index is still being made")
        return snapshot

    def update_snapshot_cache(
        self, base: Snapshot, update: Callable[[Snapshot], Snapshot]
    ) -> Future[None]:
        """Apply `update` to the current snapshot, unless the models of `base` were replaced."""
        return self._call_on_loop(lambda: self._snapshots.update_cache(base, update))

    def write[T](self, transaction: Callable[[Connection], T]) -> T:
        """Commit `transaction`, and return its result once it is on the disk."""

        def commit_transaction() -> T:
            with self.database.write(durable=True) as db:
                self._indexer.needs_outline_check = True
                return transaction(db)

        return self._call_on_loop(commit_transaction).result()

    def identify_files(self, paths: Collection[bytes]) -> None:
        """Probe those of `paths` that are new or have changed. Raise `not_ready` on a timeout."""
        statuses = {}
        for path in paths:
            with suppress(OSError):
                if directories.needs_probe(
                    self.database.get_reader(), path, status := os.stat(path)
                ):
                    statuses[path] = status
        if statuses:
            probing = self._indexer.probe_now(statuses, self.interactive_pool)
            asyncio.run_coroutine_threadsafe(probing, self._loop).result()

    def set_paused(self, is_paused: bool) -> None:
        """Stop starting analyses, or start them again."""
        (self.control.paused.set if is_paused else self.control.paused.clear)()
        self._loop.call_soon_threadsafe(self.notifier.notify)

    def rescan_library(self, *, retry_skipped: bool) -> None:
        """Scan all music directories, and end every backoff."""
        self.scanner.request_full_scan()
        if retry_skipped:
            self.write(track_states.retry_skipped)
            self._call_on_loop(self._indexer.request_backlog_load).result()
        self._call_on_loop(self._jobs.retry_all).result()

    def _call_on_loop[T](self, function: Callable[[], T]) -> Future[T]:
        async def call_and_notify() -> T:
            try:
                return function()
            finally:
                self.notifier.notify()

        return asyncio.run_coroutine_threadsafe(call_and_notify(), self._loop)

    def _handle_idle_scanner(self) -> None:
        # Only now is it known which of the files with unfinished work are still there.
        if self.scanner.scan_count and not self._maintenance.is_first_scan_done:
            self._indexer.request_backlog_load()
            self._maintenance.is_first_scan_done = True
        self.notifier.notify()

    def _load_first_snapshot(self) -> None:
        if self._snapshots.current is None and self._models.serving is not None:
            self._snapshots.load_saved_snapshot(self._models.serving.id)

    def _handle_model_change(self) -> None:
        self._load_first_snapshot()
        self._indexer.request_backlog_load()

    async def _report_progress(self) -> None:
        """Publish changes of the status, and stop idle workers."""
        published: Reply = {}
        while True:
            if (status := self.get_status()) != published:
                self.events.publish_event("progress", status=(published := status))
            for pool in self._pools:
                pool.stop_idle_workers(IDLE_TIMEOUT_SECONDS)
            await asyncio.sleep(_PROGRESS_INTERVAL)

    def _refresh_status(self) -> None:
        try:
            self._status = self._compute_status()
        except DatabaseError as error:
            self.database.record_damage(error)

    def _compute_status(self) -> Reply:
        """Return the part of the status that only the loop's thread can read."""
        jobs, maintenance, models = self._jobs, self._maintenance, self._models
        files, serving = self._snapshots.files, models.serving
        task_faults = list(filter(None, (maintenance.fault, self._indexer.fault)))
        is_busy = jobs.count_jobs(*JobType) or self._indexer.is_busy or maintenance.is_busy
        return {
            "protocol": protocol.VERSION,
            "version": self._version,
            "pid": os.getpid(),
            **track_states.count_by_state(self.database.db),
            "refining": jobs.count_jobs(JobType.REFINE),
            "reencoding": jobs.count_jobs(JobType.REENCODE),
            "retrying": len(jobs.faults) + len(task_faults),
            "analysed": self._indexer.analyzed_count,
            "refined": self._indexer.refined_count,
            "idle": maintenance.is_first_scan_done and not is_busy,
            "activity": maintenance.activity,
            "faults": [*task_faults, *islice(jobs.faults.values(), _MAX_FAULTS)],
            "folders": [protocol.to_wire_path(root) for root in self.roots],
            "recipe": serving and serving.model.manifest.name,
            "model": serving and serving.model.hash,
            "next_model": models.target.model.hash
            if models.target and models.is_changing
            else None,
            "weights": not (models.recipe and models.recipe.lacks_all_networks),
            "metric": files and files.generation.fit.metric,
        }
