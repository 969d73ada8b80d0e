"""Conversion between MPD's URIs, relative to its music directory, and the daemon's paths."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import product

from timbrel.common.escaping import encode_path
from timbrel.protocol import MAX_COUNT
from timbrel_client import Client, RefusedError, Seed, Track
from timbrel_client.radio.player import Song


class MusicDirectory:
    """MPD's music directory, at the daemon's `path` for it. An instance serves one refill."""

    def __init__(self, client: Client, path: bytes) -> None:
        self.path = path
        self._client = client
        self._cue_tracks_by_uri: dict[str, list[Track]] = {}
        # A music directory is often a set of symlinks to disks, which the daemon watches directly.
        self._prefixes = {
            _add_trailing_slash(path): b"",
            _add_trailing_slash(os.path.realpath(path)): b"",
        }
        with suppress(OSError), os.scandir(path) as entries:
            for link in (entry for entry in entries if entry.is_symlink()):
                self._prefixes.setdefault(
                    _add_trailing_slash(os.path.realpath(link)), _add_trailing_slash(link.name)
                )
        link_targets = [prefix for prefix, link in self._prefixes.items() if link]
        self.directories = [path, *filter(os.path.isdir, link_targets)]

    def to_song(self, track: Track) -> Song | None:
        """Return the MPD song for `track`, or None if it is outside the directory."""
        path = encode_path(track["path"])
        directory, name = os.path.split(path)
        for candidate_path in (path, os.path.join(os.path.realpath(directory), name)):
            for prefix, link in self._prefixes.items():
                if candidate_path.startswith(prefix):
                    uri = (link + candidate_path.removeprefix(prefix)).decode(
                        errors="surrogateescape"
                    )
                    return Song(uri, track["start"] if track["start"] or track["stop"] else None)
        return None

    def intersect_directories(self, directories: Iterable[bytes]) -> list[bytes]:
        """Return the directories that are within both MPD's and one of `directories`."""
        mpd_prefixes = [
            _add_trailing_slash(os.path.realpath(directory)) for directory in self.directories
        ]
        other_prefixes = [
            _add_trailing_slash(os.path.realpath(directory)) for directory in directories
        ]
        pairs = (sorted(pair, key=len) for pair in product(mpd_prefixes, other_prefixes))
        return [inner for outer, inner in pairs if inner.startswith(outer)]

    def to_seed(self, song: Song) -> Seed:
        """Return the daemon's track ID or path for `song`."""
        if song.start is not None:  # the path would name every track of the sheet
            if song.uri not in self._cue_tracks_by_uri:
                self._cue_tracks_by_uri[song.uri] = _find_tracks_by_file_name(self._client, song)
            for track in self._cue_tracks_by_uri[song.uri]:
                track_song = song.starts_at(track["start"]) and self.to_song(track)
                if track_song and track_song.uri == song.uri:
                    return track["id"]
        return os.path.join(self.path, _encode_uri(song))


def locate_music_directory(
    client: Client, songs: Iterable[Song], candidates: Sequence[bytes]
) -> bytes | None:
    """Return the daemon's path for MPD's music directory, from the first known of `songs`.

    `candidates` are tried first. Otherwise MPD is on another machine or mount, and the directory is
    the prefix of an indexed path that ends in the song's URI.
    """
    for song in songs:
        if os.path.isabs(song.uri):  # played from outside the music directory
            continue
        for candidate in candidates:
            if _is_indexed(client, os.path.join(candidate, _encode_uri(song))):
                return candidate
        suffix = b"/" + _encode_uri(song)
        paths = [encode_path(track["path"]) for track in _find_tracks_by_file_name(client, song)]
        if directories := [path.removesuffix(suffix) for path in paths if path.endswith(suffix)]:
            return min(directories, key=len) or b"/"
    return None


def _is_indexed(client: Client, path: bytes) -> bool:
    try:
        client.annotate(path, 1)
    except RefusedError as error:
        if error.code not in ("unknown_track", "not_ready"):
            raise
        return False
    return True


def _find_tracks_by_file_name(client: Client, song: Song) -> list[Track]:
    stem = os.path.splitext(os.path.basename(_encode_uri(song)))[0]
    return client.tracks(count=MAX_COUNT, words=stem.decode(errors="replace"), state="indexed")


def _encode_uri(song: Song) -> bytes:
    return song.uri.encode(errors="surrogateescape")


def _add_trailing_slash(directory: bytes) -> bytes:
    return os.path.join(directory, b"")
