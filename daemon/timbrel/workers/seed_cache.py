"""Analysis of query seeds that have no stored vector, with a cache of the recent results."""

import copy
import hashlib
import os
import threading
from collections import OrderedDict
from concurrent.futures import Future

from timbrel.common.errors import UnreadableError
from timbrel.pipeline.excerpts import Coverage
from timbrel.pipeline.kind_classifier import KindModel
from timbrel.pipeline.model_file import Model
from timbrel.workers.track_analysis import SeedAnalysis, analyze_seed
from timbrel.workers.worker_context import WorkerContext
from timbrel.workers.worker_pool import JobExecutor

MAX_CACHED_SEEDS = 64


class SeedCache:
    """A thread-safe LRU cache. Concurrent requests for one seed share one job."""

    def __init__(self, executor: JobExecutor, kinds: KindModel, coverage: Coverage) -> None:
        self._executor, self._kinds, self._coverage = executor, kinds, coverage
        self._futures: OrderedDict[object, Future[SeedAnalysis]] = OrderedDict()
        self._lock = threading.Lock()

    def get_analysis(self, audio: bytes, is_path: bool, model: Model) -> SeedAnalysis:
        """Analyze `audio`, a path if `is_path` and else a file's contents, unless it is cached.

        An `UnreadableError` is cached too. After any other error, the next call tries again.
        """
        if is_path:
            # In a worker, which has a timeout: `stat` blocks indefinitely on a dead mount.
            version: object = self._executor.submit(_get_file_version, audio).result()
        else:
            version = hashlib.sha256(audio).digest()
        key = (model.hash, version)
        with self._lock:
            future = self._futures.pop(key, None)
            if future is None or _has_transient_error(future):
                future = self._executor.submit(
                    analyze_seed, audio, is_path, self._kinds, self._coverage, model=model
                )
            self._futures[key] = future
            if len(self._futures) > MAX_CACHED_SEEDS:
                self._futures.popitem(last=False)
        if error := future.exception():
            # The cached error's traceback must not keep the request's audio in memory.
            raise copy.copy(error.with_traceback(None))
        return future.result()


def _has_transient_error(future: Future[SeedAnalysis]) -> bool:
    return future.done() and not isinstance(future.exception(), UnreadableError | None)


def _get_file_version(_: WorkerContext, path: bytes) -> tuple[bytes, int, int, int, int]:
    stat_result = os.stat(path)
    return (
        path,
        stat_result.st_ino,
        stat_result.st_size,
        stat_result.st_mtime_ns,
        stat_result.st_ctime_ns,
    )
