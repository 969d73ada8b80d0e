"""A pool of worker processes, with an interface like that of `concurrent.futures`.

`ProcessPoolExecutor` fails every job when one worker dies, and cannot stop one that hangs. Here a
thread monitors the worker of each job, so a file that crashes a decoder fails only its own job.
"""

import asyncio
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Pipe
from typing import Any, Protocol

import psutil

from timbrel.common.errors import PluginError, TimbrelError, UnreadableError
from timbrel.pipeline.model_file import Model

WORKER_NICENESS = 19
IDLE_TIMEOUT_SECONDS = 10.0
"""How long a worker without a job keeps running."""
_START_TIMEOUT_SECONDS = 60.0
_PLUGIN_TIMEOUT_FACTOR = 6
_BLOCKED_ON_IO = "is blocked on disk I/O"
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    # glibc would return each block's arrays to the kernel, and page-fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**22),
    "MALLOC_TRIM_THRESHOLD_": str(2**24),
}


class JobExecutor(Protocol):
    """Runs jobs, which are picklable functions that take a `WorkerContext` first."""

    @property
    def size(self) -> int:
        """The maximum number of concurrent jobs."""

    def submit[T](
        self, job: Callable[..., T], *arguments: Any, model: Model | None = None
    ) -> Future[T]:
        """Run `job(context, *arguments)`, with `model` as the context's current model."""


async def run_job[T](
    executor: JobExecutor, job: Callable[..., T], *arguments: Any, model: Model | None = None
) -> T:
    """Submit `job` to `executor`, and await its result."""
    return await asyncio.wrap_future(executor.submit(job, *arguments, model=model))


class FatalFileError(UnreadableError):
    """A decoder crashes or hangs on the file at `path`."""

    def __init__(self, message: str, path: bytes = b"") -> None:
        """`path` is optional because unpickling passes only `message`, then sets attributes."""
        super().__init__(message)
        self.path = path


class _WorkerLostError(Exception):
    """A worker died or timed out. The message is a verb phrase, such as "crashes"."""


class _WorkerProcess:
    """The pool's handle on one process."""

    def __init__(self, niceness: int) -> None:
        self.connection, child_connection = Pipe()
        arguments = map(str, (child_connection.fileno(), os.getpid(), niceness))
        with child_connection:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "timbrel.workers.worker_launcher", *arguments],
                pass_fds=[child_connection.fileno()],
                env=os.environ | _ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                process_group=0,  # only the daemon gets Ctrl-C, and it then stops its workers
            )
        self.model_hash: str | None = None
        self.current_plugin = ""
        self.current_path = b""
        self.last_use_time = time.monotonic()

    def send_request(
        self,
        request: object,
        timeout: float | None,
        plugin_timeout_factor: float = _PLUGIN_TIMEOUT_FACTOR,
    ) -> Any:
        """Send `request` and return its result. Each message from the worker resets `timeout`."""
        try:
            self.connection.send(request)
            while True:
                self._wait_for_message(timeout, plugin_timeout_factor)
                message_type, payload = self.connection.recv()
                if message_type == "heartbeat":
                    self.current_plugin = payload
                elif message_type == "opened":
                    self.current_path = payload
                elif message_type != "report":
                    break
        except EOFError, OSError:
            raise _WorkerLostError("crashes") from None
        if message_type == "error":
            raise payload
        return payload

    def stop(self) -> None:
        self.process.kill()
        self.connection.close()
        with suppress(subprocess.TimeoutExpired):  # I/O on a dead mount is uninterruptible
            self.process.wait(1)

    def _wait_for_message(self, timeout: float | None, plugin_timeout_factor: float) -> None:
        """Return when a message can be read, or raise `_WorkerLostError` on timeout."""
        if self.connection.poll(timeout and min(timeout, 1.0)) or timeout is None:
            return
        # A feature or an encoder may be compiling its kernels, or training.
        timeout *= 1 if self.current_plugin.startswith("decoder") else plugin_timeout_factor
        process = psutil.Process(self.process.pid)
        cpu_start, blocked_seconds = sum(process.cpu_times()[:2]), 1.0
        while not self.connection.poll(1.0):
            # Time in the run queue does not count, since a low-priority worker may wait long.
            status = process.status()
            # Only Linux distinguishes it: elsewhere a blocked process is reported as running.
            blocked_seconds += status != psutil.STATUS_RUNNING or sys.platform != "linux"
            if blocked_seconds + sum(process.cpu_times()[:2]) - cpu_start >= timeout:
                raise _WorkerLostError(
                    _BLOCKED_ON_IO if status == psutil.STATUS_DISK_SLEEP else "hangs"
                )


class WorkerPool:
    """Up to `size` worker processes, started on demand."""

    def __init__(
        self,
        size: int,
        plugin_files: Sequence[str] = (),
        *,
        niceness: int = 0,
        timeout: float | None = None,
        plugin_timeout_factor: float = _PLUGIN_TIMEOUT_FACTOR,
        weights_files: Mapping[str, str] | None = None,
    ) -> None:
        """`timeout` is the maximum number of seconds between two heartbeats of a decoder.

        For all other work, it is multiplied by `plugin_timeout_factor`.
        """
        self.size = size
        self._startup_request = (list(plugin_files), weights_files)
        self._niceness = niceness
        self._timeout = timeout
        self._plugin_timeout_factor = plugin_timeout_factor
        self._threads = ThreadPoolExecutor(size, "pool")
        self._lock = threading.Lock()
        self._idle_workers: list[_WorkerProcess] = []
        self._all_workers: set[_WorkerProcess] = set()
        self._is_closed = False

    def submit[T](
        self, job: Callable[..., T], *arguments: Any, model: Model | None = None
    ) -> Future[T]:
        """See `JobExecutor.submit`."""
        return self._threads.submit(self._run_with_retry, job, arguments, model)

    def stop_idle_workers(self, min_idle_seconds: float) -> None:
        """Stop the workers that have had no job for at least `min_idle_seconds`."""
        with self._lock:
            max_time = time.monotonic() - min_idle_seconds
            expired = [worker for worker in self._idle_workers if worker.last_use_time <= max_time]
            self._idle_workers = [worker for worker in self._idle_workers if worker not in expired]
        for worker in expired:
            self._discard_worker(worker)

    def close(self) -> None:
        """Kill all workers. Unfinished jobs fail."""
        with self._lock:
            self._is_closed = True
            for worker in self._all_workers:
                worker.process.kill()
        self._threads.shutdown(cancel_futures=True)
        self.stop_idle_workers(0)

    def _run_with_retry(
        self, job: Callable[..., Any], arguments: tuple[Any, ...], model: Model | None
    ) -> Any:
        # The OOM killer may cause a first failure. The retry traces every plugin call, so that
        # a second failure can be attributed to a plugin or a file.
        for is_tracing in (False, True):
            worker = self._acquire_worker()
            model_data = None
            if model is not None and model.hash != worker.model_hash:
                model_data, worker.model_hash = model.data, model.hash
            try:
                worker.current_plugin = ""
                request = (job, arguments, model_data, is_tracing)
                return worker.send_request(request, self._timeout, self._plugin_timeout_factor)
            except _WorkerLostError as error:
                self._discard_worker(worker)
                failure = str(error)
            finally:
                self._release_worker(worker)
        if failure == _BLOCKED_ON_IO or not (plugin := worker.current_plugin):
            raise TimbrelError(f"a worker {failure}")
        if plugin.startswith("decoder"):
            raise FatalFileError(f"{plugin} {failure} on this file", worker.current_path)
        raise PluginError(f"{plugin} {failure}")

    def _acquire_worker(self) -> _WorkerProcess:
        with self._lock:
            if self._is_closed:
                raise TimbrelError("the daemon is stopping")
            if self._idle_workers:
                return self._idle_workers.pop()
            worker = _WorkerProcess(self._niceness)
            self._all_workers.add(worker)
        try:
            worker.send_request(self._startup_request, _START_TIMEOUT_SECONDS)
        except _WorkerLostError:
            self._discard_worker(worker)
            raise TimbrelError("a worker failed to start; check the installation") from None
        return worker

    def _release_worker(self, worker: _WorkerProcess) -> None:
        with self._lock:
            if worker in self._all_workers:
                worker.last_use_time = time.monotonic()
                self._idle_workers.append(worker)

    def _discard_worker(self, worker: _WorkerProcess) -> None:
        with self._lock:
            self._all_workers.discard(worker)
        worker.stop()
