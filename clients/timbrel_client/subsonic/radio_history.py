"""The songs that one user's radio has recently received, which its next response skips."""

import math
import time
from collections import deque
from collections.abc import Collection

_MAX_TRACKS = 500
_IDLE_TIMEOUT_SECONDS = 6 * 3600
"""Longer than the playing time of a response of 50 songs."""


class RadioHistory:
    """Apps call getSimilarSongs repeatedly to extend their queue, and expect new songs."""

    def __init__(self) -> None:
        self._responses: deque[Collection[int]] = deque()  # track IDs, the oldest response first
        self._expiry_time = -math.inf

    def get_recent_ids(self) -> set[int]:
        """Return the track IDs of the remembered responses."""
        if time.monotonic() > self._expiry_time:
            self._responses.clear()
        return set().union(*self._responses)

    def add_response(self, track_ids: Collection[int], library_size: int) -> None:
        """Remember `track_ids`, and drop the oldest responses that exceed the capacity.

        The capacity is at most half of `library_size`, so that a radio in a small library repeats
        songs rather than play the least similar ones. The latest response is always kept.
        """
        self._responses.append(track_ids)
        self._expiry_time = time.monotonic() + _IDLE_TIMEOUT_SECONDS
        capacity = max(min(_MAX_TRACKS, library_size // 2), len(track_ids))
        while sum(map(len, self._responses)) > capacity:
            self._responses.popleft()
