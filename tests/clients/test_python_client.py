import asyncio
import warnings

import pytest
import zmq

from client_support import WARNING, add_warning, run_relay
from timbrel_client import (
    AsyncClient,
    Client,
    NoReplyError,
    NotRunningError,
    RefusedError,
    TimbrelWarning,
    calls,
)


def test_no_warning_is_dropped(shared_daemon):
    received = []
    with run_relay(shared_daemon, add_warning) as relay, Client(relay.endpoint) as client:
        with pytest.warns(TimbrelWarning, match=WARNING["message"]) as records:
            client.similar([1])
        assert (records[0].filename, records[0].message.code) == (__file__, WARNING["code"])
        with (
            warnings.catch_warnings(action="error"),
            Client(relay.endpoint, on_warning=received.append) as client_with_callback,
        ):
            assert client.whole(calls.similar([1]))["warnings"] == [WARNING]
            client_with_callback.similar([1])
    assert received == [WARNING]


def test_playlist_revisions_and_subscriptions(indexed_library, daemon):
    client = daemon.start().client
    daemon.wait_until_idle(indexed=30)
    subscription = client.subscribe()
    first = client.save_playlist("a", [1, 2])
    seed = indexed_library / "piano/piano-1.flac"
    second = client.edit_playlist(first["id"], [{"insert": [seed]}], revision=first["revision"])
    assert client.get_playlist("a")["tracks"][-1]["path"] == str(seed)
    for options, code in [
        ({"replace": False}, "exists"),
        ({"revision": first["revision"]}, "conflict"),
    ]:
        with pytest.raises(RefusedError) as refusal:
            client.save_playlist("a", [3], **options)
        assert refusal.value.code == code
    revisions = (event["revision"] for event in subscription if event["type"] == "playlist")
    assert second["revision"] in revisions

    async def receive_event_of_undo():
        async with AsyncClient(daemon.endpoint) as async_client:
            events = await async_client.subscribe()
            await async_client.undo((await async_client.changes())["changes"][0]["change"])
            return await anext(event async for event in events if event["type"] == "playlist")

    assert asyncio.run(receive_event_of_undo())["playlist"] == first["id"]
    assert client.get_playlist(first["id"])["count"] == 2

    daemon.stop()
    with pytest.raises(NotRunningError):
        list(subscription)
    daemon.start()
    assert next(subscription) == {"type": "missed"}


def test_the_asyncio_client(shared_daemon):
    async def query_concurrently():
        async with AsyncClient(shared_daemon.endpoint) as client:
            return await asyncio.gather(*(client.similar([seed]) for seed in range(1, 9)))

    assert asyncio.run(query_concurrently()) == [
        shared_daemon.client.similar([seed]) for seed in range(1, 9)
    ]


def test_a_timeout_and_a_restart(daemon):
    with zmq.Context() as context, context.socket(zmq.ROUTER) as unresponsive_socket:
        unresponsive_socket.linger = 0
        unresponsive_socket.bind(daemon.endpoint)
        with Client(daemon.endpoint, timeout=0.3) as client, pytest.raises(NoReplyError):
            client.status()
    with pytest.raises(NotRunningError):
        daemon.client.status()
    assert daemon.start().wait_until_idle()
