"""The daemon's log: rate-limited, escaped, and written to standard error."""

import logging
import os
import sys
import time
from contextlib import suppress
from typing import override

from timbrel.common.escaping import to_printable

_MAX_MESSAGES_PER_INTERVAL = 10
_INTERVAL_SECONDS = 60.0


class _RateLimitedHandler(logging.Handler):
    """Writes to standard error, with a rate limit for each message template."""

    def __init__(self) -> None:
        super().__init__()
        self._intervals: dict[object, tuple[float, int]] = {}
        """By message template: the start of the current interval, and its message count."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        now = time.monotonic()
        start, count = self._intervals.get(record.msg, (now, 0))
        start, count = (now, 1) if now - start > _INTERVAL_SECONDS else (start, count + 1)
        self._intervals[record.msg] = (start, count)
        if count <= _MAX_MESSAGES_PER_INTERVAL or record.levelno == logging.DEBUG:
            text = self.format(record)
            lines = text.splitlines() if record.exc_info or hasattr(record, "multiline") else [text]
            note = " (more like this are left out for a minute)" * (
                count == _MAX_MESSAGES_PER_INTERVAL
            )
            with suppress(OSError):  # the log's disk is full, or its terminal is closed
                print("\n".join(map(to_printable, lines)) + note, file=sys.stderr, flush=True)


def start_logging(verbose: bool, with_timestamps: bool) -> None:
    """Send the daemon's log to standard error, at debug level if `verbose`."""
    logger = logging.getLogger("timbrel")
    logger.addHandler(handler := _RateLimitedHandler())
    # The systemd journal adds its own timestamps.
    if with_timestamps and "JOURNAL_STREAM" not in os.environ:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
