"""The handlers whose responses are lists of artists."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from timbrel_client.shapes import Group
from timbrel_client.subsonic.api_client import ApiClient, get_child
from timbrel_client.subsonic.errors import InvalidResponseError, SubsonicError
from timbrel_client.subsonic.matching import normalize_text
from timbrel_client.subsonic.request_context import RequestContext, collect_accessible_items
from timbrel_client.subsonic.responses import Fields
from timbrel_client.subsonic.seed_resolver import (
    DIRECTORY_LOOKUP_ORDER,
    TAG_LOOKUP_ORDER,
    ItemType,
    resolve_seed,
)
from timbrel_client.subsonic.song_catalog import SongCatalog

_MAX_RANKED_ARTISTS = 2000


async def get_artist_info(context: RequestContext) -> Fields:
    """Handle getArtistInfo, whose artists are directories."""
    artists = await _find_nearest_artists(
        context, DIRECTORY_LOOKUP_ORDER, _find_directory_id, _fetch_directories
    )
    return await _add_server_info(context, "getArtistInfo", "artistInfo", artists)


async def get_artist_info2(context: RequestContext) -> Fields:
    """Handle getArtistInfo2, whose artists come from tags."""
    artists = await _find_nearest_artists(
        context, TAG_LOOKUP_ORDER, _find_artist_id, _fetch_artists
    )
    return await _add_server_info(context, "getArtistInfo2", "artistInfo2", artists)


async def _add_server_info(
    context: RequestContext, method: str, result_field: str, artists: list[Fields]
) -> Fields:
    """Return `artists` with the biography and images from the server's response to `method`."""
    try:
        fields = await context.api.call_method(method, id=context.parameters.get_value("id"))
    except SubsonicError, InvalidResponseError:
        fields = {}
    info = get_child(fields, result_field)
    info.pop("similarArtist", None)  # the XML schema requires these elements to come last
    return {result_field: {**info, "similarArtist": artists}}


async def _find_nearest_artists(
    context: RequestContext,
    item_types: Sequence[ItemType],
    find_server_id: Callable[[SongCatalog, Group], str],
    fetch_entries: Callable[[ApiClient, dict[str, str]], Awaitable[list[Fields]]],
) -> list[Fields]:
    """Return the accessible artists nearest to the request's seed, without the seed's artists."""
    count, seed_id = context.parameters.parse_count(20), context.parameters.require_value("id")
    seed = await resolve_seed(context, seed_id, item_types)
    seed_artist_ids = {link.artist_id for link in seed.links} - {""}

    def select_names_by_id(ranking: list[Group]) -> dict[str, str]:
        names: dict[str, str] = {}
        for artist in ranking:
            server_id = find_server_id(context.catalog, artist)
            is_seed_artist = _find_artist_id(context.catalog, artist) in seed_artist_ids
            if server_id not in ("", seed_id) and not is_seed_artist:
                names.setdefault(server_id, artist["artist"] or "")
        return names

    return await collect_accessible_items(
        count,
        count + 2,
        _MAX_RANKED_ARTISTS,
        lambda size: context.query_daemon("artists", seeds=seed.track_ids, count=size),
        select_names_by_id,
        partial(fetch_entries, context.api),
    )


def _find_artist_id(catalog: SongCatalog, artist: Group) -> str:
    """Return the server's ID of `artist`, or an empty string if the user has no song by them."""
    links = filter(None, map(catalog.find_track_link, artist["tracks"]))
    artist_id = catalog.artist_ids_by_name.get(normalize_text(artist["artist"]))
    return artist_id or next((link.artist_id for link in links), "")


def _find_directory_id(catalog: SongCatalog, artist: Group) -> str:
    """Return the top-level directory named after `artist`, or else one with a song by them."""
    links = list(filter(None, map(catalog.find_track_link, artist["tracks"])))
    if not (links := links or catalog.links_by_artist.get(_find_artist_id(catalog, artist), [])):
        return ""
    name = normalize_text(artist["artist"])
    return catalog.directory_ids_by_artist_name.get(name) or links[0].directory_id


async def _fetch_artists(api: ApiClient, names_by_id: dict[str, str]) -> list[Fields]:
    return [
        {field: value for field, value in artist.items() if field != "album"}
        for artist in (await api.fetch_items("artist", names_by_id)).values()
    ]


async def _fetch_directories(api: ApiClient, names_by_id: dict[str, str]) -> list[Fields]:
    return [
        {"id": directory_id, "name": names_by_id[directory_id]}
        for directory_id in await api.fetch_items("directory", names_by_id)
    ]
