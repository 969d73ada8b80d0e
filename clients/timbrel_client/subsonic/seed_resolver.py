"""Resolves the ID of a song, an album, an artist or a directory to the daemon's tracks."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from timbrel_client.subsonic.api_client import get_children
from timbrel_client.subsonic.errors import NOT_FOUND, NoMatchError, SubsonicError
from timbrel_client.subsonic.request_context import RequestContext, sample_evenly
from timbrel_client.subsonic.responses import Fields
from timbrel_client.subsonic.song_catalog import SongCatalog, SongLink

type ItemType = Literal["song", "album", "artist", "directory"]

# Some servers number each item type from 1, so the lookup order decides what an ID means.
DIRECTORY_LOOKUP_ORDER: Sequence[ItemType] = ("song", "directory", "album", "artist")
TAG_LOOKUP_ORDER: Sequence[ItemType] = ("artist", "album", "song", "directory")

_MAX_SEED_TRACKS = 100
_MAX_SUBDIRECTORIES = 100


class Seed(NamedTuple):
    """An item of the server, with the links of all its matched songs."""

    item: Fields
    links: list[SongLink]
    track_ids: list[int]
    """The tracks to query with: an even sample, if there are many."""


async def resolve_seed(
    context: RequestContext, item_id: str, item_types: Sequence[ItemType] = ("song",)
) -> Seed:
    """Return the seed for `item_id`, as the first of `item_types` that has this ID."""
    item_type, item = await _fetch_seed_item(context, item_id, item_types)
    catalog = context.catalog
    if item_type == "artist":
        links = _find_artist_links(catalog, item_id, item)
    else:
        if item_type == "directory":
            songs = await _list_directory_songs(context, item)
        else:
            songs = [item] if item_type == "song" else get_children(item, "song")
        links = list(filter(None, map(catalog.find_song_link, songs)))
    sampled_ids = sample_evenly(sorted({link.track_id for link in links}), _MAX_SEED_TRACKS)
    tracks = await context.daemon.tracks(ids=sampled_ids) if sampled_ids else []
    track_ids = [
        track["id"]
        for track in tracks
        if track["state"] == "indexed" and catalog.find_track_link(track)
    ]
    catalog.is_stale |= len(track_ids) < len(sampled_ids)
    if not track_ids:
        raise NoMatchError(NOT_FOUND, f"this {item_type} is not in Timbrel's library")
    return Seed(item, links, track_ids)


async def _fetch_seed_item(
    context: RequestContext, item_id: str, item_types: Sequence[ItemType]
) -> tuple[ItemType, Fields]:
    is_in_catalog = {
        "song": item_id in context.catalog.links_by_song,
        "album": item_id in context.catalog.links_by_album,
        "artist": item_id in context.catalog.links_by_artist,
    }
    # If the ID has exactly one known type, trying that first avoids calls that would fail.
    if sum(is_in_catalog.values()) == 1 and not item_id.isdecimal():
        item_types = sorted(item_types, key=lambda item_type: not is_in_catalog.get(item_type))
    errors = []
    for item_type in item_types:
        try:
            item = await context.api.fetch_item(item_type, item_id)
        except SubsonicError as error:
            if not error.is_item_error:
                raise
            errors.append(error)
        else:
            if not (item_type == "song" and item.get("isDir")):
                return item_type, item
    # For an ID of the wrong format, a server gives its generic error, which has the lowest code.
    default_error = SubsonicError(NOT_FOUND, "no item has this id")
    cause = max(errors, key=lambda error: error.code, default=default_error)
    raise NoMatchError(cause.code, str(cause))  # the server may accept other types, as playlists


def _find_artist_links(catalog: SongCatalog, artist_id: str, artist: Fields) -> list[SongLink]:
    """Return the links of the songs that credit `artist`, and of the songs on its albums."""
    credited_links = catalog.links_by_artist.get(artist_id, ())
    # Servers also list compilations on which the artist appears, with other artists' songs.
    album_ids = {
        str(album.get("id"))
        for album in get_children(artist, "album")
        if str(album.get("artistId")) == artist_id or not credited_links
    }
    links = [
        *credited_links,
        *(link for album_id in album_ids for link in catalog.links_by_album.get(album_id, ())),
    ]
    was_listed = (
        artist_id in catalog.unmatched_artist_ids or album_ids & catalog.unmatched_album_ids
    )
    catalog.is_stale |= not links and not was_listed
    return links


async def _list_directory_songs(context: RequestContext, directory: Fields) -> list[Fields]:
    """Return the songs under `directory`, breadth first, from a sample of its subdirectories."""
    songs: list[Fields] = []
    directories, remaining_count = [directory], _MAX_SUBDIRECTORIES
    while directories:
        entries = [entry for parent in directories for entry in get_children(parent, "child")]
        songs += [entry for entry in entries if not entry.get("isDir")]
        subdirectory_ids = [str(entry.get("id")) for entry in entries if entry.get("isDir")]
        sampled_ids = sample_evenly(subdirectory_ids, remaining_count)
        remaining_count -= len(sampled_ids)
        directories = list((await context.api.fetch_items("directory", sampled_ids)).values())
    return songs
