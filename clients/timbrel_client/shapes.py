"""The maps of docs/protocol.md, as types."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict

from timbrel.protocol import Filter as Filter
from timbrel.protocol import Kind, Path

Seed = int | Path | Mapping[str, Any]
"""An id, a path, a track, "artist:NAME", "album:NAME", or a map such as {"audio": data}."""
Prior = Literal["pretrained", "measured", "defined"]
State = Literal["indexed", "pending", "skipped", "unavailable"]


class Verdict(TypedDict):
    """The probability that a tag applies to a track, and the source of that estimate."""

    tag: str
    source: Literal["given", "predicted"] | Prior
    probability: float


class Track(TypedDict):
    """A track. Its path is bytes where it is not valid UTF-8, and its times are in seconds."""

    id: int
    path: str | bytes
    artist: str | None
    artists: list[str]
    album_artist: str | None
    album: str | None
    title: str | None
    disc_number: int | None
    track_number: int | None
    year: int | None
    duration: float | None
    start: float
    stop: float | None
    state: State
    reason: str | None
    labels: list[str]
    kind: Kind | None
    size: int | None
    bpm: float | None
    key: str | None
    camelot: str | None
    value: NotRequired[bool]
    entry: NotRequired[int]
    suggested_genre: NotRequired[str | None]
    genre_confidence: NotRequired[float | None]
    point: NotRequired[bytes]
    score: NotRequired[float]
    tags: NotRequired[list[Verdict]]


class Group(TypedDict):
    """An artist or an album, with its three highest-scoring tracks."""

    artist: str | None
    album: NotRequired[str]
    ids: NotRequired[list[int]]
    score: float
    tracks: list[Track]


class Label(TypedDict):
    """Whether `tag` applies to `track`. A `value` of None clears the label."""

    track: Seed
    tag: str
    value: bool | None


class Tag(TypedDict):
    """A tag that queries may use."""

    tag: str
    source: Literal["learned"] | Prior
    prior: Prior | None
    examples: int
    rejections: NotRequired[int]
    auc: float | None


class QueryTerm(TypedDict):
    """One item of a query's `interpretation`. `start` and `stop` are the offsets of `text`."""

    text: str
    start: int
    stop: int
    term: str
    type: Literal[
        "tag", "artist", "composer", "album", "track", "year", "bpm", "duration", "key", "ignored"
    ]
    name: str
    negated: bool
    degree: Literal["normal", "more", "less"]
    alternative: bool
    seed: bool
    source: NotRequired[Literal["library", "definition", "model", "lexicon", "encoder"]]
    corrected_from: NotRequired[str | None]
    low: NotRequired[float | None]
    high: NotRequired[float | None]
    reason: NotRequired[str]
    suggestions: NotRequired[list[str]]


class ReplyWarning(TypedDict):
    """A warning that came with a result."""

    code: str
    message: str


class MissingEntry(TypedDict):
    """An entry of a saved playlist whose music is not in the library now."""

    entry: int
    path: str | bytes
    index: int


class PlaylistEdit(TypedDict, total=False):
    """One of `insert`, `move`, `remove` and `rename`. Numbers are entries, and not positions."""

    insert: Sequence[Seed]
    move: int
    before: int | None
    remove: int
    rename: str


class Playlist(TypedDict):
    """A saved playlist: either fixed tracks, or a `request` that is evaluated on each read."""

    id: int
    revision: int
    name: str
    count: int | None
    request: dict[str, Any] | None
    daily: bool
    output: str | bytes | None
    tracks: NotRequired[list[Track]]
    missing: NotRequired[list[MissingEntry]]
    replaced: NotRequired[bool]
    inserted: NotRequired[list[int]]
    change: NotRequired[int]


class Change(TypedDict):
    """An import, an edit of tags or a change of a playlist. `time` is in Unix seconds."""

    change: int
    time: float
    description: str


class TagEdit(TypedDict):
    """A renaming of `tag` that is in force, or a deletion if `into` is None."""

    edit: int
    time: float
    tag: str
    into: str | None


class Changes(TypedDict):
    """What can be undone, the latest first."""

    changes: list[Change]
    edits: list[TagEdit]


class Mix(TypedDict):
    """A cluster of the library, named by its tags, with a few typical tracks."""

    name: str
    share: float
    tracks: list[Track]


class PretrainedModel(TypedDict):
    """A model that `timbreld fetch` installs."""

    name: str
    present: bool


class Status(TypedDict):
    """The daemon's state and indexing progress."""

    protocol: int
    version: str
    pid: int
    weights: bool
    models: list[PretrainedModel]
    indexed: int
    pending: int
    refining: int
    reencoding: int
    skipped: int
    unavailable: int
    retrying: int
    analysed: int
    refined: int
    idle: bool
    scanning: bool
    paused: bool
    activity: str | None
    faults: list[str]
    folders: list[str | bytes]
    recipe: str | None
    model: str | None
    next_model: str | None
    metric: dict[str, Any] | None
    cluster: dict[str, int] | None


class Events(TypedDict):
    """A page of events, and the cursor after the last of them."""

    events: list[dict[str, Any]]
    cursor: int
    missed: bool
