"""The server of `timbrel web`: its start-up, authorization and request validation."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from support import get_ids, wait_until
from timbrel.common.escaping import format_m3u
from web_support import TRACK_COUNT, open_page, run_web_server

pytest_plugins = ["web_fixtures"]


def test_other_commands_do_not_load_the_server():
    code = "import sys, timbrel_client.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"aiohttp", "asyncio", "timbrel_client.web"} & set(loaded)


def test_a_missing_extra_is_named():
    code = "import sys, timbrel_client.cli as c; sys.modules['aiohttp'] = None; c.main(['web'])"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 1
    assert "pip install '.[web]'" in result.stderr


def test_it_listens_on_loopback_and_reports_a_port_in_use(site, web_daemon):
    connections = psutil.Process(site.process.pid).net_connections()
    assert [connection.laddr.ip for connection in connections if connection.status == "LISTEN"] == [
        "127.0.0.1"
    ]
    result = web_daemon.run_cli("web", "--no-browser", "--port", site.port, check=False)
    assert result.returncode == 1
    assert f"cannot listen on port {site.port}" in result.stderr


def test_another_port_is_used_if_the_default_is_in_use(web_daemon):
    with ExitStack() as stack:
        with suppress(OSError):  # another program may have it already
            stack.enter_context(socket.create_server(("127.0.0.1", 8440)))
        with run_web_server(web_daemon, ["--no-browser"]) as site:
            assert site.port != 8440
            assert site.post("tags", {}).status == 200


def test_only_the_token_authorizes(site):
    for headers in ({}, {"Authorization": "Bearer é"}, {"Cookie": f"token={site.token}"}):
        assert site.send_request("POST", "/api/tags", "{}", headers).status == 401
    authorized = site.post("tags", {})
    assert (authorized.status, authorized.getheader("Cache-Control")) == (200, "no-store")
    index_page = site.send_request("GET", "/")
    assert site.token.encode() not in index_page.body
    assert index_page.getheader("Set-Cookie") is None
    assert index_page.getheader("Referrer-Policy") == "no-referrer"
    assert index_page.getheader("Content-Security-Policy").startswith("default-src 'none'")


def test_every_response_has_the_security_headers(site):
    static_prefix = re.search(r"/static/\w+", site.send_request("GET", "/").body.decode())[0]
    for path, status, media_type in [
        (f"{static_prefix}/main.js", 200, "text/javascript"),
        (f"{static_prefix}/absent.js", 404, None),
        ("/static/absent", 404, None),
        ("/api/tags", 401, "application/json"),
        ("/audio/1?key=%FF", 401, "application/json"),
        (site.find_track("piano-1")["audio"], 200, "audio/flac"),
        (site.find_track("interlude")["audio"], 200, "audio/wav"),
    ]:
        response = site.send_request("GET", path)
        assert response.status == status, path
        assert media_type in (None, response.headers.get_content_type())
        assert response.getheader("X-Content-Type-Options") == "nosniff"
        assert response.getheader("Server") is None
        is_immutable = "immutable" in response.getheader("Cache-Control")
        assert is_immutable == path.endswith("main.js")


def test_malformed_and_truncated_requests_are_not_logged(web_daemon):
    with run_web_server(web_daemon) as site:  # which checks on exit that nothing was logged
        head = f"POST /api/tags HTTP/1.1\r\nHost: 127.0.0.1:{site.port}\r\n"
        head += f"Authorization: Bearer {site.token}"
        with socket.create_connection(("127.0.0.1", site.port)) as connection:
            connection.sendall(f"{head}\x01\r\n\r\n".encode())
            assert b" 400 " in connection.recv(100)
        with socket.create_connection(("127.0.0.1", site.port)) as connection:
            connection.sendall(f"{head}\r\nContent-Length: 9\r\n\r\n{{".encode())
        assert site.post("tags", {}).status == 200


def test_other_hosts_and_origins_are_refused_even_with_the_token(site):
    for name, value in [
        ("Host", f"music.example:{site.port}"),
        ("Origin", "http://music.example"),
        ("Origin", f"http://127.0.0.1:{site.port + 1}"),
        ("Origin", "null"),
        ("Sec-Fetch-Site", "same-site"),
    ]:
        assert site.post("tags", {}, **{name: value}).status == 403
    assert site.post("tags", {}, Origin=site.origin).status == 200


def test_bad_requests_are_refused(site, library_directory):
    path = str(library_directory / "piano/piano-1.flac")
    assert site.post("prune", {}).status == 404
    for op, fields in [
        ("search", {"seeds": [path]}),
        ("search", {"query": "piano", "count": 2**70}),
        ("search", {"query": "\ud800"}),
        ("label", {"labels": [{"track": path, "tag": "x"}]}),
        ("tags", {"op": "prune"}),
        ("tags", {"track": path}),
        ("save_playlist", {"name": "x", "tracks": [], "output": str(library_directory / "x.m3u")}),
        ("save_playlist", {"name": "x", "request": {"seeds": [path]}}),
        ("edit_playlist", {"name": "x", "create": True, "edits": [{"insert": [path]}]}),
        ("edit_playlist", {"name": "x", "create": True, "edits": [["insert", [path]]]}),
        ("set_kind", {"track": path, "kind": "noise"}),
        ("path", {"start": 1, "end": path}),
        ('clip?fields={"unlike":[1]}', {}),
        ("news", {"after": "soon"}),
        ("m3u", {"ids": 3}),
        ("map", []),
    ]:
        assert site.post(op, fields).status == 400, (op, fields)
    assert site.send_request("POST", "/api/tags", b"\xff{", site.auth_headers).status == 400
    static_prefix = re.search(r"/static/\w+", site.send_request("GET", "/").body.decode())[0]
    assert site.send_request("GET", f"{static_prefix}/main.js").status == 200
    assert site.send_request("GET", f"{static_prefix}/../access_control.py").status == 404


def test_playlist_changes_return_the_daemons_result(site, get_saved_playlists):
    track_id = site.find_track("latin")["id"]
    saved = json.loads(site.post("save_playlist", {"name": "Odd", "tracks": [track_id]}).body)
    assert (saved["name"], saved["replaced"]) == ("Odd", False)
    (playlist,) = json.loads(site.post("playlists", {"name": "odd"}).body)["playlists"]
    assert (playlist["automatic"], get_ids(playlist["tracks"])) == (False, [track_id])
    assert json.loads(site.post("delete_playlist", {"name": "Odd"}).body)["tracks"] == [track_id]


def test_a_large_upload_is_refused_before_it_is_sent(site):
    response = site.send_request(
        "POST", "/api/clip", None, site.auth_headers | {"Content-Length": str(2**30)}
    )
    assert response.status == 413
    assert "60 MiB" in json.loads(response.body)["message"]
    chunked_body = iter([b" " * 2**20, b"{}"])
    assert site.send_request("POST", "/api/tags", chunked_body, site.auth_headers).status == 413


def test_an_m3u_export_keeps_order_and_unusual_names(site, web_daemon):
    tracks = [
        web_daemon.client.tracks(words=words)[0] for words in ("latin", "interlude", "markup")
    ]
    m3u = site.post("m3u", {"ids": [*get_ids(tracks), 99_999]}).body
    assert m3u == format_m3u(tracks)
    assert b"caf%E9%0Alatin.flac" in m3u


def test_the_browser_is_opened_through_a_private_file(web_daemon, browser, expect, tmp_path):
    browser_script, arguments_path = tmp_path / "browser_script", tmp_path / "arguments"
    browser_script.write_text(f'#!/bin/sh\necho "$@" > "{arguments_path}"\n')
    browser_script.chmod(0o700)
    (home := tmp_path / "home").mkdir()
    environment = os.environ | {"BROWSER": str(browser_script), "HOME": str(home)}
    with run_web_server(web_daemon, ["--port", "0"], env=environment) as site:
        redirect_url = wait_until(
            lambda: arguments_path.exists() and arguments_path.read_text().strip()
        )
        redirect_path = Path.from_uri(redirect_url)
        assert site.token not in redirect_url
        assert (
            redirect_path.stat().st_mode & 0o077 == redirect_path.parent.stat().st_mode & 0o077 == 0
        )
        assert not str(redirect_path.relative_to(home)).startswith(".")  # as a snap requires
        with open_page(browser) as page:
            page.goto(redirect_url)
            expect(page.locator("#summary")).to_contain_text(f"{TRACK_COUNT} tracks")
            assert page.url == f"{site.origin}/"
            assert list(home.iterdir()) == []
            site.process.send_signal(signal.SIGINT)
            assert site.process.wait(30) == 0
            expect(page.get_by_role("alert")).to_contain_text("has stopped")
    arguments_path.unlink()
    with run_web_server(web_daemon, ["--port", "0"], env=environment) as site:
        wait_until(arguments_path.exists)
        assert site.send_request("GET", "/").status == 200
    assert list(home.iterdir()) == []  # although no browser connected


def test_the_page_is_locked_until_it_is_given_the_token(browser, site, expect):
    with open_page(browser) as page:
        requested_urls = []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(site.origin)
        expect(page.get_by_role("alert")).to_contain_text("locked")
        page.goto(site.address)
        expect(page.locator("#summary")).to_contain_text(f"{TRACK_COUNT} tracks")
        assert all(url.startswith(site.origin) and site.token not in url for url in requested_urls)
        assert page.context.cookies() == []
        history = page.context.new_cdp_session(page).send("Page.getNavigationHistory")
        assert not any(site.token in entry["url"] for entry in history["entries"])
