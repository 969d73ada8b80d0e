"""The queue of probes and analyses."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any, NamedTuple

from timbrel.service.task_support import Notifier, compute_backoff

_MAX_JOBS_WITHOUT_BACKLOG = 8


class JobType(IntEnum):
    """Types of work, the most urgent first."""

    ANALYZE = 0
    PROBE = 1
    REENCODE = 2
    REFINE = 3


class Job(NamedTuple):
    """One piece of work. `key` is a path for a probe, and otherwise a recording."""

    type: JobType
    key: Any


class JobQueue:
    """Queues without duplicates. Within a type the newest goes first, so new files wait least."""

    def __init__(self, notifier: Notifier, is_paused: Callable[[], bool]) -> None:
        self.is_backlogged = False
        """Set when more than a few tracks wait to be searchable, until all of them are."""
        self.faults: dict[Job, str] = {}
        self._notifier, self._is_paused = notifier, is_paused
        self._queues: dict[JobType, dict[Any, None]] = {job_type: {} for job_type in JobType}
        self._running: set[Job] = set()
        self._requeued: set[Job] = set()
        self._failure_counts: Counter[Job] = Counter()
        self._retry_timers: dict[Job, asyncio.TimerHandle] = {}

    def count_jobs(self, *job_types: JobType) -> int:
        """Return the number of queued and running jobs of `job_types`, but not those to retry."""
        running_count = sum(job.type in job_types for job in self._running)
        return running_count + sum(len(self._queues[job_type]) for job_type in job_types)

    def add_jobs(self, job_type: JobType, keys: Iterable[Any]) -> None:
        """Put a job for each of `keys` at the front. One that is running will run again."""
        for key in keys:
            if timer := self._retry_timers.pop(job := Job(job_type, key), None):
                timer.cancel()
            if job in self._running:
                self._requeued.add(job)
            else:
                self._queues[job_type][key] = self._queues[job_type].pop(key, None)
        self.is_backlogged |= (
            self.count_jobs(JobType.ANALYZE, JobType.PROBE) > _MAX_JOBS_WITHOUT_BACKLOG
        )

    async def take_job(self, get_limit: Callable[[], int]) -> Job:
        """Wait for a job, and until fewer than `get_limit()` run. Pass it to `finish_job` later."""
        while (
            self._is_paused() or len(self._running) >= get_limit() or not any(self._queues.values())
        ):
            await self._notifier.wait()
        job_type = next(job_type for job_type, queue in self._queues.items() if queue)
        self._running.add(job := Job(job_type, self._queues[job_type].popitem()[0]))
        if not self._queues[job_type]:
            self._queues[job_type] = {}  # a dictionary never shrinks
        return job

    def finish_job(self, job: Job, *, retry: bool = False, fault: str | None = None) -> None:
        """End `job`. With `retry` it runs again after a backoff, and status shows any `fault`."""
        self._running.discard(job)
        self.faults.pop(job, None)
        if fault is not None:
            self.faults[job] = fault
        if retry:
            self._failure_counts[job] += 1
            delay = compute_backoff(self._failure_counts[job])
            self._retry_timers[job] = asyncio.get_running_loop().call_later(
                delay, self._retry_job, job
            )
        else:
            self._failure_counts.pop(job, None)
        if job in self._requeued:
            self._requeued.discard(job)
            self.add_jobs(job.type, [job.key])
        self.is_backlogged &= self.count_jobs(JobType.ANALYZE, JobType.PROBE) > 0
        self._notifier.notify()

    def retry_all(self) -> None:
        """End every backoff now."""
        for job in list(self._retry_timers):
            self._retry_job(job)

    def _retry_job(self, job: Job) -> None:
        self.add_jobs(job.type, [job.key])
        self._notifier.notify()
