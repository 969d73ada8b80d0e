"""Reading MPD's queue, and appending to it."""

import posixpath
import re
from typing import NamedTuple

import mpd
from mpd import FailureResponseCode as Code

from timbrel_client.radio.mpd_connection import MpdConnection

_SHEET_TRACK_URI = re.compile(r"(.+)/track(\d{4})")
_START_TOLERANCE_SECONDS = 0.5


class Song(NamedTuple):
    """A file's MPD `uri`, with its `start` in seconds if it is a track of a CUE sheet."""

    uri: str
    start: float | None = None

    @property
    def is_stream(self) -> bool:
        return "://" in self.uri

    def starts_at(self, seconds: float | None) -> bool:
        return abs((self.start or 0) - (seconds or 0)) < _START_TOLERANCE_SECONDS


class Entry(NamedTuple):
    """A song in the queue. Its `id` changes whenever it is added again or MPD restarts."""

    id: str
    song: Song


class Player(MpdConnection):
    """An MPD connection that works with `Song` and `Entry` values."""

    def get_music_directory(self) -> bytes | None:
        """Return MPD's music directory, which only an administrator on a local socket may read."""
        try:
            directory = dict(self.run_command("config")).get("music_directory", "")
        except mpd.CommandError:
            return None
        return directory.encode(errors="surrogateescape") if directory.startswith("/") else None

    def get_entries(self, start: int = 0, stop: int | None = None) -> list[Entry]:
        """Return the queue entries from position `start` up to `stop`."""
        try:
            records = self._fetch_records("playlistinfo", f"{start}:{stop or ''}")
        except mpd.CommandError as error:
            if error.errno != Code.ARG:
                raise
            return []  # the queue has just shrunk
        sheets: dict[str, list[Song]] = {}
        entries = []
        for record in records:
            song = _parse_song(record)
            # MPD shows a sheet as a directory of tracks, whose URIs omit the audio file.
            if not song.is_stream and (match := _SHEET_TRACK_URI.fullmatch(song.uri)):
                sheet, number = match[1], int(match[2])
                if sheet not in sheets:
                    sheets[sheet] = self._read_sheet(sheet)
                song = sheets[sheet][number - 1] if 0 < number <= len(sheets[sheet]) else song
            entries.append(Entry(record["Id"], song))
        return entries

    def append_song(self, song: Song, stop: float | None) -> Entry | None:
        """Append `song`, ending at `stop` seconds. Return its entry, or None if MPD lacks it."""
        if "\n" in song.uri:  # it would end the command, so MPD lists no such file
            return None
        try:
            if song.start is not None and (entry := self._append_from_sheet(song)):
                return entry
            [(_, entry_id)] = self.run_command("addid", song.uri)
            if song.start is not None:
                self.client.rangeid(entry_id, f"{song.start}:{stop or ''}")
        except mpd.CommandError as error:
            if error.errno != Code.NO_EXIST:
                raise
            return None
        return Entry(entry_id, song)

    def _append_from_sheet(self, song: Song) -> Entry | None:
        """Load `song` from its CUE sheet, which gives it its own title, unlike a file range."""
        for key, sheet in self.run_command("lsinfo", posixpath.dirname(song.uri)):
            # MPD 0.24 lists a CUE sheet as a directory, and 0.23 as a playlist.
            if key in ("directory", "playlist") and sheet.lower().endswith(".cue"):
                for index, sheet_song in enumerate(self._read_sheet(sheet)):
                    if sheet_song.uri == song.uri and sheet_song.starts_at(song.start):
                        self.run_command("load", sheet, f"{index}:{index + 1}")
                        # `load` returns no ID, so use that of the file's last entry.
                        records = self._fetch_records("playlistfind", "file", song.uri)
                        return Entry(records[-1]["Id"] if records else "", song)
        return None

    def _read_sheet(self, uri: str) -> list[Song]:
        try:
            return [_parse_song(record) for record in self._fetch_records("listplaylistinfo", uri)]
        except mpd.CommandError:
            return []

    def _fetch_records(self, command: str, *arguments: str) -> list[dict[str, str]]:
        records: list[dict[str, str]] = []
        for key, value in self.run_command(command, *arguments):
            if key == "file":
                records.append({})
            records[-1][key] = value
        return records


def _parse_song(record: dict[str, str]) -> Song:
    start = record.get("Range", "").partition("-")[0]
    return Song(record["file"], float(start) if start else None)
