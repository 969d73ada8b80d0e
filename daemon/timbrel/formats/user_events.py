"""The events of the user data log, as the database and exports hold them.

An event assigns a value to a key. For each key, the event with the latest time counts, unless it
was undone. State is therefore a function of the set of events, in whatever order they arrived.
"""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from timbrel.formats.tag_names import FACETS
from timbrel.formats.text_normalization import get_match_key
from timbrel.protocol import Kind

type EventType = Literal["label", "kind", "tag_edit", "playlist", "entry"]


class Label(NamedTuple):
    """An answer on a tag. Its event's key is the tag's key; `answer` None clears earlier ones."""

    name: str
    answer: bool | None
    facet: Annotated[str, msgspec.Meta(pattern=f"^(|{'|'.join(FACETS)})$")] = ""


class TagEdit(NamedTuple):
    """A tag renamed, or deleted if `new_name` is None. Its event's key is the key of `name`."""

    name: str
    new_name: str | None


class PlaylistDefinition(msgspec.Struct, frozen=True, omit_defaults=True):
    """A saved playlist without its entries. Its event's key is the playlist's ID."""

    name: str
    request: dict[str, Any] | None = None
    """The fields of a `playlist` request, less the tracks that it names, which are entries."""
    daily: bool = False
    output: bytes | None = None
    relative: bool = False
    rewrite: tuple[bytes, bytes] | None = None
    """A directory, and its replacement at the start of paths."""
    request_time: int = 0
    """When `request` was saved. Later tag edits apply to it."""
    anchors: dict[bytes, list[bytes]] = {}
    """Each music root at that time, with sample files by which it is recognized after a move."""


class Entry(NamedTuple):
    """A recording's position in a playlist. Its event's key is `PLAYLIST/ROLE/ENTRY`."""

    position: Annotated[float, msgspec.Meta(ge=-1e15, le=1e15)]
    is_removed: bool = False


class Event(NamedTuple):
    """One event. `time`, `type` and `key` identify it in every database and export."""

    time: int
    """Microseconds since 1970."""
    type: EventType
    key: str
    value: Any
    is_undone: bool = False
    recording: int | None = None
    """The local ID of the recording that it is about, if its type has one."""
    path: bytes = b""
    """The file that held the recording at that time."""


_DECODERS: Mapping[str, msgspec.msgpack.Decoder[Any]] = {
    "label": msgspec.msgpack.Decoder(Label),
    "kind": msgspec.msgpack.Decoder(Kind | None),
    "tag_edit": msgspec.msgpack.Decoder(TagEdit),
    "playlist": msgspec.msgpack.Decoder(PlaylistDefinition | None),
    "entry": msgspec.msgpack.Decoder(Entry),
}
RECORDING_EVENT_TYPES = frozenset({"label", "kind", "entry"})


def decode_value(event_type: str, data: bytes | msgspec.Raw) -> Any:
    """Return the value of an event of `event_type` from its msgpack `data`."""
    return _DECODERS[event_type].decode(data)


def create_label_event(label: Label, recording: int | None, path: bytes, time: int = 0) -> Event:
    """Return the event that gives `label` to `recording`, which is in the file at `path`."""
    return Event(time, "label", get_match_key(label.name), label, False, recording, path)


def create_tag_edit_event(edit: TagEdit, time: int = 0) -> Event:
    """Return the event that makes `edit`."""
    return Event(time, "tag_edit", get_match_key(edit.name), edit)


def resolve_labels(events: Iterable[Event], tag_edits: Iterable[Event]) -> dict[str, Event]:
    """Return the label event that counts for each tag key, after the later `tag_edits`.

    A renamed label has its new name in `value`, and keeps its original `key` and `time`.
    """
    labels: dict[str, Event] = {}
    for event in sorted([*events, *tag_edits], key=lambda event: event[:3]):
        if event.is_undone:
            continue
        if event.type == "label":
            labels[event.key] = event
        elif event.type == "tag_edit" and (old := labels.pop(event.key, None)):
            if old.value.answer is None or (name := event.value.new_name) is None:
                continue
            other = labels.get(get_match_key(name))
            if other is None or other.value.answer is None or other.time < old.time:
                labels[get_match_key(name)] = old._replace(value=old.value._replace(name=name))
    return labels


def resolve_kind(events: Iterable[Event]) -> Event | None:
    """Return the latest kind event among `events`."""
    kind_events = (event for event in events if event.type == "kind" and not event.is_undone)
    return max(kind_events, key=lambda event: event.time, default=None)


def apply_tag_edits(name: str, time: int, tag_edits: Iterable[Event]) -> str | None:
    """Return what the tag `name` at `time` has become through `tag_edits`, or None if deleted."""
    labels = resolve_labels([create_label_event(Label(name, True), None, b"", time)], tag_edits)
    return next((event.value.name for event in labels.values()), None)
