"""The blocking client and the asyncio client. Their methods are documented in `calls`."""

from collections.abc import Callable, Coroutine
from contextlib import closing
from functools import wraps
from typing import Any, Self, cast, overload

from timbrel_client import calls
from timbrel_client.calls import Call
from timbrel_client.connection import Connection
from timbrel_client.subscriptions import AsyncSubscription, Subscription


class _Method[**P, T]:
    """A descriptor that binds a function of `calls` to a client, which then runs its `Call`."""

    def __init__(self, build_call: Callable[P, Call[T]]) -> None:
        self._build_call = build_call

    @overload
    def __get__(self, client: Client, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, client: AsyncClient, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return wraps(self._build_call)(
            lambda *args, **kwargs: client._run_call(self._build_call(*args, **kwargs))
        )


class _BaseClient(Connection):
    request = _Method(calls.request)
    whole = _Method(calls.whole)
    status = _Method(calls.status)
    tracks = _Method(calls.tracks)
    similar = _Method(calls.similar)
    search = _Method(calls.search)
    interpret = _Method(calls.interpret)
    artists = _Method(calls.artists)
    albums = _Method(calls.albums)
    playlist = _Method(calls.playlist)
    path = _Method(calls.path)
    duplicates = _Method(calls.duplicates)
    set_kind = _Method(calls.set_kind)
    label = _Method(calls.label)
    tags = _Method(calls.tags)
    annotate = _Method(calls.annotate)
    analysis = _Method(calls.analysis)
    edit_tags = _Method(calls.edit_tags)
    changes = _Method(calls.changes)
    undo = _Method(calls.undo)
    save_playlist = _Method(calls.save_playlist)
    playlists = _Method(calls.playlists)
    get_playlist = _Method(calls.get_playlist)
    edit_playlist = _Method(calls.edit_playlist)
    delete_playlist = _Method(calls.delete_playlist)
    mixes = _Method(calls.mixes)
    events = _Method(calls.events)


class Client(_BaseClient):
    """A blocking client, which threads may share."""

    def subscribe(self) -> Subscription:
        """Return an endless iterator over all events from this call on."""
        return Subscription(self.events, self.events(wait=0)["cursor"])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run_call[T](self, call: Call[T]) -> T:
        with closing(self._execute_call(call)) as polls:
            try:
                while True:
                    socket, flags, timeout_ms = next(polls)
                    socket.poll(timeout_ms, flags)
            except StopIteration as stop:
                return cast(T, stop.value)


class AsyncClient(_BaseClient):
    """An asyncio client. Its requests may overlap."""

    async def subscribe(self) -> AsyncSubscription:
        """Return an endless asynchronous iterator over all events from this call on."""
        return AsyncSubscription(self.events, (await self.events(wait=0))["cursor"])

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    async def _run_call[T](self, call: Call[T]) -> T:
        from zmq.asyncio import Poller  # imported here, since asyncio slows every command's start

        with closing(self._execute_call(call)) as polls:
            try:
                while True:
                    socket, flags, timeout_ms = next(polls)
                    poller = Poller()
                    poller.register(socket, flags)
                    await poller.poll(timeout_ms)
            except StopIteration as stop:
                return cast(T, stop.value)
