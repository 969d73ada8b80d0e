"""What the daemon's tasks share: a wake-up signal, and the handling of errors that are retried."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from timbrel.common.errors import TimbrelError
from timbrel.storage.database import DatabaseError
from timbrel.storage.database.connections import Database

logger = logging.getLogger(__name__)

_MAX_BACKOFF_SECONDS = 600.0


class Notifier:
    """One signal for all tasks. Each that wakes checks again what concerns it."""

    def __init__(self) -> None:
        self.on_notify: Callable[[], None] = lambda: None
        self._event = asyncio.Event()

    def notify(self) -> None:
        """Wake all waiting tasks."""
        event, self._event = self._event, asyncio.Event()
        event.set()
        self.on_notify()

    async def wait(self, timeout: float | None = None) -> None:
        """Return at the next notification, or after `timeout` seconds."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._event.wait(), timeout)


def compute_backoff(failure_count: int) -> float:
    """Return the seconds to wait after `failure_count` consecutive failures, which may be 0."""
    return failure_count and min(2.0 ** min(failure_count - 1, 20), _MAX_BACKOFF_SECONDS)


def report_fault(database: Database, error: Exception) -> str:
    """Log `error`, which will be retried, and return its message for status."""
    database.record_damage(error)
    message = str(error) or type(error).__name__
    is_expected = isinstance(error, TimbrelError | OSError | DatabaseError)
    logger.warning("will retry: %s", message, exc_info=None if is_expected else error)
    for traceback in getattr(error, "__notes__", []):
        logger.debug("%s", traceback, extra={"multiline": True})
    return message
