"""Measures the latency of `timbrel subsonic` on a large library, in front of a stand-in server.

python benchmarks/subsonic.py SCRATCH SIZE MUSIC [MUSIC ...]

The library is that of scale.py, and SCRATCH may be shared with it. The stand-in generates paths
from tags, so songs are matched by tags, and it lacks one song in ten.
"""

import http.client
import multiprocessing
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np
import psutil
from aiohttp import web

from harness import BIN, print_row, run_daemon, wait_for_status
from scale import CONFIG, prepare_library, time_calls


def convert_to_song(track):
    artist, album, title = track["artist"], track["album"], track["title"]
    return {
        "id": f"song-{track['id']}",
        "parent": album,
        "isDir": False,
        "title": title,
        "album": album,
        "artist": artist,
        "year": track["year"],
        "size": track["size"],
        "duration": int(track["duration"]),
        "contentType": "audio/flac",
        "suffix": "flac",
        "path": f"{artist}/{album}/01 - {title}.flac",
        "albumId": album,
        "artistId": artist,
    }


def serve_stand_in(listener, songs):
    songs_by_id = {song["id"]: song for song in songs}

    async def handle_request(request):
        method, query, fields = request.match_info["method"], request.query, {}
        if method == "getSong":
            fields = {"song": songs_by_id[query["id"]]}
        elif method == "getArtist":
            fields = {"artist": {"id": query["id"], "name": query["id"]}}
        elif method == "search3":
            page = songs[int(query["songOffset"]) :][: int(query["songCount"])]
            fields = {"searchResult3": {"song": page}}
        return web.json_response({"subsonic-response": {"status": "ok", **fields}})

    app = web.Application()
    app.router.add_get("/rest/{method}.view", handle_request)
    web.run_app(app, sock=listener, print=None, access_log=None)


@contextmanager
def run_bridge_and_server(endpoint, songs):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = multiprocessing.get_context("spawn").Process(
            target=serve_stand_in, args=(listener, songs)
        )
        server.start()
        upstream = f"http://127.0.0.1:{listener.getsockname()[1]}"
        command = [BIN / "timbrel", "--endpoint", endpoint, "subsonic", "--upstream", upstream]
        with subprocess.Popen([*command, "--port", "0"], stdout=subprocess.PIPE) as bridge:
            try:
                address = urlsplit(bridge.stdout.readline().decode().strip()).netloc
                with closing(http.client.HTTPConnection(address)) as connection:
                    yield connection, psutil.Process(bridge.pid), psutil.Process(server.pid)
            finally:
                bridge.terminate()
                server.terminate()
                server.join()


def call_method(connection, method, **parameters):
    query = urlencode({"u": "u", "p": "p", **parameters})
    connection.request("GET", f"/rest/{method}.view?{query}")
    return connection.getresponse().read()


def get_cpu_milliseconds(processes):
    return np.array([1000 * sum(process.cpu_times()[:2]) for process in processes])


def measure_requests(connection, processes, songs):
    seeds = [songs[index] for index in np.random.default_rng(0).permutation(len(songs))]

    def make_song_request(method, **parameters):
        return lambda index: call_method(connection, method, id=seeds[index]["id"], **parameters)

    def make_artist_request(method):
        return lambda index: call_method(connection, method, id=seeds[index]["artistId"], f="json")

    def request_path(index):
        endpoints = {"startSongId": seeds[index]["id"], "endSongId": seeds[-index - 1]["id"]}
        return call_method(connection, "findSonicPath", **endpoints, f="json")

    calls = {
        "`getSong`, forwarded": (make_song_request("getSong", f="json"), 1),
        "`getSonicSimilarTracks`, 10": (make_song_request("getSonicSimilarTracks", f="json"), 10),
        "`getSimilarSongs`, 50": (make_song_request("getSimilarSongs", f="json"), 50),
        "`getSimilarSongs`, 50, XML": (make_song_request("getSimilarSongs"), 50),
        "`getSimilarSongs2` of an artist, 50": (make_artist_request("getSimilarSongs2"), 50),
        "`getArtistInfo2`, 20": (make_artist_request("getArtistInfo2"), 20),
        "`findSonicPath`, 25": (request_path, 25),
    }
    print_row("request", "median ms", "p95 ms", "CPU ms: bridge", "daemon", "server")
    for name, (call, expected_count) in calls.items():
        body = call(0)
        assert body.count(b'"id":') + body.count(b" id=") == expected_count, body
        cpu_before = get_cpu_milliseconds(processes)
        latencies = time_calls(call, seconds=3.0, max_calls=min(1000, len(seeds) // 2))
        cpu_per_request = (get_cpu_milliseconds(processes) - cpu_before) / len(latencies)
        print_row(
            name, *map(float, np.percentile(latencies, [50, 95])), *map(float, cpu_per_request)
        )


def main(scratch, size, music_directories):
    home = prepare_library(scratch, size, music_directories)
    with run_daemon(home / "music", scratch=home, config=CONFIG) as (process, client):
        wait_for_status(client)
        pages = (client.tracks(offset, 10_000) for offset in range(0, size, 10_000))
        songs = [convert_to_song(track) for page in pages for track in page if track["id"] % 10]
        with run_bridge_and_server(client.endpoint, songs) as (connection, bridge, server):
            call_method(connection, "ping")
            start_time, parameters = time.monotonic(), {"id": songs[0]["id"], "f": "json"}
            while b'"error"' in call_method(connection, "getSonicSimilarTracks", **parameters):
                time.sleep(0.1)
            print_row("first answer, s", time.monotonic() - start_time)
            measure_requests(connection, [bridge, psutil.Process(process.pid), server], songs)
            print_row("memory of the bridge, MB", bridge.memory_info().rss / 1e6)


if __name__ == "__main__":
    scratch, *music_directories = (Path(path).resolve() for path in (sys.argv[1], *sys.argv[3:]))
    main(scratch, int(sys.argv[2]), music_directories)
