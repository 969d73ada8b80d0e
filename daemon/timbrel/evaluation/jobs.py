"""Waiting for worker jobs, with progress reports."""

from collections.abc import Collection, Iterator
from concurrent.futures import Future

from timbrel.pipeline.trainer import ProgressCallback


def collect_results[T](
    jobs: Collection[Future[T]], step: str, report: ProgressCallback
) -> Iterator[T]:
    """Yield the results of `jobs` in order, and report the progress under the name `step`."""
    for done_count, job in enumerate(jobs, 1):
        yield job.result()
        report(step, done_count / len(jobs))
