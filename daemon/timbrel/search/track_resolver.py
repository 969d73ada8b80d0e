"""Resolving a client's reference to a track, an artist or an album."""

import os
from collections import defaultdict
from typing import Any

import msgspec

from timbrel.common.errors import RequestError
from timbrel.common.validation import convert_value, format_suggestions
from timbrel.formats.text_normalization import get_match_key
from timbrel.protocol import to_wire_path
from timbrel.search.group_ranking import get_album_artist
from timbrel.search.request_types import Text
from timbrel.search.search_context import SearchContext
from timbrel.storage.catalog import filter_clauses, name_index, track_queries
from timbrel.storage.catalog.track_queries import Track
from timbrel.storage.database import Connection

_MAX_ALBUM_TRACKS = 2000
_MAX_CHOICES = 20
_SUGGESTERS = {
    "words": name_index.suggest_words,
    "artist": name_index.suggest_artists,
    "album": name_index.suggest_albums,
}


class _TrackSelector(msgspec.Struct, forbid_unknown_fields=True):
    audio: bytes | None = None
    words: Text | None = None
    artist: Text | None = None
    album: Text | None = None
    folder: Any = None


def is_absolute_path(value: object) -> bool:
    """Return whether `value`, from a client, is an absolute path."""
    if not isinstance(value, str | bytes) or len(value) > 4096:
        return False
    return os.path.isabs(value) and b"\0" not in os.fsencode(value)


def require_path(value: Any, field_name: str) -> bytes:
    """Return the absolute path `value` as bytes, or raise an error that names `field_name`."""
    if not is_absolute_path(value):
        raise RequestError("bad_request", f"{field_name} must be an absolute path")
    return os.fsencode(value)


def find_tracks(db: Connection, reference: Any) -> list[int]:
    """Return the IDs of the tracks that `reference`, an ID, a path or a map, names."""
    if type(reference) is int:
        return track_queries.filter_visible(db, [reference]) if 0 < reference < 2**53 else []
    if is_absolute_path(reference):
        return track_queries.find_by_paths(db, [os.fsencode(reference)])
    if not isinstance(reference, dict):
        message = f"{format_reference(reference)} is not an id, an absolute path or a map"
        raise RequestError("bad_request", message)
    return _find_selected_tracks(db, convert_value(reference, _TrackSelector, "a track"))


def require_tracks(context: SearchContext, reference: object) -> list[int]:
    """Return what `find_tracks` does, or raise `unknown_track` if that is nothing."""
    if track_ids := find_tracks(context.db, reference):
        return track_ids
    raise create_no_match_error(context, reference)


def find_artist_key(db: Connection, text: str) -> str | None:
    """Return the key of the artist that `text` names. Raise `ambiguous` if it fits several."""
    names_by_key = name_index.find_artists(db, text)
    if len(names_by_key) > 1:
        names = sorted(names_by_key.values())[:_MAX_CHOICES]
        message = f"`{text}` fits several artists: {'; '.join(f'`{name}`' for name in names)}"
        raise RequestError("ambiguous", message, choices=[{"artist": name} for name in names])
    return next(iter(names_by_key), None)


def create_no_match_error(context: SearchContext, reference: object) -> RequestError:
    """Return the error for a `reference` that names no track, with corrections of a typo."""
    fields = reference if isinstance(reference, dict) else {}
    suggestions = [
        suggestion
        for field, text in fields.items()
        if field in _SUGGESTERS and isinstance(text, str)
        for suggestion in _SUGGESTERS[field](context.db, text)
        if get_match_key(suggestion) != get_match_key(text)
    ]
    hint = format_suggestions(suggestions)
    if pending_count := (not suggestions and fields and context.daemon.get_status()["pending"]):
        hint = f"; it may be among the {pending_count:,} that are still to be indexed"
    message = f"no track in the library matches {format_reference(reference)}{hint}"
    return RequestError("unknown_track", message, suggestions=suggestions)


def format_reference(reference: object) -> str:
    """Return `reference` as a message shows it."""
    if isinstance(reference, dict):
        return " ".join(map(format_reference, list(reference.values())[:3]))
    return f"`{reference[:300]}`" if isinstance(reference, str) else repr(reference)[:300]


def _find_selected_tracks(db: Connection, selector: _TrackSelector) -> list[int]:
    if selector.words is not None:
        return name_index.find_tracks(db, selector.words, "indexed")[:1]
    values: dict[str, list[Any]] = {}
    if selector.album is not None:
        values["album"] = list(name_index.find_albums(db, selector.album))
    if selector.artist is not None:
        # With an album, the words need not single out one artist in the whole library.
        artists = name_index.find_artists(db, selector.artist) if selector.album else None
        values["artist"] = list(artists or filter(None, [find_artist_key(db, selector.artist)]))
    if selector.folder is not None:
        values["folder"] = [require_path(selector.folder, "`folder`")]
    if not values:
        message = "a track's map needs `words`, `artist`, `album` or `folder`"
        raise RequestError("bad_request", message)
    clauses = [filter_clauses.match_any_value(db, *pair) for pair in values.items()]
    sql_filter = filter_clauses.SqlFilter(db, [filter_clauses.IS_INDEXED_OR_PENDING, *clauses])
    track_ids = sorted(sql_filter.find_all_matches())
    if selector.album is not None:
        tracks = track_queries.fetch_tracks(db, track_ids[:_MAX_ALBUM_TRACKS])
        _require_one_album(selector.album, tracks)
    return track_ids


def _require_one_album(name: str, tracks: list[Track]) -> None:
    """Raise `ambiguous` if `tracks` are from albums that differ in artist or year."""
    tracks_by_release = defaultdict(list)
    for track in tracks:
        tracks_by_release[track_queries.get_release_key(track)].append(track)
    # One album in two formats, or under two directories, is one choice.
    albums = {
        (key[0], get_match_key(artist or ""), min(track["year"] or 9999 for track in members)): {
            "album": members[0]["album"],
            "artist": artist,
            "folder": to_wire_path(key[2]),
        }
        for key, members in tracks_by_release.items()
        if key
        for artist in [get_album_artist(members)]
    }
    if len(choices := list(albums.values())[:_MAX_CHOICES]) > 1:
        listing = "; ".join(
            f"`{album['album']}` by {album['artist'] or 'no artist'} "
            f"in {os.fsdecode(album['folder'])}"
            for album in choices
        )
        raise RequestError("ambiguous", f"`{name}` fits several albums: {listing}", choices=choices)
