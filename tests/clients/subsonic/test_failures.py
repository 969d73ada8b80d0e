"""Invalid options, and a server or a daemon that fails."""

import http.client
import shutil
import signal
import socket
from xml.etree import ElementTree

import psutil
import pytest

from support import Daemon, wait_until

from .stand_in import SEED_ID, convert_to_song
from .support import run_bridge


def get_first_title(bridge, seed_id=SEED_ID):
    fields = bridge.get_json("getSimilarSongs", id=seed_id, post=True)
    return fields["similarSongs"]["song"][0]["title"]


def test_a_server_that_fails_times_out_or_disconnects(server, shared_daemon, ranking):
    def send_truncated_body(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n")
        handler.close_connection = True

    with run_bridge(server.url, shared_daemon, "--upstream-timeout", "1") as bridge:
        server.hooks["search3"] = lambda handler: handler.send_body(b"<html>", 500)
        assert get_first_title(bridge) == "Server's"
        assert "could not be listed: search3 gave HTTP 500" in bridge.read_log()
        server.hooks = {"stream": send_truncated_body}
        wait_until(
            lambda: bridge.get_validated("getSonicSimilarTracks", id=SEED_ID)["status"] == "ok"
        )
        with pytest.raises(http.client.IncompleteRead):
            bridge.call_method("stream")
        server.hooks["getSong"] = lambda handler: server.stopping.wait()
        for method in ("getSimilarSongs", "getSong"):
            response = bridge.call_method(method, id=SEED_ID)
            (error,) = ElementTree.fromstring(response.body)
            assert (response.status, error.get("code")) == (504, "0")
        server.hooks.clear()
        assert bridge.get_similar_titles(SEED_ID) == ranking
        with socket.create_connection(("127.0.0.1", bridge.port)) as connection:
            connection.sendall(b"GET /rest/ping?p=s3cret \x01 HTTP/1.1\r\n\r\n")
            assert b" 400 " in connection.recv(100)
        server.hooks["ping"] = lambda handler: handler.connection.shutdown(socket.SHUT_RDWR)
        assert bridge.call_method("ping").status == 502
        assert bridge.call_method("getSimilarSongs", id=SEED_ID).status == 502


def test_a_daemon_that_is_down_starts_gains_a_track_and_hangs(shared_daemon, library_copy, server):
    with Daemon(library_copy) as daemon:
        daemon.copy_state_from(shared_daemon)
        with run_bridge(server.url, daemon) as bridge:
            assert get_first_title(bridge) == get_first_title(bridge) == "Server's"
            assert bridge.read_log().count("the daemon is not running") == 1
            assert len(bridge.get_json("getOpenSubsonicExtensions")["openSubsonicExtensions"]) == 1
            daemon.start().wait_until_idle(indexed=30)
            assert get_first_title(bridge).startswith("Piano")
            shutil.copy(library_copy / "metal/metal-1.flac", library_copy / "copy.flac")
            daemon.wait_for_status(indexed=31)
            new_song = convert_to_song(daemon.get_tracks_by_name()["copy.flac"]) | {"id": "new"}
            server.songs.append(new_song)
            wait_until(lambda: get_first_title(bridge, "new") == "Metal No. 1")
            daemon.process.send_signal(signal.SIGSTOP)
            assert get_first_title(bridge) == "Server's"


def test_the_command_listens_on_loopback_and_rejects_invalid_options(server, bridge, shared_daemon):
    connections = psutil.Process(bridge.process.pid).net_connections()
    listeners = [connection for connection in connections if connection.status == "LISTEN"]
    assert [listener.laddr.ip for listener in listeners] == ["127.0.0.1"]
    for options, message in [
        (["localhost:4533"], "an address such as"),
        ([server.url.replace("//", "//ann:s3cret@")], "may not hold credentials"),
        ([server.url, "--port", bridge.port], "Address already in use"),
    ]:
        result = shared_daemon.run_cli("subsonic", "--upstream", *options, check=False)
        assert result.returncode and message in result.stderr and "s3cret" not in result.stderr


def test_an_upstream_that_refuses_connections_or_is_the_bridge_itself(shared_daemon):
    with socket.socket() as reserved:  # bound, so that nothing else listens on its port
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{(port := reserved.getsockname()[1])}"
        with run_bridge(url, shared_daemon) as bridge:
            assert "Connection refused" in bridge.get_validated("findSonicPath")["error"]["message"]
            assert bridge.send_request("GET", "/").status == 502
        with run_bridge(url, shared_daemon, "--port", str(port)) as bridge:
            assert bridge.call_method("ping").status == 508
