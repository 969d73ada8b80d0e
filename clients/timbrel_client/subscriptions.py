"""Iterators over the daemon's events."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, override

from timbrel_client.shapes import Events

type Event = dict[str, Any]


class _EventBuffer[R]:
    """The events that were fetched and not yet consumed, and the cursor after the last of them.

    This is no generator, so that iteration can go on after an exception or a cancellation.
    """

    def __init__(self, fetch_events: Callable[[int], R], cursor: int) -> None:
        self._fetch_events, self._cursor = fetch_events, cursor
        self._events: deque[Event] = deque()

    def _add_page(self, page: Events) -> None:
        if page["missed"]:
            self._events.append({"type": "missed"})
        self._events += page["events"]
        self._cursor = page["cursor"]


class Subscription(_EventBuffer[Events], Iterator[Event]):
    """Yields events as they happen, and `{"type": "missed"}` where some were lost."""

    @override
    def __next__(self) -> Event:
        while not self._events:
            self._add_page(self._fetch_events(self._cursor))
        return self._events.popleft()


class AsyncSubscription(_EventBuffer[Awaitable[Events]], AsyncIterator[Event]):
    """The asyncio form of `Subscription`."""

    @override
    async def __anext__(self) -> Event:
        while not self._events:
            self._add_page(await self._fetch_events(self._cursor))
        return self._events.popleft()
