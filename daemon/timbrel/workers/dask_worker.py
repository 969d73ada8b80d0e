"""The code that runs on a Dask worker. Jobs run in a `WorkerPool`, which isolates crashes.

Dask passes its worker object to any parameter that is named `dask_worker`.
"""

import asyncio
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from timbrel.api import Decoder, Embedding, Fact
from timbrel.common.file_version import FileVersion, compute_stat_signature
from timbrel.common.hashing import hash_bytes
from timbrel.pipeline.model_file import Model
from timbrel.workers.worker_context import WorkerContext, require_unchanged
from timbrel.workers.worker_pool import IDLE_TIMEOUT_SECONDS, WORKER_NICENESS, WorkerPool

_CHECKSUM_BYTES = 2**16
_DEPLOYMENT_TTL_SECONDS = 24 * 3600


class ModelBundle(NamedTuple):
    """The files and settings that a Dask worker needs to use one model."""

    model_data: bytes
    plugin_sources: Mapping[str, bytes]
    """Single-file plugins, by file name."""
    weights: Mapping[str, bytes]
    """Pretrained weights, by plugin name."""
    timeout: float


class NotDeployedError(Exception):
    """The Dask worker has restarted, or its deployment of the model has expired."""


def get_versions(context: WorkerContext) -> dict[str, object]:
    """Return the versions of the code that an analysis uses. Raise if the model is unusable."""
    _ = context.views  # checks the recipe's plugins against the model
    plugin_versions = {
        f"{entry.plugin.kind} `{entry.plugin.name}`": entry.plugin.version
        for entry in context.registry.entries.values()
        if issubclass(entry.plugin, Decoder | Fact | type(context.voicing_feature))
    }
    return {"Timbrel": version("timbrel"), **plugin_versions}


def read_weights(context: WorkerContext) -> dict[str, bytes]:
    """Return the contents of the weights files of the model's embeddings, by plugin name."""
    return {
        feature.name: file.read_bytes()
        for feature in (trained.view.feature for trained in context.views)
        if isinstance(feature, Embedding) and (file := feature.weights_file())
    }


def compute_file_checksum(_: WorkerContext, file: FileVersion) -> tuple[int, int]:
    """Return the size of `file` and a hash of its middle, to compare it between machines."""
    with require_unchanged(file) as stat_result, open(file.path, "rb") as stream:
        stream.seek(stat_result.st_size // 2)
        return stat_result.st_size, hash_bytes(stream.read(_CHECKSUM_BYTES))


class _Deployment:
    """A model and its worker pool. It expires after `_DEPLOYMENT_TTL_SECONDS` without a job."""

    def __init__(self, worker: Any, key: str, bundle: ModelBundle) -> None:
        self._worker, self._key, self._model = worker, key, Model(bundle.model_data)
        self._directory = tempfile.TemporaryDirectory(dir=worker.local_directory)

        def write_file(name: str, data: bytes) -> str:
            (path := Path(self._directory.name, name)).write_bytes(data)
            return str(path)

        self._pool = WorkerPool(
            worker.state.nthreads,
            [write_file(name, source) for name, source in bundle.plugin_sources.items()],
            niceness=WORKER_NICENESS,
            timeout=bundle.timeout,
            weights_files={
                name: write_file(f"{index}.weights", data)
                for index, (name, data) in enumerate(bundle.weights.items())
            },
        )
        self._last_use_time = time.monotonic()
        self._release_idle_resources()

    def submit(self, job: Callable[..., Any], *arguments: Any) -> Future[Any]:
        self._last_use_time = time.monotonic()
        return self._pool.submit(job, *arguments, model=self._model)

    def _release_idle_resources(self) -> None:
        self._pool.stop_idle_workers(IDLE_TIMEOUT_SECONDS)
        if time.monotonic() < self._last_use_time + _DEPLOYMENT_TTL_SECONDS:
            loop = asyncio.get_running_loop()
            loop.call_later(IDLE_TIMEOUT_SECONDS, self._release_idle_resources)
            return
        del self._worker.extensions[self._key]
        self._pool.close()
        self._directory.cleanup()


async def deploy_bundle(key: str, bundle: ModelBundle, dask_worker: Any) -> Any:
    """Deploy `bundle` under `key` unless it is deployed, and return `get_versions`' result."""
    require_running(dask_worker)
    if key not in dask_worker.extensions:
        dask_worker.extensions[key] = _Deployment(dask_worker, key, bundle)
    return await asyncio.wrap_future(dask_worker.extensions[key].submit(get_versions))


def require_running(dask_worker: Any) -> None:
    """Raise `TimeoutError` if `dask_worker` accepts no jobs, as when it is low on memory."""
    if dask_worker.status.name != "running":
        raise TimeoutError(f"its status is {dask_worker.status.name}")


def run_deployed_job(
    key: str, job: Callable[..., Any], path: bytes, arguments: tuple[Any, ...]
) -> Any:
    """Return the checksum of `path`, and the result of `job` for it in the deployment `key`."""
    from distributed import get_worker

    if (deployment := get_worker().extensions.get(key)) is None:
        raise NotDeployedError
    return deployment.submit(_run_with_checksum, job, path, arguments).result()


def _run_with_checksum(
    context: WorkerContext, job: Callable[..., Any], path: bytes, arguments: tuple[Any, ...]
) -> Any:
    # A network share may report other times here, so the daemon's stat signature is not used.
    file = FileVersion(path, compute_stat_signature(os.stat(path)))
    return compute_file_checksum(context, file), job(context, file, *arguments)
