import json
import socket
import stat
from pathlib import Path

import msgpack
import psutil
import pytest
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st

from support import Daemon, run_program, wait_until, write_song
from timbrel.protocol import FILTERS, MAX_REQUEST_BYTES
from timbrel.server.curve_keys import CurveKeys
from timbrel.server.operations import OPERATIONS
from timbrel_client import Client, ClientError, NotRunningError, RefusedError

STATUS_REQUEST = msgpack.packb({"op": "status"})


@pytest.fixture(scope="module")
def mutable_daemon(library_directory):
    """A daemon whose state the tests may modify."""
    with Daemon(library_directory) as running:
        running.start().wait_until_idle()
        yield running


@pytest.fixture(scope="module")
def connect(shared_daemon):
    context = zmq.Context()

    def connect_socket(socket_type=zmq.REQ, daemon=shared_daemon, **options):
        peer = context.socket(socket_type)
        for name, value in {"rcvtimeo": 30_000, "linger": 0, **options}.items():
            setattr(peer, name, value)
        peer.connect(daemon.endpoint)
        return peer

    yield connect_socket
    context.destroy(linger=0)


def send_frames(peer, *frames):
    peer.send_multipart(frames)
    return msgpack.unpackb(peer.recv_multipart()[-1])


def test_each_socket_type_gets_its_reply(connect):
    request = msgpack.packb({"op": "status", "id": "x", "a future field": 1})
    for peer in (connect(), connect(req_correlate=1), connect(zmq.DEALER)):
        assert send_frames(peer, request)["id"] == "x"


@pytest.mark.parametrize(
    ("frames", "code"),
    [
        ([b""], "bad_request"),
        ([b"\xc1"], "bad_request"),
        ([STATUS_REQUEST + b"\0"], "bad_request"),
        ([msgpack.packb([1])], "bad_request"),
        ([msgpack.packb({"op": "simlar"})], "unknown_op"),
        ([msgpack.packb({"op": "similar", "seeds": [1], "count": 2**40})], "bad_request"),
        ([msgpack.packb({"op": "similar", "seeds": [1], "count": True})], "bad_request"),
        ([msgpack.packb({"op": "similar", "seeds": ["relative.mp3"]})], "bad_request"),
        ([b"\x91" * 100_000], "too_large"),
        ([b"\xdd\xff\xff\xff\xff"], "too_large"),
        ([b"x"] * 5000, "too_large"),
        ([bytes(MAX_REQUEST_BYTES + 1)], "too_large"),
    ],
    ids=range(12),
)
def test_a_malformed_request_gets_an_error(connect, frames, code):
    with connect() as peer:
        assert send_frames(peer, *frames)["error"]["code"] == code
        assert send_frames(peer, STATUS_REQUEST)["ok"]


WORDS = st.sampled_from(
    ["audio", "words", "artist", "album", "track", "tag", "folder", "value", "piano", "/"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 40) | st.integers(-(2**63), 2**64 - 1) | st.floats()
    | st.text(max_size=8) | st.binary(max_size=8) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=5,
)  # fmt: skip


def test_random_requests_cause_no_internal_error(connect, mutable_daemon):
    accepted_ops = set()

    @settings(max_examples=600)
    @given(data=st.data())
    def send_request(data):
        ops = sorted(OPERATIONS.keys() - {"pause", "events", "reload", "stop"})
        op = data.draw(st.sampled_from(ops))
        fields = ["id", *OPERATIONS[op][0].__struct_fields__]
        label = {"track": 1, "tag": "a"} | data.draw(st.dictionaries(WORDS, VALUES, max_size=1))
        defaults = {"seeds": [1], "start": 1, "end": 2, "labels": [label], "name": "a"}
        request = {"op": op} | {name: defaults[name] for name in defaults if name in fields}
        request |= data.draw(st.dictionaries(st.sampled_from(fields), VALUES, max_size=2))
        if data.draw(st.booleans()):
            request["filter"] = {data.draw(st.sampled_from(list(FILTERS))): data.draw(VALUES)}
        with connect(daemon=mutable_daemon) as peer:
            reply = send_frames(peer, msgpack.packb(request))
        if reply["ok"]:
            accepted_ops.add(op)
        else:
            assert reply["error"]["code"] != "failed"

    send_request()
    assert accepted_ops >= {"similar", "playlist", "label", "tracks", "tags"}


def test_clients_that_disconnect_or_never_read_leak_nothing(shared_daemon, connect):
    daemon = psutil.Process(shared_daemon.process.pid)
    request = msgpack.packb({"op": "tracks", "ids": list(range(1, 31)) * 100})
    with connect() as peer:  # for the first large reply, pyzmq opens descriptors that it keeps
        assert send_frames(peer, request)["ok"]
    initial_rss, initial_fd_count = daemon.memory_info().rss, daemon.num_fds()
    for _ in range(30):
        with connect(zmq.DEALER, linger=100) as peer:
            peer.send(STATUS_REQUEST)
    with connect(zmq.DEALER, rcvhwm=1) as non_reading_peer:
        for _ in range(300):
            non_reading_peer.send(request)
        assert shared_daemon.client.tracks(count=1000)  # in the same executor, and so after them
        wait_until(lambda: daemon.cpu_percent(0.2) < 10)
        assert daemon.memory_info().rss < initial_rss + 100e6
    wait_until(lambda: daemon.num_fds() <= initial_fd_count + 6)


def test_an_endless_message_is_disconnected(shared_daemon):
    daemon = psutil.Process(shared_daemon.process.pid)
    initial_rss, peak_rss = daemon.memory_info().rss, 0
    greeting = b"\xff" + bytes(8) + b"\x7f\x03\x00" + b"NULL".ljust(52, b"\0")
    ready = b"\x05READY\x0bSocket-Type\0\0\0\x06DEALER"
    frame = b"\x03" + (2**20).to_bytes(8) + bytes(2**20)  # long, with more to follow
    with socket.socket(socket.AF_UNIX) as peer, pytest.raises(ConnectionError):
        peer.connect(shared_daemon.endpoint.removeprefix("ipc://"))
        peer.sendall(greeting + bytes([4, len(ready)]) + ready)
        for _ in range(2000):
            peer.sendall(frame)
            peak_rss = max(peak_rss, daemon.memory_info().rss)
    assert peak_rss < initial_rss + 500e6
    assert wait_until(shared_daemon.poll_status)["indexed"] == 30  # once it listens again


def test_tcp_requires_an_allowed_key_and_restricts_paths(music_directory, daemon, tmp_path):
    write_song(music_directory / "a.flac", 1)
    outside_path = write_song(tmp_path / "secret.flac", 2)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        daemon.endpoint = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
    assert "needs CURVE keys" in daemon.run_once("--endpoint", "tcp://*:1", check=False).stderr

    key = Path(run_program("timbreld", "keys", "laptop", "--state", daemon.state).stdout.strip())
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    daemon.client.close()
    daemon.client = Client(daemon.endpoint, key=key)
    daemon.start().wait_until_idle(indexed=1)
    for path in (outside_path, tmp_path / "absent.flac", music_directory / "../secret.flac"):
        with pytest.raises(RefusedError, match="no track in the library"):
            daemon.client.similar([path])
    assert daemon.client.similar([{"audio": outside_path.read_bytes()}])

    public, secret = (key_bytes.decode() for key_bytes in zmq.curve_keypair())
    forged = json.loads(key.read_text()) | {"public": public, "secret": secret}
    (tmp_path / "forged.key").write_text(json.dumps(forged))
    playlist_fields = {"name": "a", "tracks": [1], "output": str(tmp_path / "a.m3u")}
    for operation, fields in (("stop", {}), ("save_playlist", playlist_fields)):
        with pytest.raises(RefusedError, match="only a client of the daemon's own"):
            daemon.client.request(operation, **fields)

    (daemon.state / "keys/allowed/laptop").unlink()
    with pytest.raises(ClientError):  # on the connection that it already has
        daemon.client.label([{"track": 1, "tag": "revoked"}])
    for key_path in (None, tmp_path / "forged.key", key):
        with (
            Client(daemon.endpoint, key=key_path, timeout=2) as client,
            pytest.raises(NotRunningError),
        ):
            client.status()


def test_creating_keys_protects_a_running_loopback_daemon(daemon):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        daemon.endpoint = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
    daemon.client.close()
    daemon.client = Client(daemon.endpoint)
    daemon.start()
    with Client(daemon.endpoint, timeout=2) as connected_client:
        assert connected_client.status()["pid"] == daemon.process.pid
        key_path = CurveKeys(daemon.state).add_client("laptop")
        with pytest.raises(ClientError):
            connected_client.status()
    daemon.client.close()
    daemon.client = Client(daemon.endpoint, key=key_path)
    assert wait_until(daemon.poll_status)["pid"] == daemon.process.pid
    with Client(daemon.endpoint, timeout=2) as new_client, pytest.raises(NotRunningError):
        new_client.status()
    daemon.stop()


def test_too_many_audio_seeds_are_refused_before_any_is_decoded(shared_daemon):
    with pytest.raises(RefusedError, match="at most 16 seeds"):
        shared_daemon.client.similar([{"audio": b"not audio"}] * 17)


def test_many_clients_query_one_pending_seed(indexed_library, daemon, connect):
    daemon.start().wait_until_idle(indexed=30)
    daemon.client.request("pause")
    seed_path = write_song(indexed_library / "new.flac", 99, seconds=60)
    daemon.wait_for_status(pending=1)
    peers = [connect(daemon=daemon) for _ in range(50)]
    for peer in peers:
        peer.send(msgpack.packb({"op": "similar", "seeds": [str(seed_path)], "count": 3}))
    replies = [msgpack.unpackb(peer.recv()) for peer in peers]
    assert len(replies[0]["result"]["tracks"]) == 3
    assert replies == [replies[0]] * 50


def test_events_report_indexing_and_removal(music_directory, daemon):
    daemon.start().wait_until_idle()
    cursor, events = daemon.client.events(wait=0)["cursor"], []

    def wait_for_event(event_type):
        nonlocal cursor
        while event_type not in [event["type"] for event in events]:
            page = daemon.client.events(cursor)
            assert not page["missed"]
            cursor = page["cursor"]
            events.extend(page["events"])

    write_song(music_directory / "a.flac", 1)
    wait_for_event("indexed")
    (music_directory / "a.flac").unlink()
    wait_for_event("removed")
    wait_for_event("progress")
    assert [event["track"] for event in events if "track" in event] == [1, 1]
    assert daemon.client.events(0)["missed"]
