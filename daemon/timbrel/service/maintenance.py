"""Deciding when to train, refit and rebuild, and running those jobs in the builder process."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from timbrel.index.derived_files import CorruptFileError, SavedIndex
from timbrel.learning.search_space import MAX_FIT_TRACKS, MIN_FIT_TRACKS
from timbrel.service.indexer import Indexer
from timbrel.service.job_queue import JobQueue, JobType
from timbrel.service.model_manager import ModelManager
from timbrel.service.snapshot_manager import DerivedFiles, SnapshotManager
from timbrel.service.task_support import Notifier, compute_backoff, report_fault
from timbrel.storage.catalog import tag_queries, track_states
from timbrel.storage.database.connections import Database
from timbrel.tagging import building
from timbrel.tagging.snapshot import Snapshot
from timbrel.workers.worker_pool import JobExecutor, run_job

_MIN_TRACKS_FOR_EARLY_FIT = 500
_MIN_TRACKS_WITH_RELEVANCE = 40
_MIN_ROWS_TO_COMPACT = 4000
_POLL_SECONDS = 2.0
_INITIAL_COOLDOWN_SECONDS = 15.0
"""While tracks wait, making them searchable comes before starting the builder."""
_RELEVANCE_CHECK_SECONDS = 30.0

type _Step = tuple[str, Callable[[], Awaitable[None] | None]]
"""The `activity` for status, and the job."""


@dataclass
class Maintenance:
    """Runs one background job at a time, each only once enough has changed to be worth it."""

    database: Database
    settings: building.BuildSettings
    models: ModelManager
    snapshots: SnapshotManager
    indexer: Indexer
    jobs: JobQueue
    builder: JobExecutor
    notifier: Notifier
    is_first_scan_done: bool = False
    activity: str | None = None
    fault: str | None = None

    def __post_init__(self) -> None:
        self._relevance_key = self.settings.relevance.key()

    @property
    def is_busy(self) -> bool:
        """Whether a job is running or due, and not merely waiting to be retried."""
        return self.activity is not None or (self.fault is None and bool(self._find_next_step()))

    async def run(self) -> None:
        """Work until cancelled."""
        failure_count, relevance_check_time = 0, time.monotonic() + _RELEVANCE_CHECK_SECONDS
        cooldown_end = time.monotonic() + _INITIAL_COOLDOWN_SECONDS
        while True:
            step, start_time = self._find_next_step(), time.monotonic()
            is_urgent = self._is_indexer_idle or not self.snapshots.current
            if step is None or (start_time < cooldown_end and not is_urgent):
                self.fault = None
                await self.notifier.wait(cooldown_end - start_time if step else _POLL_SECONDS)
                has_files = self.settings.relevance.path is not None
                if has_files and self._is_indexer_idle and start_time > relevance_check_time:
                    relevance_check_time = start_time + _RELEVANCE_CHECK_SECONDS
                    self._relevance_key = await asyncio.to_thread(self.settings.relevance.key)
                continue
            self.activity, job = step
            self.notifier.notify()
            try:
                if (pending := job()) is not None:
                    await pending
                self.fault, failure_count = None, 0
            except CorruptFileError:
                self.snapshots.files = None  # the next step builds them anew
            except Exception as error:
                self.fault = f"{self.activity}: {report_fault(self.database, error)}"
                failure_count += 1
                self.snapshots.remove_unused_files()
            self.activity, end_time = None, time.monotonic()
            # While tracks are being analyzed, the next job waits nine times as long as this took.
            cooldown_end = end_time + min(max(5.0, 9 * (end_time - start_time)), 600)
            self.notifier.notify()
            await asyncio.sleep(compute_backoff(failure_count))

    @property
    def _is_indexer_idle(self) -> bool:
        return self._is_backlog_known and not self.jobs.count_jobs(*JobType)

    @property
    def _is_backlog_known(self) -> bool:
        return self.is_first_scan_done and not self.indexer.is_loading_backlog

    def _find_next_step(self) -> _Step | None:
        models, files, current = self.models, self.snapshots.files, self.snapshots.current
        if self.database.damage:
            return None
        if models.serving and current is None:
            starter_files = DerivedFiles(SavedIndex(models.serving.id))
            return "loading the index", partial(self.snapshots.activate_files, starter_files)
        if models.has_new_weights:
            return "loading the weights", models.choose_target_model
        if self._is_backlog_known and not self.jobs.count_jobs(JobType.PROBE):
            if models.should_train():
                return "training a model", partial(models.train_model, self.builder)
            if models.is_changing and self._is_reencoded():
                switch = partial(models.switch_model, self._build_index, self._activate_index)
                return "switching to the new model", switch
        if models.serving is None or current is None:
            return None
        if files is None or self._should_refit_space(files.generation, current):
            return "fitting the search space", partial(self._refit_space, models.serving.id)
        # The threshold is a fraction of the index, so that all rebuilding costs a constant factor.
        tolerated_count = current.index.count // (25 if self._is_indexer_idle else 5)
        if current.index.uncompacted_count > max(_MIN_ROWS_TO_COMPACT, tolerated_count):
            return "rebuilding the forest", partial(self._compact_index, files.generation)
        if self._should_fit_tags(current):
            return "fitting tag models", partial(self._activate_index, files.generation)
        if self._is_indexer_idle and self.database.has_free_pages():
            return "returning free space", self.database.release_free_pages
        return None

    def _is_reencoded(self) -> bool:
        """A few unreadable files do not hold up the switch, but a broken plugin does."""
        failed_count = sum(job.type is JobType.REENCODE for job in self.jobs.faults)
        tolerated_count = track_states.count_by_state(self.database.db)["indexed"] // 20
        queued_count = self.jobs.count_jobs(JobType.ANALYZE, JobType.REENCODE)
        return not queued_count and failed_count <= tolerated_count

    def _should_refit_space(self, generation: SavedIndex, current: Snapshot) -> bool:
        index, fit = current.index, generation.fit
        min_count = _MIN_TRACKS_WITH_RELEVANCE if self.settings.relevance.path else MIN_FIT_TRACKS
        if index.count < min(building.get_min_fit_size(index.model), min_count):
            return False
        is_small_fit = fit.tracks < MAX_FIT_TRACKS
        if not self._is_indexer_idle:
            # Right after a start, the scan may yet show that this fit can be the last.
            may_fit_early = self.is_first_scan_done and not self.models.is_changing and is_small_fit
            return may_fit_early and index.count >= max(_MIN_TRACKS_FOR_EARLY_FIT, 2 * fit.tracks)
        tolerated_count = fit.tracks // (20 if is_small_fit else 2)
        return (
            index.revision - fit.revision > tolerated_count or fit.relevance != self._relevance_key
        )

    def _should_fit_tags(self, current: Snapshot) -> bool:
        edit_count, label_count = tag_queries.get_label_counts(self.database.db)
        tags, version, index = current.tags, current.tags.version, current.index
        if not (label_count or tags.models) or not (index.count or version.revision >= 0):
            return False
        needs_bounds = index.saved_count >= building.MIN_ROWS_FOR_BOUNDS and len(tags.weights) > 0
        return (
            edit_count - version.edits > version.labels // 100
            or index.revision - version.revision > index.count // 100
            or (needs_bounds and not current.common)
            or (self._is_indexer_idle and tags.is_selection_due)
        )

    async def _build_index(self, model_id: int) -> SavedIndex:
        has_pending = track_states.count_by_state(self.database.db)["pending"]
        relevance_key = None if has_pending and not self._is_indexer_idle else self._relevance_key
        return await run_job(
            self.builder, building.refit_index, self.settings, model_id, relevance_key
        )

    async def _refit_space(self, model_id: int) -> None:
        await self._activate_index(await self._build_index(model_id))

    async def _compact_index(self, generation: SavedIndex) -> None:
        compacted = await run_job(self.builder, building.compact_index, self.settings, generation)
        await self._activate_index(compacted)

    async def _activate_index(
        self, generation: SavedIndex, in_transaction: Callable[[], None] = lambda: None
    ) -> None:
        """Fit the tags in the space of `generation`, and make both serve."""
        old, tags_file = self.snapshots.files, None
        if tag_queries.get_label_counts(self.database.db)[1]:
            old_file = old.tags if old and old.generation.model == generation.model else None
            arguments = (self.settings, generation, old_file, self._is_indexer_idle)
            tags_file = await run_job(self.builder, building.refit_tags, *arguments)
        files = DerivedFiles(generation, tags_file, dict(self.settings.words))
        await self.snapshots.activate_files(files, in_transaction)
