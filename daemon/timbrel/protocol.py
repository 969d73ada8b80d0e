"""Constants and types shared by the daemon and its clients, as specified in docs/protocol.md."""

import os
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple, TypedDict, get_args

import platformdirs

VERSION = 1
MAX_REQUEST_BYTES = 64 * 2**20
MAX_COUNT = 10_000
MAX_LABELS = 200_000
ENDPOINT_VARIABLE = "TIMBREL_ENDPOINT"
KEY_VARIABLE = "TIMBREL_KEY"

Kind = Literal["music", "speech", "noise"]
KINDS: tuple[Kind, ...] = get_args(Kind)
Path = str | bytes | os.PathLike[str]
Names = str | Sequence[str]
TRACK_FIELDS = (
    *("id", "path", "size", "artist", "artists", "album", "album_artist", "title", "year"),
    *("track_number", "disc_number", "duration", "start", "stop", "state", "reason", "labels"),
    *("kind", "score", "tags", "value"),
)
"""The built-in track fields. A track also has one field per fact that a plugin measures."""


class FilterSpec(NamedTuple):
    """A filter's predicate on a track `field`. The relations `is` and `not` also accept a list."""

    field: str
    relation: Literal["is", "not", "min", "max", "compatible", "flag"]
    type: type
    help: str


class Filter(TypedDict, total=False):
    """Conditions on every result. Request validation and CLI options are generated from it."""

    folder: Annotated[
        Path | Sequence[Path], FilterSpec("folder", "is", str, "Only under this folder.")
    ]
    not_folder: Annotated[
        Path | Sequence[Path], FilterSpec("folder", "not", str, "Not under this one.")
    ]
    artist: Annotated[Names, FilterSpec("artist", "is", str, "Only this artist.")]
    not_artist: Annotated[Names, FilterSpec("artist", "not", str, "Not this artist.")]
    tag: Annotated[Names, FilterSpec("tag", "is", str, "Only tracks that are given this tag.")]
    not_tag: Annotated[Names, FilterSpec("tag", "not", str, "No tracks that are given this tag.")]
    min_year: Annotated[int, FilterSpec("year", "min", int, "From this year.")]
    max_year: Annotated[int, FilterSpec("year", "max", int, "Up to this year.")]
    min_duration: Annotated[
        float, FilterSpec("duration", "min", float, "At least so many seconds.")
    ]
    max_duration: Annotated[float, FilterSpec("duration", "max", float, "At most so many seconds.")]
    min_bpm: Annotated[float, FilterSpec("bpm", "min", float, "At least this tempo.")]
    max_bpm: Annotated[float, FilterSpec("bpm", "max", float, "At most this tempo.")]
    half_or_double: Annotated[
        bool, FilterSpec("bpm", "flag", bool, "Also half or double that tempo.")
    ]
    key: Annotated[Names, FilterSpec("key", "is", str, "Only this key, as F#m or 11A.")]
    compatible_key: Annotated[
        Names, FilterSpec("key", "compatible", str, "Keys that mix with this one.")
    ]
    unlabelled: Annotated[
        bool | str, FilterSpec("labels", "flag", bool, "Only tracks with no label.")
    ]
    exclude: Annotated[Sequence[int], FilterSpec("id", "not", int, "Not the track with this id.")]
    kinds: Annotated[Sequence[Kind], FilterSpec("kind", "is", str, "music, speech or noise.")]


FILTERS: dict[str, FilterSpec] = {
    name: hint.__metadata__[0] for name, hint in Filter.__annotations__.items()
}


def get_default_endpoint() -> str:
    """Return the value of TIMBREL_ENDPOINT if set, or else the per-user socket endpoint.

    The socket is not under XDG_RUNTIME_DIR, which is unset in cron jobs and many remote shells:
    they would resolve a different endpoint than a desktop session.
    """
    try:
        return (
            os.environ.get(ENDPOINT_VARIABLE)
            or f"ipc://{platformdirs.user_state_dir('timbrel')}/socket"
        )
    except RuntimeError:
        raise FileNotFoundError("there is no home folder: set HOME, or give --endpoint") from None


def to_wire_path(path: str | bytes | os.PathLike[str]) -> str | bytes:
    """Return `path` in wire format: `str` if it is valid UTF-8, and `bytes` otherwise."""
    raw = os.fsencode(path)
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw
