"""The queues in which requests wait, and the threads that serve them."""

import queue
import threading
from collections.abc import Callable
from enum import Enum, auto

from timbrel.common.errors import RequestError

_MAX_QUEUED_REQUESTS = 1000
_MAX_QUEUED_BYTES = 128 * 2**20


class Queue(Enum):
    """Where a request runs. Each queue has its own threads."""

    IMMEDIATE = auto()
    """On the thread that decoded the request, with no queueing."""
    QUERY = auto()
    BULK = auto()
    WRITE = auto()
    AUDIO = auto()
    LIBRARY = auto()
    """For work on the whole library."""
    IMPORT = auto()


class RequestQueues:
    """Runs jobs in their queues. `ThreadPoolExecutor` would make a stop wait for a slow request."""

    def __init__(self) -> None:
        self._jobs: dict[Queue, queue.SimpleQueue[tuple[Callable[[], None], int]]] = {
            name: queue.SimpleQueue() for name in Queue if name is not Queue.IMMEDIATE
        }
        self._queued_bytes = dict.fromkeys(self._jobs, 0)
        self._lock = threading.Lock()
        for name in (*self._jobs, Queue.QUERY):
            threading.Thread(
                target=self._run_jobs, args=[name], name=name.name, daemon=True
            ).start()

    def count_queued_bytes(self) -> int:
        """Return the size of the requests that wait or run."""
        return sum(self._queued_bytes.values())

    def submit_job(self, name: Queue, job: Callable[[], None], size: int) -> None:
        """Queue `job`, which holds `size` bytes, or raise `busy`."""
        if name is Queue.IMMEDIATE:
            return job()
        with self._lock:
            has_no_room = 0 < self._queued_bytes[name] > _MAX_QUEUED_BYTES - size
            if has_no_room or self._jobs[name].qsize() >= _MAX_QUEUED_REQUESTS:
                raise RequestError("busy", "too many requests are waiting; try again later")
            self._queued_bytes[name] += size
        return self._jobs[name].put((job, size))

    def _run_jobs(self, name: Queue) -> None:
        while True:
            job, size = self._jobs[name].get()
            job()
            del job
            with self._lock:
                self._queued_bytes[name] -= size
