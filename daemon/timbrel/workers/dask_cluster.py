"""Analysis on a Dask cluster. After any failure there, a local worker runs the job instead."""

import asyncio
import importlib.util
import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from timbrel.common.errors import TimbrelError, UnreadableError
from timbrel.common.file_version import FileVersion
from timbrel.common.hashing import hash_bytes
from timbrel.pipeline.model_file import Model
from timbrel.workers import dask_worker
from timbrel.workers.worker_pool import JobExecutor, run_job

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_POLLS_PER_HEALTH_CHECK = 5
_RESPONSE_TIMEOUT_SECONDS = 5.0
_RECONNECT_SECONDS = 5.0
_TRANSFER_TIMEOUT_SECONDS = 120.0
_DEPLOYMENT_WAIT_SECONDS = 15.0
"""How long jobs wait for a first usable worker before they run locally."""
_DEPLOYMENT_RETRY_SECONDS = 300.0


class _DeploymentAttempt(NamedTuple):
    """The deployment of one model to one worker. `start_time` is on the event loop's clock."""

    task: asyncio.Task[bool]
    start_time: float

    @property
    def has_succeeded(self) -> bool:
        return self.task.done() and self.task.result()


class ClusterConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The `[cluster]` table of the configuration."""

    scheduler: str | None = None
    paths: dict[str, str] = {}
    """Maps directories on this machine to the same directories on the workers."""

    def to_remote_path(self, path: bytes) -> bytes:
        """Map `path` by its longest prefix in `paths`, or return it unchanged."""
        for directory in sorted(self.paths, key=len, reverse=True):
            if path.startswith(prefix := os.path.join(os.fsencode(directory), b"")):
                return os.path.join(os.fsencode(self.paths[directory]), path.removeprefix(prefix))
        return path


class DaskCluster:
    """A `JobExecutor` for jobs on a `FileVersion`. Jobs without a model are short, and run here."""

    def __init__(
        self,
        config: ClusterConfig,
        local_executor: JobExecutor,
        plugin_files: Sequence[str],
        timeout: float,
    ) -> None:
        """Bind to the running event loop, on which the caller must start `run`."""
        if importlib.util.find_spec("distributed") is None:
            raise TimbrelError(
                "a cluster needs Dask: in Timbrel's folder, run pip install '.[dask]'"
            )
        self.analyzed_count = 0
        self.faults: dict[str, str] = {}
        """Error messages, by the address of the scheduler or worker."""
        self._config, self._local_executor, self._timeout = config, local_executor, timeout
        self._plugin_sources = {
            file.name: file.read_bytes() for file in map(Path, plugin_files) if file.is_file()
        }
        self._loop = asyncio.get_running_loop()
        self._client: Any = None
        self._thread_counts: dict[str, int] = {}
        self._connection_attempted = asyncio.Event()
        self._attempts: dict[tuple[str, str], _DeploymentAttempt] = {}
        """By worker address and model hash."""
        self._job_counts: Counter[str] = Counter()

    @property
    def worker_count(self) -> int:
        """The number of Dask workers that have no fault."""
        return len(self._thread_counts.keys() - self.faults.keys())

    @property
    def size(self) -> int:
        """The number of concurrent jobs: two for each remote thread, to hide network latency."""
        healthy_workers = self._thread_counts.keys() - self.faults.keys()
        return self._local_executor.size + 2 * sum(
            self._thread_counts[worker] for worker in healthy_workers
        )

    def submit[T](
        self, job: Callable[..., T], *arguments: Any, model: Model | None = None
    ) -> Future[T]:
        """See `JobExecutor.submit`."""
        if model is None:
            return self._local_executor.submit(job, *arguments)
        return asyncio.run_coroutine_threadsafe(
            self._run_with_local_fallback(job, model, *arguments), self._loop
        )

    async def run(self) -> None:
        """Poll the scheduler for its workers, and reconnect after errors, until cancelled."""
        distributed = await asyncio.to_thread(importlib.import_module, "distributed")
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # errors go to `faults`
        address, timeout = str(self._config.scheduler), _RESPONSE_TIMEOUT_SECONDS
        while True:
            try:
                self._client = distributed.Client(
                    address, timeout=timeout, asynchronous=True, set_as_default=False
                )
                await asyncio.wait_for(self._client, 2 * timeout)
                while True:
                    self._update_workers(await asyncio.wait_for(self._client.nthreads(), timeout))
                    await asyncio.sleep(_POLL_SECONDS)
            except Exception as error:
                self._update_workers({})
                self._record_fault(address, "is unreachable, so analysis is local", error)
            finally:
                with suppress(Exception):
                    await asyncio.wait_for(self._client.close(), _POLL_SECONDS)
            await asyncio.sleep(_RECONNECT_SECONDS)

    def _update_workers(self, thread_counts: dict[str, int]) -> None:
        self._thread_counts = thread_counts
        min_time = self._loop.time() - _DEPLOYMENT_RETRY_SECONDS
        self._attempts = {
            (worker, model_hash): attempt
            for (worker, model_hash), attempt in self._attempts.items()
            if worker in thread_counts and (attempt.has_succeeded or attempt.start_time > min_time)
        }
        self.faults = {
            worker: message for worker, message in self.faults.items() if worker in thread_counts
        }
        self._connection_attempted.set()

    def _record_fault(self, address: str, summary: str, cause: object) -> None:
        self.faults[address] = f"{address} {summary}: {str(cause) or type(cause).__name__}"
        logger.warning("%s", self.faults[address])

    async def _run_with_local_fallback[T](
        self, job: Callable[..., T], model: Model, file: FileVersion, *arguments: Any
    ) -> T:
        if worker := await self._select_worker(model):
            self._job_counts[worker] += 1
            remote_path = self._config.to_remote_path(file.path)
            try:
                checksum, result = await self._run_remotely(
                    worker, model, job, remote_path, arguments
                )
            except dask_worker.NotDeployedError:
                self._attempts.pop((worker, model.hash), None)
            except TimeoutError:
                self._attempts.pop((worker, model.hash), None)
                self._record_fault(worker, "failed", "it does not respond")
            except UnreadableError:
                pass  # only this machine may mark a file as unreadable
            except Exception as error:
                self._record_fault(worker, "failed", error)
            else:
                if checksum == await run_job(
                    self._local_executor, dask_worker.compute_file_checksum, file
                ):
                    self.analyzed_count += 1
                    self.faults.pop(worker, None)
                    return result
                self._record_fault(worker, "has a different file", os.fsdecode(remote_path))
            finally:
                self._job_counts -= Counter([worker])
        return await run_job(self._local_executor, job, file, *arguments, model=model)

    async def _select_worker(self, model: Model) -> str | None:
        """Return the least loaded worker that can use `model`, deploying it where necessary."""
        await self._connection_attempted.wait()
        for worker in self._thread_counts:
            if (worker, model.hash) not in self._attempts:
                task = asyncio.create_task(self._deploy_model(worker, model))
                self._attempts[worker, model.hash] = _DeploymentAttempt(task, self._loop.time())
        attempts = {worker: self._attempts[worker, model.hash] for worker in self._thread_counts}
        while not (ready := [worker for worker in attempts if attempts[worker].has_succeeded]):
            min_time = self._loop.time() - _DEPLOYMENT_WAIT_SECONDS
            tasks = [task for task, start_time in attempts.values() if start_time > min_time]
            if all(task.done() for task in tasks):
                return None
            await asyncio.wait(tasks, timeout=_POLL_SECONDS)
        return min(
            ready, key=lambda worker: self._job_counts[worker] / self._thread_counts.get(worker, 1)
        )

    async def _deploy_model(self, worker: str, model: Model) -> bool:
        """Send `model` to `worker`, and return whether its versions equal this machine's."""
        run_locally = partial(run_job, self._local_executor, model=model)
        try:
            weights = await run_locally(dask_worker.read_weights)
            bundle = dask_worker.ModelBundle(
                model.data, self._plugin_sources, weights, self._timeout
            )
            request = self._client.run(
                dask_worker.deploy_bundle, self._get_deployment_key(model), bundle, workers=[worker]
            )
            remote_versions = (await asyncio.wait_for(request, _TRANSFER_TIMEOUT_SECONDS))[worker]
            local_versions = await run_locally(dask_worker.get_versions)
            for name in sorted(local_versions | remote_versions):
                expected = local_versions.get(name, "none")
                if (actual := remote_versions.get(name, "none")) != expected:
                    raise TimbrelError(f"its version of {name} is {actual}, and not {expected}")
        except Exception as error:
            self._record_fault(worker, "is refused", error)
            return False
        return True

    async def _run_remotely[T](
        self,
        worker: str,
        model: Model,
        job: Callable[..., T],
        remote_path: bytes,
        arguments: tuple[Any, ...],
    ) -> tuple[object, T]:
        """Return the checksum of `remote_path` on `worker`, and the result of `job` for it."""
        key = self._get_deployment_key(model)
        task = partial(dask_worker.run_deployed_job, key, job, remote_path, arguments)
        future = self._client.submit(task, workers=[worker], pure=False)
        try:
            # Dask would keep the job queued while the worker is disconnected, frozen or paused.
            for poll_count in count(1):
                if worker not in self._thread_counts:
                    raise TimbrelError("it has disconnected")
                with suppress(TimeoutError):
                    await asyncio.wait_for(future.exception(), _POLL_SECONDS)
                if future.done():
                    break
                if not poll_count % _POLLS_PER_HEALTH_CHECK:
                    request = self._client.run(dask_worker.require_running, workers=[worker])
                    await asyncio.wait_for(request, _RESPONSE_TIMEOUT_SECONDS)
            if future.cancelled():
                raise TimbrelError("the job was cancelled")
            checksum, result = await asyncio.wait_for(future.result(), _TRANSFER_TIMEOUT_SECONDS)
            return checksum, result
        finally:
            future.release()

    def _get_deployment_key(self, model: Model) -> str:
        return f"timbrel-{model.hash}-{hash_bytes(repr(self._plugin_sources).encode())}"
