import os
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pytest

from support import write_song
from timbrel.common.errors import TimbrelError, UnreadableError
from timbrel.pipeline.excerpts import Coverage
from timbrel.pipeline.kind_classifier import KindModel
from timbrel.pipeline.model_file import iter_starter_models
from timbrel.workers.seed_cache import MAX_CACHED_SEEDS, SeedCache
from timbrel.workers.track_analysis import analyze_seed
from timbrel.workers.worker_context import WorkerContext

MODEL, OTHER_MODEL = (
    model for model in iter_starter_models() if model.manifest.name in ("paper", "cosine")
)


class CountingExecutor:
    """Runs jobs in this process, and counts the analyses."""

    def __init__(self):
        self.context, self.analysis_count, self.errors = WorkerContext(), 0, []

    def submit(self, job, *arguments, model=None):
        future = Future()
        try:
            if job is analyze_seed:
                self.analysis_count += 1
                self.context.set_model(model)
            if self.errors:
                raise self.errors.pop()
            future.set_result(job(self.context, *arguments))
        except TimbrelError as error:
            future.set_exception(error)
        return future


@pytest.fixture
def executor():
    return CountingExecutor()


@pytest.fixture
def cache(executor, registry):
    return SeedCache(executor, KindModel.load(None, registry), Coverage.WHOLE)


def test_a_file_is_analyzed_once_for_each_version_and_model(cache, executor, tmp_path):
    path = write_song(tmp_path / "a.wav", 1)
    with ThreadPoolExecutor(4) as threads:
        results = list(
            threads.map(lambda _: cache.get_analysis(bytes(path), True, MODEL), range(50))
        )
    assert executor.analysis_count == 1
    status = path.stat()
    write_song(path, 2)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not np.array_equal(cache.get_analysis(bytes(path), True, MODEL)[0], results[0][0])
    cache.get_analysis(bytes(path), True, OTHER_MODEL)
    assert executor.analysis_count == 3


def test_a_transient_error_is_not_cached(cache, executor, tmp_path):
    audio = write_song(tmp_path / "a.wav", 1).read_bytes()
    executor.errors.append(TimbrelError("a worker crashes"))
    with pytest.raises(TimbrelError, match="a worker crashes"):
        cache.get_analysis(audio, False, MODEL)
    assert cache.get_analysis(audio, False, MODEL) is cache.get_analysis(audio, False, MODEL)
    assert executor.analysis_count == 2


def test_unreadable_audio_is_cached_until_it_is_evicted(cache, executor):
    for number in [0, 0, *range(1, MAX_CACHED_SEEDS + 1), 0]:
        with pytest.raises(UnreadableError):
            cache.get_analysis(b"not audio %d" % number, False, MODEL)
    assert executor.analysis_count == MAX_CACHED_SEEDS + 2
