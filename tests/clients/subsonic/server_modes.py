"""Modes of the stand-in server that imitate the IDs, paths and errors of three real servers."""

import re
from pathlib import Path

from .stand_in import ApiError, StandInServer, convert_to_song


class NavidromeServer(StandInServer):
    """Directories are artists and albums. Paths and fields depend on the client's name."""

    def __init__(self, tracks):
        self.real_path_clients = set()
        """The clients whose player has Report Real Path enabled."""
        self._real_paths = {}
        super().__init__(tracks)

    def create_songs(self, tracks):
        songs = super().create_songs(tracks)
        for song, track in zip(songs, tracks, strict=True):
            # Without an album artist, each artist gets a separate album.
            song["parent"] = song["albumId"] = f"album {song['album']} by {song['artist']}"
            self._real_paths[song["id"]] = track["path"]
        return songs

    def render_song(self, song, client_name):
        if client_name == "SubMusic":  # the default of Subsonic.MinimalClients
            return {name: song[name] for name in ("id", "title", "isDir")}
        if client_name in self.real_path_clients:
            return song | {"path": self._real_paths[song["id"]]}
        return song


class FileTreeServer(StandInServer):
    """Has relative paths, real directories, and IDs that number each item type from 1."""

    directory_prefix = None

    @property
    def id_prefixes(self):
        return {"song": "tr", "album": "al", "artist": "ar", "directory": self.directory_prefix}

    def create_songs(self, tracks):
        numbers = {item_type: {} for item_type in self.id_prefixes}

        def get_id(item_type, key):
            number = numbers[item_type].setdefault(key, len(numbers[item_type]) + 1)
            return f"{self.id_prefixes[item_type]}-{number}"

        return [
            convert_to_song(track)
            | {
                "id": get_id("song", path := Path(track["path"])),
                "path": f"{path.parent.name}/{path.name}",
                "parent": get_id("directory", path.parent),
                "albumId": get_id("album", path.parent),
                "artistId": get_id("artist", track["artist"]),
            }
            for track in tracks
        ]

    def list_top_directories(self, songs):
        names_by_id = {song["parent"]: Path(song["path"]).parent.name for song in songs}
        return [{"id": directory_id, "name": name} for directory_id, name in names_by_id.items()]

    def list_directory(self, directory_id, songs):
        return [song for song in songs if song["parent"] == directory_id]


class GonicServer(FileTreeServer):
    """A directory is an album, and a lookup uses only the number of an ID."""

    directory_prefix = "al"

    def parse_id(self, item_type, text):
        if not (match := re.fullmatch(r"(?:tr|al|ar|pl)-(\d+)", text)):
            raise ApiError(10)
        return f"{self.id_prefixes[item_type]}-{match[1]}"


class LmsServer(FileTreeServer):
    """An ID of another item type counts as a missing parameter."""

    directory_prefix = "dir"

    def parse_id(self, item_type, text):
        if not re.fullmatch(rf"{self.id_prefixes[item_type]}-\d+", text):
            raise ApiError(10)
        return text
