"""Requests that the bridge forwards, and the headers that it sends to the server."""

import gzip
import os
import threading

from aiohttp.test_utils import make_mocked_request

from timbrel_client.subsonic.upstream import Upstream, parse_upstream_url

from .stand_in import SEED_ID, StandInServer
from .support import run_bridge


def test_other_requests_are_streamed_unchanged(server, bridge):
    compressed = gzip.compress(b"page")
    response_headers = [
        ("Set-Cookie", "a=1"),
        ("Set-Cookie", "b=2"),
        ("Content-Encoding", "gzip"),
        ("Content-Disposition", 'attachment; filename="é.mp3"'.encode().decode("latin-1")),
    ]
    server.hooks["a%2Fb%0A"] = lambda handler: handler.send_body(compressed, 201, response_headers)
    target, upload = "/a%2Fb%0A?x=%7e+%FF&x", os.urandom(3 * 2**20)
    for prefix in ("", "/music"):
        response = bridge.send_request("POST", prefix + target, upload, {"X-Custom": "1"})
        assert (response.status, response.body) == (201, compressed)
        headers = response.headers.items()
        assert [header for header in headers if header in response_headers] == response_headers
        request = server.requests[-1]
        assert (request.path, request.body) == (f"/music{target}", upload)
        assert request.headers["X-Custom"] == "1"
        assert not {"Cookie", "User-Agent", "Content-Type"} & set(request.headers)
        assert request.headers["X-Forwarded-Host"] == f"127.0.0.1:{bridge.port}"
    assert bridge.send_request("GET", "/%2e%2e/private").status == 400

    with StandInServer([]) as other_server:
        for location, expected in [(f"{server.url}/app", "/music/app"), (other_server.url,) * 2]:
            server.hooks["ping"] = lambda handler, location=location: handler.send_body(
                b"", 302, [("Location", location)]
            )
            assert bridge.call_method("getSimilarSongs", id=SEED_ID).status == 200
            assert bridge.call_method("ping").headers["Location"] == expected
        bridge.send_request("GET", f"{other_server.url}/rest/getSong", None, {"Host": "127.0.0.1"})
        assert server.requests[-1].method == "getSong"
        assert not other_server.requests

    disconnected = threading.Event()

    def stream_until_disconnected(handler):
        handler.send_body(b"first", content_length=10**9)
        handler.rfile.read(1)
        disconnected.set()

    server.hooks["events"] = stream_until_disconnected
    with bridge.connect() as connection:
        connection.request("GET", "/events")
        with connection.getresponse() as response:
            assert response.read(5) == b"first"
    assert disconnected.wait(20)


def test_identity_headers_are_forwarded_only_if_configured(server, bridge, shared_daemon, ranking):
    identity_names = ["Remote-User", "remote_user", "X-Forwarded-User", "X-Auth-Request-Email"]
    identity_names += ["X-Authentik-Name", "X-WebAuth-User", "Tailscale-User-Login"]
    other_names = ["User-Agent", "Authorization", "X-ND-Authorization", "X-Forwarded-Proto"]
    headers = dict.fromkeys(identity_names + other_names, "admin")

    def get_forwarded_names(client):
        server.requests.clear()
        client.call_method("getSong", id=SEED_ID, headers=headers)
        assert client.get_nearest_titles(SEED_ID, 3, headers=headers) == ranking[:3]
        return {name for request in server.requests for name in headers if name in request.headers}

    assert get_forwarded_names(bridge) == set(other_names)
    with run_bridge(server.url, shared_daemon, "--identity-header", "remote-user") as client:
        assert get_forwarded_names(client) == {"Remote-User", *other_names}


def test_other_machines_may_set_only_the_public_url_headers():
    upstream = Upstream(parse_upstream_url("http://127.0.0.1:1"), 1, ["Remote-User"])
    headers = {"Host": "bridge", "Remote-User": "admin", "X-Forwarded-For": "127.0.0.9"}
    public_url_headers = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "music.example"}

    def get_forwarded_values(peer):
        request = make_mocked_request("GET", "/", headers | public_url_headers).clone(remote=peer)
        forwarded = upstream.build_headers(request)
        assert {name: forwarded[name] for name in public_url_headers} == public_url_headers
        return forwarded.get("Remote-User"), forwarded["X-Forwarded-For"]

    assert get_forwarded_values("192.0.2.1") == (None, "192.0.2.1")
    assert get_forwarded_values("127.0.0.1") == ("admin", "127.0.0.9, 127.0.0.1")
