"""Matches the server's songs to the daemon's tracks, by path, size, duration and tags."""

import operator
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import takewhile
from sys import intern
from typing import Any, Literal, NamedTuple

import msgspec

from timbrel.common.escaping import to_printable
from timbrel_client import Track

_DURATION_TOLERANCE_SECONDS = 2.0
"""Servers round durations, and decoders disagree about padding."""
_MAX_CANDIDATES = 200
"""A key that more tracks share is ignored: it is not selective, and comparing them is slow."""

type _Basis = Literal["path", "tags"]


class Metadata(msgspec.Struct, gc=False):
    """What is compared of a song or a track. Text is normalized. Unknown values are empty or 0."""

    reversed_path: tuple[str, ...]
    """The file name, followed by the name of each parent directory."""
    size: int
    duration: float
    title: str
    artist: str
    album: str


class Match(NamedTuple):
    """Indices into the lists of songs and tracks, and the basis of the rule that matched them."""

    song_index: int
    track_index: int
    basis: _Basis


class _Rule(NamedTuple):
    """Matches a song to the tracks with which it shares a key."""

    basis: _Basis
    get_track_keys: Callable[[Metadata], Iterable[Hashable]]
    get_song_keys: Callable[[Metadata], Iterable[Hashable]]
    is_compatible: Callable[[Metadata, Metadata], bool] = lambda _song, _track: True
    skips_matched_tracks: bool = False
    requires_unique_candidate: bool = False


def normalize_text(value: object) -> str:
    """Return `value` as case-folded NFC text with single spaces, or an empty string for None."""
    text = "" if value is None else to_printable(value)
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def extract_song_metadata(song: Mapping[str, Any]) -> Metadata:
    """Return the metadata of `song`, which has the API's type `Child`."""
    size, duration = (_parse_integer(song.get(name)) for name in ("size", "duration"))
    return Metadata(_split_path(song.get("path")), size, duration, *_normalize_tags(song))


def extract_track_metadata(track: Track) -> Metadata:
    """Return the metadata of `track`. A CUE track has neither its file's path nor its size."""
    title, artist, album = _normalize_tags(track)
    duration = track["duration"] or 0.0
    if track["start"] or track["stop"]:
        return Metadata((), 0, duration, title, artist, album)
    reversed_path = _split_path(track["path"])
    title = title or posixpath.splitext(reversed_path[0])[0]  # as servers title an untagged file
    return Metadata(reversed_path, track["size"] or 0, duration, title, artist, album)


def match_songs(songs: Sequence[Metadata], tracks: Sequence[Metadata]) -> list[Match]:
    """Return at most one match for each of `songs`, those of the most reliable rule first."""
    matches: list[Match] = []
    matched_track_indices: set[int] = set()
    unmatched_songs = dict(enumerate(songs))
    for rule in _RULES:
        if not unmatched_songs:
            break
        track_indices_by_key: defaultdict[Hashable, list[int]] = defaultdict(list)
        for track_index, track in enumerate(tracks):
            if not (rule.skips_matched_tracks and track_index in matched_track_indices):
                for key in rule.get_track_keys(track):
                    track_indices_by_key[key].append(track_index)
        for song_index, song in list(unmatched_songs.items()):
            candidates = [
                index
                for key in rule.get_song_keys(song)
                if len(indices := track_indices_by_key.get(key, ())) <= _MAX_CANDIDATES
                for index in indices
                if rule.is_compatible(song, tracks[index])
            ]
            if not candidates or (rule.requires_unique_candidate and len(candidates) > 1):
                continue
            track_index = candidates[0]
            if len(candidates) > 1:  # copies of one file are matched to different tracks
                track_index = max(
                    candidates,
                    key=lambda index: (
                        _score_agreement(song, tracks[index]),
                        index not in matched_track_indices,
                    ),
                )
            matches.append(Match(song_index, track_index, rule.basis))
            matched_track_indices.add(track_index)
            del unmatched_songs[song_index]
    return matches


def _get_title_and_size_keys(metadata: Metadata) -> list[Hashable]:
    return [(metadata.title, metadata.size)] if metadata.title and metadata.size else []


def _get_size_keys(metadata: Metadata) -> list[Hashable]:
    return [metadata.size] if metadata.title and metadata.size else []


def _get_tag_keys(metadata: Metadata) -> list[Hashable]:
    is_complete = metadata.title and metadata.artist and metadata.duration
    return [(metadata.title, metadata.artist, metadata.album)] if is_complete else []


def _durations_agree(song: Metadata, track: Metadata) -> bool:
    are_known = song.duration and track.duration
    return not are_known or abs(song.duration - track.duration) <= _DURATION_TOLERANCE_SECONDS


def _titles_are_nested(song: Metadata, track: Metadata) -> bool:
    """Return whether one title contains all words of the other.

    Servers append subtitles, and differ in how they join or select several title values.
    """
    song_words, track_words = _extract_words(song.title), _extract_words(track.title)
    return song_words <= track_words or track_words <= song_words


# A path generated from tags can equal the real path of another edition, so rules that compare
# sizes come first. They ignore durations, which servers estimate for some files.
_RULES = (
    _Rule(
        "path",
        lambda track: [(track.reversed_path[:depth], track.size) for depth in (1, 2) if track.size],
        lambda song: [(song.reversed_path[:2], song.size)],
    ),
    _Rule("tags", _get_title_and_size_keys, _get_title_and_size_keys),
    # Uncompressed files of one duration have one size, so this rule takes only unmatched tracks.
    _Rule("tags", _get_size_keys, _get_size_keys, _titles_are_nested, skips_matched_tracks=True),
    _Rule(
        "path",
        lambda track: {track.reversed_path[:depth] for depth in (1, 2, 3) if track.reversed_path},
        lambda song: [song.reversed_path[:3]],
        _durations_agree,
        requires_unique_candidate=True,
    ),
    _Rule("tags", _get_tag_keys, _get_tag_keys, _durations_agree),
)


def _score_agreement(song: Metadata, track: Metadata) -> tuple[int, int, int]:
    """Return the numbers of equal tags, equal trailing path components and shared title words."""
    are_equal = map(operator.eq, song.reversed_path, track.reversed_path, strict=False)
    return (
        (song.artist == track.artist) + (song.album == track.album),
        sum(takewhile(bool, are_equal)),
        len(_extract_words(song.title) & _extract_words(track.title)),
    )


def _extract_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _split_path(path: object) -> tuple[str, ...]:
    """Return the normalized components of a POSIX or Windows `path`, the file name first."""
    components = normalize_text(path).replace("\\", "/").split("/")
    return tuple(intern(component) for component in reversed(components) if component) or ("",)


def _normalize_tags(fields: Mapping[str, Any]) -> tuple[str, str, str]:
    title, artist, album = (
        normalize_text(fields.get(name)) for name in ("title", "artist", "album")
    )
    return title, intern(artist), intern(album)


def _parse_integer(value: object) -> int:
    """Return `value` as a non-negative integer, or 0 if it is not a finite number."""
    try:
        return max(0, int(float(str(value))))
    except ValueError, OverflowError:
        return 0
