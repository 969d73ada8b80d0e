"""Parsing of CUE sheets, which divide one audio file into tracks."""

import re
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

from timbrel.formats.text_normalization import normalize_text

MAX_SHEET_BYTES = 2**20
_MAX_TRACKS = 999
_FRAMES_PER_SECOND = 75
_TAG_BY_COMMAND = {"TITLE": "title", "PERFORMER": "artist", "GENRE": "genre", "DATE": "date"}
_INDEX_01_PATTERN = re.compile(r"0?1\s+([0-9]{1,5}):([0-9]{1,2})[:.]([0-9]{1,2})")


@dataclass
class CueTrack:
    """One track of a sheet. `start` is in seconds from the beginning of `file_name`."""

    file_name: str = ""
    start: float | None = None
    tags: dict[str, str] = field(default_factory=dict)


def parse_cue_sheet(text: str) -> list[CueTrack]:
    """Return the audio tracks in `text` that have a start time. Invalid lines are ignored."""
    header = track = CueTrack()
    tracks: list[CueTrack] = []
    file_name = ""
    for line in text.splitlines():
        command, argument = _split_command(line)
        if command == "REM":
            command, argument = _split_command(argument)
        if command == "FILE":
            quoted = re.match(r'"(.*)"', argument)
            file_name = quoted[1] if quoted else argument.rpartition(" ")[0] or argument
        elif command == "TRACK":
            tags = {"album" if key == "title" else key: value for key, value in header.tags.items()}
            if "artist" in tags:
                tags["albumartist"] = tags["artist"]
            track = CueTrack(tags=tags | {"tracknumber": _split_command(argument)[0]})
            if "AUDIO" in argument.upper() and len(tracks) < _MAX_TRACKS:
                tracks.append(track)
        elif command == "INDEX" and (match := _INDEX_01_PATTERN.match(argument)):
            minutes, seconds, frames = map(int, match.groups())
            start = 60 * minutes + seconds + frames / _FRAMES_PER_SECOND
            # A track belongs to the file in which it starts; its pregap may be in the previous one.
            track.file_name, track.start = file_name, start
        elif command in _TAG_BY_COMMAND:
            track.tags[_TAG_BY_COMMAND[command]] = argument.removeprefix('"').removesuffix('"')
    return [track for track in tracks if track.start is not None]


def select_tracks_for_file(
    tracks: list[CueTrack], audio_name: str, sheet_name: str, is_only_pair: bool = False
) -> list[CueTrack]:
    """Return those `tracks` of the sheet `sheet_name` that are in the file `audio_name`.

    Rips are often converted or renamed without their sheet, so extensions are not compared. A
    single-file sheet also applies if it is named after the audio file, or if `is_only_pair`: the
    directory has no other sheet or audio file.
    """
    audio_stem = _normalize_stem(audio_name)
    matching = [track for track in tracks if _normalize_stem(track.file_name) == audio_stem]
    is_single_file = len({track.file_name for track in tracks}) == 1
    has_same_name = _normalize_stem(sheet_name) in (audio_stem, normalize_text(audio_name))
    return matching or (tracks if is_single_file and (has_same_name or is_only_pair) else [])


def fits_duration(tracks: list[CueTrack], duration: float | None) -> bool:
    """Return whether `tracks` are in one file of `duration` seconds.

    A track that was cut from an album image may still embed the whole album's sheet.
    """
    starts = [track.start for track in tracks if track.start is not None]
    overrun_count = sum(start >= duration for start in starts) if duration else 0
    # One entry at the very end is the disc's lead-out, or a data track.
    return len({track.file_name for track in tracks}) == 1 and overrun_count <= (len(starts) > 3)


def _normalize_stem(file_name: str) -> str:
    return normalize_text(PureWindowsPath(file_name).stem)


def _split_command(line: str) -> tuple[str, str]:
    command, argument, *_ = [*line.split(maxsplit=1), "", ""]
    return command.upper(), argument.strip()
