"""The state of one similarity request, and the steps that its handlers share."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from timbrel.protocol import MAX_COUNT, to_wire_path
from timbrel_client import AsyncClient
from timbrel_client.subsonic.api_client import ApiClient
from timbrel_client.subsonic.parameters import Parameters
from timbrel_client.subsonic.radio_history import RadioHistory
from timbrel_client.subsonic.responses import Fields
from timbrel_client.subsonic.song_catalog import SongCatalog, SongLink

_MAX_REFUSALS = 500
"""A response is truncated once the server has refused this many of its songs or artists."""
_MAX_FRACTION_FOR_FILTER = 0.25
"""If a user has more of the daemon's tracks, a directory filter costs more than it saves."""


class RequestContext(NamedTuple):
    """A request whose credentials the server has accepted."""

    parameters: Parameters
    api: ApiClient
    daemon: AsyncClient
    catalog: SongCatalog
    radio_history: RadioHistory

    async def query_daemon(
        self, op: str, excluded_ids: Collection[int] = (), **fields: object
    ) -> list[Any]:
        """Return the tracks or artists of the daemon's query `op`, without `excluded_ids`."""
        track_filter: dict[str, object] = {}
        if excluded_ids:
            track_filter["exclude"] = list(islice(excluded_ids, MAX_COUNT))
        if self.catalog.matched_track_fraction < _MAX_FRACTION_FOR_FILTER:
            track_filter["folder"] = to_wire_path(self.catalog.root_directory)
        result = await self.daemon.request(op, filter=track_filter, **fields)
        return list(result["artists" if op == "artists" else "tracks"])

    async def fetch_songs(self, links: Iterable[SongLink]) -> dict[int, Fields]:
        """Return the songs of `links` that the user can access now, by track ID and in order."""
        song_ids = {link.song_id: None for link in links}
        songs = await self.api.fetch_items("song", song_ids)
        self.catalog.is_stale |= len(songs) < len(song_ids)
        return {
            link.track_id: song
            for song in songs.values()
            if (link := self.catalog.find_song_link(song))
        }


async def collect_accessible_items[Key, Value](
    count: int,
    ranking_size: int,
    max_ranking_size: int,
    get_ranking: Callable[[int], Awaitable[list[Any]]],
    select_candidates: Callable[[list[Any]], dict[Key, Value]],
    fetch_candidates: Callable[[dict[Key, Value]], Awaitable[list[Fields]]],
) -> list[Fields]:
    """Return the `count` best ranked items that the user can access.

    `get_ranking` is called with `ranking_size`, and with larger sizes until there are enough items.
    `select_candidates` converts a ranking to candidates, best first, and `fetch_candidates` returns
    the server's items for those that it does not refuse.
    """
    items: list[Fields] = []
    seen_keys: set[Key] = set()
    refusal_count = 0
    while len(items) < count and refusal_count < _MAX_REFUSALS:
        ranking = await get_ranking(min(ranking_size, max_ranking_size))
        candidates = select_candidates(ranking)
        unseen = ((key, value) for key, value in candidates.items() if key not in seen_keys)
        while refusal_count < _MAX_REFUSALS and (batch := dict(islice(unseen, count - len(items)))):
            items += (batch_items := await fetch_candidates(batch))
            refusal_count += len(batch) - len(batch_items)
        if len(ranking) < ranking_size or ranking_size >= max_ranking_size:
            break
        seen_keys.update(candidates)
        ranking_size *= 4
    return items


def sample_evenly[T](items: Sequence[T], count: int) -> list[T]:
    """Return up to `count` evenly spaced `items`, in order."""
    count = min(count, len(items))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]
