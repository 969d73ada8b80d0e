"""The handlers whose responses are lists of songs."""

from collections.abc import Collection, Sequence

from timbrel.protocol import MAX_COUNT
from timbrel_client import Track
from timbrel_client.subsonic.request_context import (
    RequestContext,
    collect_accessible_items,
    sample_evenly,
)
from timbrel_client.subsonic.responses import Fields
from timbrel_client.subsonic.seed_resolver import ItemType, Seed, resolve_seed

_MAX_PATH_ATTEMPTS = 6
_MAX_PATH_LENGTH = 2000
_MAX_EXCLUDED_TRACKS = 1000


async def get_similar_songs(
    result_field: str, item_types: Sequence[ItemType], context: RequestContext
) -> Fields:
    """Handle getSimilarSongs or getSimilarSongs2. Recent songs only fill a short response."""
    count = context.parameters.parse_count(50)
    seed = await resolve_seed(context, context.parameters.require_value("id"), item_types)
    catalog, songs = context.catalog, dict[int, Fields]()

    async def add_nearest_songs(excluded_ids: set[int]) -> None:
        for match in await _find_nearest_songs(context, seed, count - len(songs), excluded_ids):
            songs[catalog.links_by_song[str(match["entry"]["id"])].track_id] = match["entry"]

    if recent_ids := context.radio_history.get_recent_ids():
        await add_nearest_songs(recent_ids)
    await add_nearest_songs(set(songs))
    if songs:
        playing_ids = seed.track_ids if len(seed.track_ids) == 1 else []  # apps queue a seed song
        context.radio_history.add_response([*playing_ids, *songs], len(catalog.links_by_track))
    return {result_field: {"song": list(songs.values())}}


async def get_sonic_similar_tracks(context: RequestContext) -> Fields:
    """Handle getSonicSimilarTracks."""
    count = context.parameters.parse_count(10)
    seed = await resolve_seed(context, context.parameters.require_value("id"))
    return {"sonicMatch": await _find_nearest_songs(context, seed, count)}


async def find_sonic_path(context: RequestContext) -> Fields:
    """Handle findSonicPath."""
    count = context.parameters.parse_count(25, minimum=1)
    start_id, end_id = map(context.parameters.require_value, ("startSongId", "endSongId"))
    start, end = await resolve_seed(context, start_id), await resolve_seed(context, end_id)
    matches = [_create_match(start.item)]
    if count > 1 and start_id != end_id:
        matches += await _plan_path(context, start, end, count - 2)
    return {"sonicMatch": matches}


def _create_match(song: Fields, similarity: float = 1.0) -> Fields:
    """Return an object of the API's type `SonicMatch`."""
    return {"entry": song, "similarity": similarity}


async def _find_nearest_songs(
    context: RequestContext, seed: Seed, count: int, excluded_ids: Collection[int] = ()
) -> list[Fields]:
    """Return a `SonicMatch` for each of the `count` accessible songs nearest to `seed`."""
    catalog = context.catalog
    seed_track_ids = {link.track_id for link in seed.links}

    def select_scores(ranking: list[Track]) -> dict[int, float]:
        return {
            track["id"]: track["score"]
            for track in ranking
            if track["id"] not in seed_track_ids and catalog.find_track_link(track)
        }

    async def fetch_matches(scores: dict[int, float]) -> list[Fields]:
        songs = await context.fetch_songs(catalog.links_by_track[track_id] for track_id in scores)
        return [_create_match(song, scores[track_id]) for track_id, song in songs.items()]

    # The daemon omits only the sampled tracks of the seed, so the others need extra results.
    margin = count // 4 + 5 + len(seed_track_ids) - len(seed.track_ids)
    return await collect_accessible_items(
        count,
        count + margin,
        MAX_COUNT,
        lambda size: context.query_daemon(
            "similar", excluded_ids, seeds=seed.track_ids, count=size
        ),
        select_scores,
        fetch_matches,
    )


async def _plan_path(
    context: RequestContext, start: Seed, end: Seed, step_count: int
) -> list[Fields]:
    """Return a `SonicMatch` for each of `step_count` intermediate songs, and one for `end`.

    If the user cannot access some songs of a path, another path is planned without them.
    """
    if start.track_ids == end.track_ids:
        return [_create_match(end.item)]
    catalog = context.catalog
    can_exclude_unmatched = len(catalog.unmatched_track_ids) <= _MAX_EXCLUDED_TRACKS
    excluded_ids = set(catalog.unmatched_track_ids if can_exclude_unmatched else ())
    songs: dict[int, Fields] = {}
    # A longer path has more accessible songs to sample from.
    length = step_count if can_exclude_unmatched or not step_count else step_count * 3 // 2 + 2
    for _attempt in range(_MAX_PATH_ATTEMPTS):
        _, *steps, end_track = await context.query_daemon(
            "path", excluded_ids, start=start.track_ids[0], end=end.track_ids[0], count=length + 2
        )
        scores = {track["id"]: track["score"] for track in steps if catalog.find_track_link(track)}
        sampled_ids = sample_evenly(list(scores), step_count)
        songs |= await context.fetch_songs(
            catalog.links_by_track[track_id] for track_id in sampled_ids if track_id not in songs
        )
        matches = [
            _create_match(songs[track_id], scores[track_id])
            for track_id in sampled_ids
            if track_id in songs
        ]
        if len(matches) == min(step_count, len(steps)):
            break
        excluded_ids |= {track["id"] for track in steps} - scores.keys()
        excluded_ids |= set(sampled_ids) - songs.keys()
        length = min(_MAX_PATH_LENGTH, length * min(4, 1 + step_count // max(1, len(matches))))
    return [*matches, _create_match(end.item, end_track["score"])]
