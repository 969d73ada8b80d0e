"""The bridge in front of Supysonic, a real server."""

import os
import re
import subprocess
import sys
from itertools import batched
from pathlib import Path
from urllib.parse import urlencode

import pytest
from libopensonic import Connection

from .support import FORM_HEADERS, PASSWORD, XMLNS, SubsonicClient, get_titles, run_bridge

USER_NAMES = [f"user{number}" for number in range(7)]
CSRF_TOKEN = re.compile(rb'name="csrf_token" value="([^"]+)"')  # its value has a timestamp
SUPYSONIC_SCRIPT = """
import sys
from functools import partial
from supysonic.cli import cli
from supysonic.config import Config
from supysonic.managers import user
from supysonic.web import create_application
from werkzeug.serving import make_server

# The default, scrypt, would take most of the time of every request.
user.generate_password_hash = partial(user.generate_password_hash, method="pbkdf2:sha256:1")
config = Config.from_ini([sys.argv[1]])
for line in (*(["user", "add", name, "-p", sys.argv[3]] for name in sys.argv[4:]),
             ["folder", "add", "music", sys.argv[2]], ["folder", "scan", "--foreground"]):
    cli.main(line, obj=config, standalone_mode=False)
server = make_server("127.0.0.1", 0, create_application(config), threaded=True)
print("port", server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture(scope="module")
def supysonic(library_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("supysonic")
    (config_path := directory / "config").write_text(
        f"[base]\ndatabase_uri = sqlite:///{directory}/db\n"
        f"[webapp]\ncache_dir = {directory}/cache\n[daemon]\nsocket = {directory}/socket\n"
    )
    command = [sys.executable, "-c", SUPYSONIC_SCRIPT, config_path, library_directory, PASSWORD]
    command += ["ann", *USER_NAMES]
    environment = os.environ | {"TMPDIR": str(directory)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            port_line = next(line for line in process.stdout if line.startswith("port "))
            yield SubsonicClient(int(port_line.split()[-1]))
        finally:
            process.kill()


@pytest.fixture(scope="module")
def bridge(supysonic, shared_daemon):
    with run_bridge(supysonic.url, shared_daemon) as client:
        yield client


@pytest.fixture(scope="module")
def user_names():
    """An iterator of users who have no radio history yet."""
    return iter(USER_NAMES)


@pytest.fixture(scope="module")
def songs_by_title(supysonic):
    songs = supysonic.get_json("search3", query="", songCount=99)["searchResult3"]["song"]
    return {song["title"]: song for song in songs}


@pytest.mark.parametrize("post", [False, True])
@pytest.mark.parametrize("suffix", ["", ".view"])
def test_similar_songs_have_the_daemons_order_and_the_servers_fields(
    bridge, supysonic, songs_by_title, ranking, user_names, post, suffix
):
    request = {
        "id": songs_by_title["Piano No. 1"]["id"],
        "count": 3,
        "post": post,
        "u": next(user_names),
    }
    expected_pages = batched(ranking, 3, strict=False)
    for name in ("similarSongs", "similarSongs2"):
        method = f"getS{name[1:]}{suffix}"
        expected_songs = [songs_by_title[title] for title in next(expected_pages)]
        assert bridge.get_validated(method, **request)[name]["song"] == expected_songs
        elements = bridge.get_xml(method, **request).findall(f"{XMLNS}{name}/{XMLNS}song")
        assert tuple(element.get("title") for element in elements) == next(expected_pages)
    assert elements[0].attrib == supysonic.get_xml("getSong", id=elements[0].get("id"))[0].attrib
    assert "30 of the server's 30 songs match: 30 by path and 0 by tags" in bridge.read_log()


def test_albums_artists_and_directories_are_seeds(
    bridge, shared_daemon, tracks_by_title, songs_by_title, user_names
):
    # Supysonic splits an album by artist if it has no album artist.
    for field, size in [("albumId", 2), ("artistId", 2), ("parent", 6)]:
        seed = songs_by_title["Metal No. 1"][field]
        seed_track_ids = [
            tracks_by_title[title]["id"]
            for title, song in songs_by_title.items()
            if song[field] == seed
        ]
        assert len(seed_track_ids) == size
        expected = get_titles(shared_daemon.client.similar(seed_track_ids, 10))
        fields = bridge.get_validated(
            "getSimilarSongs2", id=seed, count=5, u=(user := next(user_names))
        )
        assert get_titles(fields["similarSongs2"]["song"]) == expected[:5]
        assert bridge.get_similar_titles(seed, 5, u=user) == expected[5:]
    (root,) = bridge.get_json("getMusicFolders")["musicFolders"]["musicFolder"]
    assert bridge.get_similar_titles(root["id"]) == []  # every song is under it, and so is a seed


def test_a_client_library_can_call_every_method(
    bridge, shared_daemon, tracks_by_title, songs_by_title
):
    app = Connection("http://127.0.0.1", "ann", PASSWORD, bridge.port, legacy_auth=True)
    start, end = songs_by_title["Piano No. 1"], songs_by_title["Metal No. 1"]
    endpoint_ids = [tracks_by_title[song["title"]]["id"] for song in (start, end)]
    scores = {
        track["title"]: track["score"]
        for track in shared_daemon.client.similar(endpoint_ids[:1], 99)
    }
    try:
        assert app.ping()
        extensions = app.get_open_subsonic_extensions()
        assert [extension.name for extension in extensions] == ["sonicSimilarity"]
        assert [song.title for song in app.get_similar_songs(start["id"])] == list(scores)
        assert [song.title for song in app.get_similar_songs2(start["id"], 3)] == list(scores)[:3]
        matches = app.get_sonic_similar_tracks(start["id"])
        expected_matches = list(scores.items())[:10]
        assert [(match.entry.title, match.similarity) for match in matches] == expected_matches
        path = app.find_sonic_path(start["id"], end["id"], 6)
        assert [match.entry.title for match in path] == get_titles(
            shared_daemon.client.path(*endpoint_ids, 6)
        )
        expected = [1, *(scores[match.entry.title] for match in path[1:])]
        assert [match.similarity for match in path] == pytest.approx(expected, abs=1e-4)
        names = [
            artist["artist"]
            for artist in shared_daemon.client.artists([{"artist": start["artist"]}], 4)
        ]
        artists = app.get_artist_info2(start["artistId"], 4).similar_artist
        assert [artist.name for artist in artists] == names
        directories = app.get_artist_info(start["parent"], 2).similar_artist
        assert len(directories) == 2
        assert all(
            app.get_music_directory(directory.id).name != "piano" for directory in directories
        )
    finally:
        app.cleanup()


def test_errors_have_subsonic_error_codes(bridge, supysonic, songs_by_title):
    seed = songs_by_title["Piano No. 1"]["id"]
    unknown_id = "00000000-0000-0000-0000-000000000000"
    for code, method, request in [
        (40, "getSimilarSongs", {"id": seed, "p": "wrong"}),
        (40, "getArtistInfo2", {"id": seed, "u": "nobody"}),
        (10, "getSonicSimilarTracks", {"id": seed, "u": None}),
        (10, "getSimilarSongs2", {}),
        (10, "findSonicPath", {"startSongId": seed}),
        (70, "getSonicSimilarTracks", {"id": unknown_id}),
        (70, "getSonicSimilarTracks", {"id": songs_by_title["Piano No. 1"]["albumId"]}),
        (0, "findSonicPath", {"startSongId": seed, "endSongId": seed, "count": 0}),
        *((0, "getSimilarSongs", {"id": seed, "count": count}) for count in ("-1", "x", "1.5")),
    ]:
        assert bridge.get_validated(method, **request)["error"]["code"] == code, request
        assert bridge.get_xml(method, **request).find(f"{XMLNS}error").get("code") == str(code)
    server_response = supysonic.call_method("getSimilarSongs", id=unknown_id)
    assert bridge.call_method("getSimilarSongs", id=unknown_id).body == server_response.body
    assert bridge.get_similar_titles(seed, 0) == []
    assert bridge.call_method("getSimilarSongs", post=True, id="x" * 70_000).status == 413


def test_audio_ranges_and_web_pages_are_forwarded(
    bridge, tracks_by_title, supysonic, songs_by_title
):
    data = Path(tracks_by_title["Piano No. 1"]["path"]).read_bytes()
    request = {"id": songs_by_title["Piano No. 1"]["id"]}
    assert bridge.call_method("stream.view", **request).body == data
    assert bridge.call_method("download", post=True, **request).body == data
    partial_response = bridge.call_method("stream", headers={"Range": "bytes=100-199"}, **request)
    assert (partial_response.status, partial_response.body) == (206, data[100:200])
    assert partial_response.headers["Content-Range"] == f"bytes 100-199/{len(data)}"

    def get_cookie_header(response):
        return {"Cookie": response.headers["Set-Cookie"].split(";")[0]}

    login_page = bridge.send_request("GET", "/user/login")
    session = get_cookie_header(login_page)
    for http_method, path in [("GET", "/"), ("GET", "/user/login"), ("HEAD", "/user/login")]:
        proxied = bridge.send_request(http_method, path, headers=session)
        direct = supysonic.send_request(http_method, path, headers=session)
        assert proxied.status == direct.status
        assert CSRF_TOKEN.sub(b"", proxied.body) == CSRF_TOKEN.sub(b"", direct.body)
        assert proxied.headers["Content-Length"] == direct.headers["Content-Length"]
    token = CSRF_TOKEN.search(login_page.body)[1]
    form = urlencode({"user": "ann", "password": PASSWORD, "csrf_token": token})
    session = get_cookie_header(
        bridge.send_request("POST", "/user/login", form, FORM_HEADERS | session)
    )
    assert bridge.send_request("GET", "/user/me", headers=session).status == 200
    assert bridge.send_request("GET", "/user/me").status == 302
