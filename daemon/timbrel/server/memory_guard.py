"""Detecting a multipart message that never ends.

libzmq holds the parts of a message until the last one comes, and no option limits their number.
Only the memory that they take shows them.
"""

import time

import psutil

from timbrel.common.memory import release_freed_memory
from timbrel.server.dispatcher import Dispatcher

_NORMAL_INTERVAL, _ALERT_INTERVAL = 0.1, 0.005
_ALERT_BYTES_PER_SECOND = 100 * 2**20
_ALLOWED_BYTES = 400 * 2**20
_ALLOWED_BYTES_PER_TRACK = 1000
"""For the copy that the index makes of itself when it grows."""
_RECOVERY_SECONDS = 1.0


class MemoryGuard:
    """Watches for memory that neither the daemon nor the queues of `dispatcher` account for."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher, self._process = dispatcher, psutil.Process()
        self._baseline_bytes = self._last_bytes = self._measure_memory()
        self.check_interval = _NORMAL_INTERVAL
        self._next_check_time = 0.0
        self._was_exceeded = False

    def is_exceeded(self) -> bool:
        """Return whether all clients should be dropped, to free what one of them has sent."""
        if (now := time.monotonic()) < self._next_check_time:
            return False
        if self._was_exceeded:
            release_freed_memory()
        used_bytes, status = self._measure_memory(), self._dispatcher.daemon.get_status()
        # A request takes a few times its size while it is decoded and answered.
        request_bytes = 4 * self._dispatcher.queues.count_queued_bytes()
        allowance = _ALLOWED_BYTES + _ALLOWED_BYTES_PER_TRACK * status["indexed"] + request_bytes
        # A local client can send a gigabyte a second, so rising memory is checked more often.
        is_rising = used_bytes > self._last_bytes + _ALERT_BYTES_PER_SECOND * self.check_interval
        self.check_interval = _ALERT_INTERVAL if is_rising else _NORMAL_INTERVAL
        is_expected = status["activity"] or status["scanning"] or self._was_exceeded
        self._baseline_bytes = used_bytes if is_expected else min(self._baseline_bytes, used_bytes)
        self._last_bytes = used_bytes
        self._was_exceeded = used_bytes > self._baseline_bytes + allowance
        self._next_check_time = now + self.check_interval + _RECOVERY_SECONDS * self._was_exceeded
        return bool(self._was_exceeded)

    def _measure_memory(self) -> int:
        memory = self._process.memory_info()
        return int(memory.rss - getattr(memory, "shared", 0))
