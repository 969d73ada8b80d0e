"""Working through the backlog: the results that are required, less those that are stored."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import replace
from typing import NamedTuple

from timbrel.common.errors import PluginError, RequestError, TimbrelError, UnreadableError
from timbrel.formats.directory_listing import DirectoryListing
from timbrel.pipeline.excerpts import Coverage
from timbrel.pipeline.extractors import OUTLINE_KEY, TrackAnalysis, compute_fact_key
from timbrel.pipeline.model_file import Model
from timbrel.scanning.directory_tree import DirectoryChange
from timbrel.service.job_queue import Job, JobQueue, JobType
from timbrel.service.model_manager import ModelManager
from timbrel.service.prober import Prober
from timbrel.service.task_support import Notifier, compute_backoff, report_fault
from timbrel.storage.analysis import analysis_results, backlog, copy_detection
from timbrel.storage.catalog import directories
from timbrel.storage.database import Connection
from timbrel.storage.database.migrations.outline_backlog import find_recordings_needing_outline
from timbrel.workers.track_analysis import AnalysisJob, analyze_track
from timbrel.workers.worker_context import FileChangedError
from timbrel.workers.worker_pool import JobExecutor

_FINGERPRINT_BATCH_SIZE = 100
_PROBE_TIMEOUT = 30.0


class _MissingResults(NamedTuple):
    """What a recording needs next."""

    job_type: JobType
    model: Model
    coverages: dict[int, Coverage]
    """The required coverage of each missing result, by extractor key."""
    is_first_analysis: bool


class Indexer:
    """Keeps the workers of `prober` busy with `jobs`, and stores their results."""

    def __init__(
        self, models: ModelManager, jobs: JobQueue, prober: Prober, notifier: Notifier
    ) -> None:
        self.analyzed_count = self.refined_count = 0
        self.fault: str | None = None
        self.needs_outline_check = False
        """Whether to look again for recordings that need format 1's fingerprint."""
        self._database, self._models, self._jobs = prober.database, models, jobs
        self._prober, self._notifier = prober, notifier
        self._copy_detector = copy_detection.CopyDetector()
        self._requested_backlog_version = self._loaded_backlog_version = 0
        self._recordings_needing_outline: set[int] = set()

    @property
    def is_loading_backlog(self) -> bool:
        return self._loaded_backlog_version != self._requested_backlog_version

    @property
    def is_busy(self) -> bool:
        """Whether it has work besides the queue, and is not merely waiting to retry that."""
        return self.fault is None and (
            self.is_loading_backlog
            or self.needs_outline_check
            or copy_detection.has_uncompared_fingerprints(self._database.db)
        )

    def store_scan_changes(self, changes: list[DirectoryChange]) -> None:
        """Store the `changes` that a scan found, and queue the work that follows from them."""
        directory_ids = []
        with self._database.write() as db:
            for change in changes:
                if isinstance(change, DirectoryListing):
                    directory_ids.append(directories.apply_listing(db, change))
                else:
                    directories.apply_missing_directory(db, change)
        self.needs_outline_check, results_hash = True, self._models.required_results_hash
        for directory_id in directory_ids:
            self._jobs.add_jobs(JobType.PROBE, backlog.find_unprobed_files(db, directory_id))
            self._queue_analyses(
                backlog.find_unfinished_recordings(db, results_hash, directory_id=directory_id)
            )

    def request_backlog_load(self) -> None:
        """Have everything that the database shows as unfinished queued."""
        self._requested_backlog_version += 1

    async def probe_now(
        self, statuses: Mapping[bytes, os.stat_result], executor: JobExecutor
    ) -> None:
        """Probe the files of `statuses` in `executor`, ahead of the queue and despite a pause."""
        with self._database.write() as db:
            for path, status in statuses.items():
                directories.request_probe(db, path, status)
        self._jobs.add_jobs(JobType.PROBE, statuses)  # which retries any that fail here
        prober, deadline = (
            replace(self._prober, executor=executor),
            time.monotonic() + _PROBE_TIMEOUT,
        )
        for index, path in enumerate(statuses):
            if time.monotonic() > deadline:
                message = f"{len(statuses) - index:,} files are still being read; nothing was saved"
                raise RequestError("not_ready", message)
            with suppress(TimbrelError, OSError, FileChangedError):
                await self._probe_file(path, prober)
            self._notifier.notify()

    async def run(self) -> None:
        """Work until cancelled. One job more than there are workers keeps them from waiting."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._run_local_steps())
            while True:
                job = await self._jobs.take_job(lambda: self._prober.executor.size + 1)
                group.create_task(self._run_job(job))

    async def _run_local_steps(self) -> None:
        failure_count = 0
        while True:
            try:
                has_worked, self.fault, failure_count = await self._run_local_step(), None, 0
            except Exception as error:
                self.fault = report_fault(self._database, error)
                has_worked, failure_count = True, failure_count + 1
            if has_worked:
                self._notifier.notify()
                await asyncio.sleep(compute_backoff(failure_count))
            else:
                await self._notifier.wait()

    async def _run_local_step(self) -> bool:
        """Do one piece of the work that needs no worker. Return whether there was any."""
        db, version = self._database.db, self._requested_backlog_version
        if self.is_loading_backlog:
            results_hash = self._models.required_results_hash
            recordings_by_type = await asyncio.to_thread(self._classify_backlog, results_hash)
            self._jobs.add_jobs(JobType.PROBE, backlog.find_unprobed_files(db))
            for job_type in JobType:
                self._jobs.add_jobs(job_type, recordings_by_type[job_type])
            if recordings_by_type[None] and version == self._requested_backlog_version:
                with self._database.write():
                    backlog.mark_finished(db, recordings_by_type[None], results_hash)
            self._loaded_backlog_version, self.needs_outline_check = version, True
        elif copy_detection.has_uncompared_fingerprints(db):
            with self._database.write():
                self._copy_detector.compare_fingerprints(db, _FINGERPRINT_BATCH_SIZE)
        elif self.needs_outline_check and not self._jobs.count_jobs(JobType.ANALYZE, JobType.PROBE):
            self.needs_outline_check = False
            self._recordings_needing_outline = find_recordings_needing_outline(db)
            self._queue_analyses(self._recordings_needing_outline)
        else:
            return False
        return True

    def _classify_backlog(self, results_hash: int) -> dict[JobType | None, list[int]]:
        """Return the unfinished recordings by the job that they need. None needs no job."""
        db, recordings_by_type = self._database.get_reader(), defaultdict(list)
        for recording in backlog.find_unfinished_recordings(db, results_hash):
            missing = self._find_missing_results(db, recording)
            recordings_by_type[missing and missing.job_type].append(recording)
        return recordings_by_type

    def _queue_analyses(self, recordings: Iterable[int]) -> None:
        for recording in recordings:
            if missing := self._find_missing_results(self._database.db, recording):
                self._jobs.add_jobs(missing.job_type, [recording])

    def _find_missing_results(self, db: Connection, recording: int) -> _MissingResults | None:
        models, stored = self._models, analysis_results.get_coverages(db, recording)
        serving, target = models.model_for_new_tracks, models.target and models.target.model
        required = models.required_coverages | (
            {OUTLINE_KEY: Coverage.WHOLE} if recording in self._recordings_needing_outline else {}
        )
        missing = {
            key: coverage for key, coverage in required.items() if stored.get(key, 0) < coverage
        }
        if serving and (serving_keys := [key for key in serving.keys if key not in stored]):
            missing = {k: c for k, c in missing.items() if not (target and k in target.keys)}
            missing |= dict.fromkeys(serving_keys, models.coverage)
            return _MissingResults(JobType.ANALYZE, serving, missing, True)
        if target is None or not missing:
            return None
        is_new = any(key not in stored for key in target.keys)
        is_outdated = any(stored.get(key) == 0 for key in target.keys)
        job_type = JobType.REENCODE if is_new else JobType.REFINE
        return _MissingResults(job_type, target, missing, is_new or is_outdated)

    async def _run_job(self, job: Job) -> None:
        try:
            if job.type is JobType.PROBE:
                await self._probe_file(job.key, self._prober)
            elif backlog.find_unfinished_recordings(self._database.db, None, recording=job.key):
                await self._analyze_recording(job.key, job.type)
        except FileChangedError:
            self._jobs.finish_job(job, retry=True)
        except Exception as error:
            self._jobs.finish_job(job, retry=True, fault=report_fault(self._database, error))
        else:
            self._jobs.finish_job(job)

    async def _probe_file(self, path: bytes, prober: Prober) -> None:
        self._jobs.add_jobs(JobType.PROBE, await prober.probe_file(path))
        db, results_hash = self._database.db, self._models.required_results_hash
        self._queue_analyses(backlog.find_unfinished_recordings(db, results_hash, path=path))

    async def _analyze_recording(self, recording: int, job_type: JobType) -> None:
        db, models = self._database.db, self._models
        missing = self._find_missing_results(db, recording)
        if missing is None or missing.job_type is not job_type:
            return self._queue_analyses([recording])
        final_coverage = max(missing.coverages.values())
        is_first_pass = (
            job_type is JobType.ANALYZE and models.first_pass and self._jobs.is_backlogged
        )
        job = AnalysisJob(
            set(missing.coverages),
            Coverage.FIRST if is_first_pass else final_coverage,
            final_coverage,
            models.kind_model,
            analysis_results.get_summaries(db, recording),
        )
        try:
            analysis = await self._analyze_any_file(recording, job, missing.model)
        except UnreadableError as error:
            with self._database.write():
                return analysis_results.store_problem(db, recording, str(error))
        with self._database.write():
            analysis_results.store_analysis(db, recording, analysis)
            if not self.is_busy:
                self._copy_detector.compare_fingerprints(db, 2)
            if self._find_missing_results(db, recording) is None:
                backlog.mark_finished(db, [recording], models.required_results_hash)
        self.analyzed_count += missing.is_first_analysis
        self.refined_count += not missing.is_first_analysis
        self.needs_outline_check |= job_type is JobType.ANALYZE
        return self._queue_analyses([recording])

    async def _analyze_any_file(
        self, recording: int, job: AnalysisJob, model: Model
    ) -> TrackAnalysis:
        """Analyze the first readable one of the files that hold `recording`."""
        *locations, last_location = backlog.find_audio_locations(self._database.db, recording)
        for location in locations:
            with suppress(FileChangedError, OSError):
                return await self._analyze_file(location, job, model)
        return await self._analyze_file(last_location, job, model)

    async def _analyze_file(
        self, location: backlog.AudioLocation, job: AnalysisJob, model: Model
    ) -> TrackAnalysis:
        try:
            return await self._prober.run_file_job(analyze_track, *location, job, model=model)
        except PluginError:
            # A fact that fails must not keep a track from being searchable. It is retried alone.
            keys = set(job.keys).difference(map(compute_fact_key, self._models.facts))
            if not keys or keys == job.keys:
                raise
            return await self._analyze_file(location, job._replace(keys=keys), model)
