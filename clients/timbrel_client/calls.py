"""The operations, each described once for both clients. A function is named as its method."""

import math
import os
from collections.abc import Generator, Iterable, Mapping
from functools import reduce
from operator import getitem
from typing import Any, cast, override

from timbrel.protocol import MAX_COUNT, Kind, Path, to_wire_path
from timbrel_client.shapes import (
    Changes,
    Events,
    Filter,
    Group,
    Label,
    Mix,
    Playlist,
    PlaylistEdit,
    QueryTerm,
    Seed,
    State,
    Status,
    Tag,
    Track,
    Verdict,
)

type RequestGenerator[T] = Generator[dict[str, Any], Any, T]
"""Yields requests, is sent the result of each, and returns the value of the call."""


class Call[T]:
    """A request for `op`, whose value is the part of the result at the keys `result_path`."""

    def __init__(self, op: str, /, *result_path: str | int, **fields: object) -> None:
        self.request: dict[str, Any] = {"op": op} | {
            name: value for name, value in fields.items() if value is not None
        }
        self.result_path = result_path

    def generate_requests(self) -> RequestGenerator[T]:
        """Yield the request, and return the value of the call."""
        result = yield self.request
        return cast(T, reduce(getitem, self.result_path, result))


class _PaginatedCall[T](Call[list[T]]):
    """A call that repeats its request with a rising `offset`, until it has `count` items or all."""

    @override
    def generate_requests(self) -> RequestGenerator[list[T]]:
        items: list[T] = []
        max_count, offset = self.request.get("count", math.inf), self.request["offset"]
        while True:
            page_size = min(MAX_COUNT, max_count - len(items))
            result = yield self.request | {"offset": offset + len(items), "count": page_size}
            items += (page := result[self.result_path[0]])
            if len(page) < page_size or len(items) >= max_count or "ids" in self.request:
                return items


def request(op: str, /, **fields: object) -> Call[dict[str, Any]]:
    """Send the operation `op` with those `fields` that are not None, and return the result."""
    return Call(op, **fields)


def whole(call: Call[Any]) -> Call[dict[str, Any]]:
    """Send the request of `call`, and return the whole result instead of one field."""
    fields = dict(call.request)
    return Call(fields.pop("op"), **fields)


def status() -> Call[Status]:
    """Return the daemon's state and indexing progress."""
    return Call("status")


def tracks(
    offset: int = 0,
    count: int | None = None,
    *,
    state: State | None = None,
    words: str | None = None,
    ids: list[int] | None = None,
    filter: Filter | None = None,
) -> Call[list[Track]]:
    """Return `count` tracks (by default all) from `offset` that match the other arguments."""
    fields = {"state": state, "words": words, "ids": ids, "filter": _encode_filter(filter)}
    return _PaginatedCall("tracks", "tracks", offset=offset, count=count, **fields)


def similar(
    seeds: Iterable[Seed],
    count: int = 10,
    *,
    unlike: Iterable[Seed] = (),
    query: str | None = None,
    filter: Filter | None = None,
) -> Call[list[Track]]:
    """Return the `count` tracks most similar to `seeds`, adjusted by `unlike` and `query`."""
    return Call("similar", "tracks", count=count, **_encode_query(seeds, unlike, query, filter))


def search(query: str, count: int = 10, *, filter: Filter | None = None) -> Call[list[Track]]:
    """Return the `count` best tracks for `query`, such as "mellow acoustic guitar -live"."""
    return Call("search", "tracks", count=count, **_encode_query((), (), query, filter))


def interpret(query: str) -> Call[list[QueryTerm]]:
    """Return the terms that the daemon reads in `query`, in order."""
    return Call("search", "interpretation", query=query, count=1)


def artists(
    seeds: Iterable[Seed] = (),
    count: int = 10,
    *,
    unlike: Iterable[Seed] = (),
    query: str | None = None,
    filter: Filter | None = None,
) -> Call[list[Group]]:
    """Rank artists as `similar` ranks tracks."""
    return Call("artists", "artists", count=count, **_encode_query(seeds, unlike, query, filter))


def albums(
    seeds: Iterable[Seed] = (),
    count: int = 10,
    *,
    unlike: Iterable[Seed] = (),
    query: str | None = None,
    filter: Filter | None = None,
) -> Call[list[Group]]:
    """Rank albums as `similar` ranks tracks."""
    return Call("albums", "albums", count=count, **_encode_query(seeds, unlike, query, filter))


def playlist(
    seeds: Iterable[Seed] = (),
    count: int | None = None,
    *,
    minutes: float | None = None,
    history: Iterable[Seed] = (),
    vary_artists: bool = True,
    dj: bool = False,
    vary: int | None = None,
    unlike: Iterable[Seed] = (),
    query: str | None = None,
    filter: Filter | None = None,
) -> Call[list[Track]]:
    """Return tracks near `seeds` in playing order, to follow `history` (oldest first)."""
    return Call(
        "playlist",
        "tracks",
        count=count,
        minutes=minutes,
        history=list(map(_encode_seed, history)),
        vary_artists=vary_artists,
        dj=dj,
        vary=vary,
        **_encode_query(seeds, unlike, query, filter),
    )


def save_playlist(
    name: str,
    source: Call[list[Track]] | Iterable[Track | int],
    *,
    daily: bool = False,
    output: Path | None = None,
    relative: bool = False,
    rewrite: tuple[Path, str] | None = None,
    replace: bool = True,
    revision: int | None = None,
) -> Call[Playlist]:
    """Save `source` as `name`: fixed tracks, or a `calls.playlist(...)` that is kept current.

    An existing playlist is replaced only if `replace` is true and it is at `revision`, if given.
    """
    fields = dict(source.request) if isinstance(source, Call) else {}
    fields.pop("op", None)
    return Call(
        "save_playlist",
        name=name,
        request=fields or None,
        replace=replace,
        revision=revision,
        tracks=None if isinstance(source, Call) else list(map(_encode_seed, source)),
        daily=daily,
        output=output and _encode_absolute_path(output),
        relative=relative,
        rewrite=rewrite and [_encode_absolute_path(rewrite[0]), to_wire_path(rewrite[1])],
    )


def playlists() -> Call[list[Playlist]]:
    """List the saved playlists."""
    return Call("playlists", "playlists")


def get_playlist(name: str | int) -> Call[Playlist]:
    """Return the saved playlist with this name or id, with its `tracks` and `missing` entries."""
    return Call("playlists", "playlists", 0, **_encode_playlist(name))


def edit_playlist(
    name: str | int,
    edits: Iterable[PlaylistEdit],
    *,
    revision: int | None = None,
    create: bool = False,
) -> Call[Playlist]:
    """Apply all `edits`, made against `revision`, or none to the playlist with this name or id."""
    encoded_edits = [
        {**edit, "insert": list(map(_encode_seed, edit["insert"]))} if "insert" in edit else edit
        for edit in edits
    ]
    fields = {"edits": encoded_edits, "revision": revision, "create": create}
    return Call("edit_playlist", **fields, **_encode_playlist(name))


def delete_playlist(name: str | int, *, revision: int | None = None) -> Call[Playlist]:
    """Delete the saved playlist with this name or id, if it is at `revision`. Its file stays."""
    return Call("delete_playlist", revision=revision, **_encode_playlist(name))


def mixes(count: int = 8, *, filter: Filter | None = None) -> Call[list[Mix]]:
    """Propose up to `count` playlists from the library's clusters."""
    return Call("mixes", "mixes", count=count, filter=_encode_filter(filter))


def path(
    start: Seed, end: Seed, count: int = 12, *, filter: Filter | None = None
) -> Call[list[Track]]:
    """Return `count` tracks that form a smooth transition from `start` to `end`, inclusive."""
    endpoints = {"start": _encode_seed(start), "end": _encode_seed(end)}
    return Call("path", "tracks", count=count, filter=_encode_filter(filter), **endpoints)


def duplicates(
    count: int | None = None, offset: int = 0, *, filter: Filter | None = None
) -> Call[list[list[Track]]]:
    """Return `count` groups (by default all) of tracks that hold the same recording."""
    return _PaginatedCall(
        "duplicates", "groups", count=count, offset=offset, filter=_encode_filter(filter)
    )


def set_kind(track: Seed, kind: Kind | None) -> Call[int]:
    """Override the kind of `track`, or with None reset it. Return the number of tracks."""
    call: Call[int] = Call("set_kind", "corrected", track=_encode_seed(track))
    call.request["kind"] = kind
    return call


def label(labels: Iterable[Label]) -> Call[int]:
    """Store `labels` durably, and return their number."""
    return Call(
        "label",
        "labelled",
        labels=[{**item, "track": _encode_seed(item["track"])} for item in labels],
    )


def edit_tags(tags: Iterable[str], into: str | None) -> Call[int]:
    """Rename or merge `tags` to `into`, or with None delete them. Return the label count."""
    return Call("edit_tags", "labels", tags=list(tags), into=into)


def changes(count: int = 100) -> Call[Changes]:
    """List the latest `count` changes that can be undone, and all edits of tags in force."""
    return Call("changes", count=count)


def undo(change: int | None = None, *, edit: int | None = None) -> Call[str]:
    """Undo `change`, the tag edit `edit`, or else the latest change. Return its description."""
    return Call("undo", "undone", change=change, edit=edit)


def tags(*, all: bool = False) -> Call[list[Tag]]:
    """List the main tags that queries may use, or with `all` the whole lexicon too."""
    return Call("tags", "tags", all=all or None)


def annotate(track: Seed, count: int = MAX_COUNT) -> Call[list[Verdict]]:
    """Return the `count` likeliest tags of `track` with their probabilities."""
    return Call("tags", "tags", track=_encode_seed(track), count=count)


def analysis(
    tracks: Iterable[Track | int], count: int = 5, *, points: bool = False
) -> Call[list[Track]]:
    """Return up to 10,000 `tracks`, each with its `count` likeliest tags and a suggested genre."""
    ids = list(map(_encode_seed, tracks))
    return Call("analysis", "tracks", ids=ids, count=count, points=points)


def events(after: int | None = None, wait: float = 20.0) -> Call[Events]:
    """Return the events after the cursor `after`, waiting up to `wait` seconds for the first."""
    return Call("events", after=after, wait=wait)


def _encode_seed(seed: Seed) -> object:
    if isinstance(seed, Mapping):
        return seed.get("id", seed)
    if (
        isinstance(seed, str)
        and seed.startswith(("artist:", "album:"))
        and not os.path.isfile(seed)
    ):
        return dict([seed.split(":", 1)])
    return _encode_absolute_path(seed) if isinstance(seed, str | bytes | os.PathLike) else seed


def _encode_playlist(name: str | int) -> dict[str, object]:
    return {"playlist" if isinstance(name, int) else "name": name}


def _encode_absolute_path(path: Path) -> str | bytes:
    return to_wire_path(os.path.abspath(os.fsencode(path)))


def _encode_query(
    seeds: Iterable[Seed], unlike: Iterable[Seed], query: str | None, filter: Filter | None
) -> dict[str, object]:
    if isinstance(seeds, str | bytes | Mapping):
        raise TypeError("seeds must be a list, even of one")
    return {
        "seeds": list(map(_encode_seed, seeds)) or None,
        "unlike": list(map(_encode_seed, unlike)) or None,
        "query": query,
        "filter": _encode_filter(filter),
    }


def _encode_filter(filter: Filter | None) -> dict[str, object] | None:
    conditions: dict[str, Any] = dict(filter or {})
    for name in conditions.keys() & {"folder", "not_folder"}:
        value = conditions[name]
        is_sequence = isinstance(value, list | tuple)
        conditions[name] = (
            list(map(_encode_absolute_path, value))
            if is_sequence
            else value and _encode_absolute_path(value)
        )
    return conditions or None
