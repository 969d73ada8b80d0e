"""Lists all songs that the server shows to one user, and all of the daemon's indexed tracks."""

from collections.abc import AsyncIterator
from sys import intern

import msgspec

from timbrel_client import AsyncClient, Track
from timbrel_client.subsonic.api_client import ApiClient, get_child, get_children
from timbrel_client.subsonic.errors import InvalidResponseError, SubsonicError
from timbrel_client.subsonic.matching import (
    Metadata,
    extract_song_metadata,
    extract_track_metadata,
    normalize_text,
)
from timbrel_client.subsonic.responses import Fields

_SERVER_PAGE_SIZE = 500
_DAEMON_PAGE_SIZE = 2000
_MAX_ITEMS = 2_000_000


class ListedSong(msgspec.Struct, gc=False):
    """The fields of a server's song that a catalog needs."""

    id: str
    directory_id: str
    album_id: str
    artists: tuple[tuple[str, str], ...]
    """The ID and the name of each artist, the main artist first."""
    metadata: Metadata
    field_hashes: tuple[int, ...]


class ListedTrack(msgspec.Struct, gc=False):
    """The fields of a daemon's track that a catalog needs."""

    id: int
    path: str | bytes
    metadata: Metadata
    hash: int


def hash_song_fields(song: Fields) -> tuple[int, ...]:
    """Return hashes of the fields that change if the ID of `song` is reassigned, or 0 if absent."""
    return tuple(hash(str(song[name])) if song.get(name) else 0 for name in ("title", "duration"))


def hash_track(track: Track) -> int:
    """Return a hash that changes if the daemon reassigns the ID of `track`."""
    return hash((track["path"], track["start"]))


async def list_tracks(daemon: AsyncClient) -> list[ListedTrack]:
    """Return the indexed tracks of `daemon`."""
    tracks: list[ListedTrack] = []
    while page := await daemon.tracks(len(tracks), _DAEMON_PAGE_SIZE, state="indexed"):
        tracks += [
            ListedTrack(
                track["id"], track["path"], extract_track_metadata(track), hash_track(track)
            )
            for track in page
        ]
    return tracks


async def list_songs(api: ApiClient) -> list[ListedSong]:
    """Return the songs that the user of `api` can access."""
    try:
        songs = await _list_songs_by_search(api)
    except SubsonicError:
        songs = []
    # Only OpenSubsonic specifies that an empty search returns every song.
    return songs or await _list_songs_by_album(api)


async def list_artist_directories(api: ApiClient) -> dict[str, str]:
    """Return the IDs of the top-level directories, the older API's artists, by normalized name."""
    try:
        indexes = get_child(await api.call_method("getIndexes"), "indexes")
    except SubsonicError, InvalidResponseError:  # some servers have no directory view
        return {}
    return {
        normalize_text(directory.get("name")): _get_text(directory, "id")
        for index in get_children(indexes, "index")
        for directory in get_children(index, "artist")
    }


def parse_songs(entries: list[Fields]) -> list[ListedSong]:
    """Convert the `entries`, of the API's type `Child`, that are songs."""
    return [_parse_song(entry) for entry in entries if "id" in entry and not entry.get("isDir")]


async def _list_songs_by_search(api: ApiClient) -> list[ListedSong]:
    arguments = {"query": "", "artistCount": 0, "albumCount": 0, "songCount": _SERVER_PAGE_SIZE}
    pages = _fetch_pages(api, "search3", arguments, "songOffset", "searchResult3", "song")
    return [song async for page in pages for song in parse_songs(list(page.values()))]


async def _list_songs_by_album(api: ApiClient) -> list[ListedSong]:
    arguments = {"type": "alphabeticalByName", "size": _SERVER_PAGE_SIZE}
    pages = _fetch_pages(api, "getAlbumList2", arguments, "offset", "albumList2", "album")
    return [
        song
        async for page in pages
        for album in (await api.fetch_items("album", page)).values()
        for song in parse_songs(get_children(album, "song"))
    ]


async def _fetch_pages(
    api: ApiClient,
    method: str,
    arguments: Fields,
    offset_parameter: str,
    result_field: str,
    item_field: str,
) -> AsyncIterator[dict[str, Fields]]:
    """Yield the new items of each page, by ID, until a page has none.

    A server may return short pages, or ignore the offset.
    """
    seen_ids: set[str] = set()
    offset = 0
    while offset <= _MAX_ITEMS:
        fields = await api.call_method(method, **arguments, **{offset_parameter: offset})
        page = get_children(get_child(fields, result_field), item_field)
        new_items = {
            item_id: item
            for item in page
            if "id" in item and (item_id := str(item["id"])) not in seen_ids
        }
        if not new_items:
            return
        seen_ids.update(new_items)
        offset += len(page)
        yield new_items
    raise InvalidResponseError(f"{method} lists more than {_MAX_ITEMS:,} items")


def _parse_song(song: Fields) -> ListedSong:
    main_artist = {"id": song.get("artistId"), "name": song.get("artist")}
    artists = tuple(
        (artist_id, _get_text(artist, "name"))
        for artist in [main_artist, *get_children(song, "artists")]
        if (artist_id := _get_text(artist, "id"))
    )
    return ListedSong(
        str(song["id"]),
        _get_text(song, "parent"),
        _get_text(song, "albumId"),
        artists,
        extract_song_metadata(song),
        hash_song_fields(song),
    )


def _get_text(fields: Fields, name: str) -> str:
    value = fields.get(name)
    return "" if value is None else intern(str(value))  # many songs share each value
