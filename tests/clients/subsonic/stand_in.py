"""A stand-in for an OpenSubsonic server, which tests can inspect and make fail.

`server_modes` has subclasses that imitate particular servers.
"""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl

from .support import PASSWORD

SEED_ID = "song Piano No. 1"


def convert_to_song(track):
    """Return `track` as a song whose path is generated from its tags, as in Navidrome."""
    artist, album, title = track["artist"], track["album"], track["title"]
    return {
        "id": f"song {title}",
        "parent": f"album {album}",
        "isDir": False,
        "title": title,
        "album": album,
        "artist": artist,
        "size": track["size"],
        "duration": int(track["duration"]),
        "path": f"{artist}/{album}/01 - {title}{Path(track['path']).suffix}",
        "albumId": f"album {album}",
        "artistId": f"artist {artist}",
        "genres": [{"name": "One"}, {"name": "Two"}],
    }


def list_albums(songs):
    """Return the albums of `songs`. One with several artists is a compilation."""
    artist_ids_by_album = {}
    for song in songs:
        artist_ids_by_album.setdefault(song["albumId"], set()).add(song["artistId"])
    return [
        {"id": album_id, "artistId": min(artist_ids) if len(artist_ids) == 1 else "various"}
        for album_id, artist_ids in sorted(artist_ids_by_album.items())
    ]


class ApiError(Exception):
    """A failure, whose argument is its Subsonic error code."""


class StandInServer(ThreadingHTTPServer):
    """Serves `songs` under /music, and records `requests`.

    `hidden_titles` maps a user to the titles that they cannot access. `hooks` maps a method or
    another path to a function that handles it instead, given the `RequestHandler`.
    """

    request_queue_size = 64

    def __init__(self, tracks):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/music"
        self.songs = self.create_songs(tracks)
        self.hidden_titles, self.hooks, self.requests = {}, {}, []
        self.stopping = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def create_songs(self, tracks):
        return [convert_to_song(track) for track in tracks]

    def render_song(self, song, _client_name):
        return song

    def parse_id(self, _item_type, text):
        return text

    def list_top_directories(self, songs):
        names_by_id = {song["artistId"]: song["artist"] for song in songs}
        return [{"id": artist_id, "name": name} for artist_id, name in names_by_id.items()]

    def list_directory(self, directory_id, songs):
        """Return the albums of an artist, or the songs of an album."""
        album_ids = {song["albumId"] for song in songs if song["artistId"] == directory_id}
        albums = [{"id": album_id, "isDir": True} for album_id in sorted(album_ids)]
        return albums or [song for song in songs if song["albumId"] == directory_id]

    def handle_method(self, method, parameters):
        """Return the fields of the response, or raise `ApiError`."""
        if parameters.get("p") != PASSWORD and "apiKey" not in parameters:
            raise ApiError(40)
        hidden_titles = self.hidden_titles.get(parameters.get("u") or parameters.get("apiKey"), ())
        songs = [song for song in self.songs if song["title"] not in hidden_titles]
        offset = int(parameters.get("songOffset", parameters.get("offset", 0)))

        def render_entries(entries):
            return [
                entry if entry.get("isDir") else self.render_song(entry, parameters.get("c"))
                for entry in entries
            ]

        def find_songs(item_type, field):
            item_id = self.parse_id(item_type, parameters.get("id", ""))
            if not (item_songs := [song for song in songs if song[field] == item_id]):
                raise ApiError(70)
            return item_id, item_songs

        match method:
            case "ping":
                return {}
            case "search3":
                return {"searchResult3": {"song": render_entries(songs[offset : offset + 13])}}
            case "getAlbumList2":
                return {"albumList2": {"album": list_albums(songs)[offset:]}}
            case "getIndexes":
                return {"indexes": {"index": [{"artist": self.list_top_directories(songs)}]}}
            case "getSong":
                return {"song": render_entries(find_songs("song", "id")[1])[0]}
            case "getAlbum":
                album_id, album_songs = find_songs("album", "albumId")
                return {"album": {"id": album_id, "song": render_entries(album_songs)}}
            case "getArtist":
                artist_id, artist_songs = find_songs("artist", "artistId")
                album_ids = {song["albumId"] for song in artist_songs}
                albums = [album for album in list_albums(songs) if album["id"] in album_ids]
                name = artist_songs[0]["artist"]
                return {"artist": {"id": artist_id, "name": name, "album": albums}}
            case "getMusicDirectory":
                directory_id = self.parse_id("directory", parameters.get("id", ""))
                if entries := self.list_directory(directory_id, songs):
                    return {"directory": {"id": directory_id, "child": render_entries(entries)}}
            case "getArtistInfo" | "getArtistInfo2":
                info = {"biography": "<b>Born</b>", "similarArtist": [{"id": "-1", "name": "Far"}]}
                return {method.replace("getA", "a"): info}
            case "getSimilarSongs":
                if parameters.get("id") != "pl-1":  # the only playlist
                    find_songs("song", "id")
                song = {"id": "0", "isDir": False, "title": "Server's"}
                return {"similarSongs": {"song": [song]}}
            case "getOpenSubsonicExtensions":
                return {"openSubsonicExtensions": [{"name": "formPost", "versions": [1]}]}
        raise ApiError(70)


class RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = self.path.partition("?")
        method = path.removeprefix("/music/").removeprefix("rest/").removesuffix(".view")
        parameters = dict(parse_qsl(query) + parse_qsl(body.decode(errors="replace")))
        self.server.requests.append(
            SimpleNamespace(
                method=method,
                path=self.path,
                body=body,
                headers=self.headers,
                parameters=parameters,
            )
        )
        if method in self.server.hooks:
            with suppress(ConnectionError):
                self.server.hooks[method](self)
            return
        envelope = {"version": "1.16.1", "type": "stand-in", "serverVersion": "1", "status": "ok"}
        try:
            fields = self.server.handle_method(method, parameters)
        except ApiError as error:
            fields = {"status": "failed", "error": {"code": error.args[0]}}
        fields = envelope | {"openSubsonic": True} | fields
        self.send_body(json.dumps({"subsonic-response": fields}).encode())

    def do_POST(self):
        self.do_GET()

    def send_body(self, body, status=200, headers=(), content_length=None):
        self.send_response(status)
        for name, value in [*headers, ("Access-Control-Allow-Origin", "*")]:
            self.send_header(name, value)
        self.send_header("Content-Length", content_length or len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
