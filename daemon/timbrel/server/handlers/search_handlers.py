"""The operations that rank tracks, albums and artists, and that put tracks in playing order."""

from typing import Annotated, Any

import msgspec

from timbrel.common.errors import RequestError
from timbrel.playlists.path_finding import find_path
from timbrel.playlists.playlist_planner import PlaylistPlanner, PlaylistRequest
from timbrel.protocol import MAX_COUNT
from timbrel.search.filter_parser import parse_filter
from timbrel.search.group_ranking import GroupRanker, RankedGroup
from timbrel.search.planner import QueryPlanner
from timbrel.search.rankings import SimilarityRanking
from timbrel.search.request_types import QueryRequest, RawFilter
from timbrel.search.search_context import Reply
from timbrel.search.track_resolver import find_artist_key, find_tracks, require_tracks
from timbrel.server.request_context import Continuation, RequestContext, run_after_analysis
from timbrel.server.serializers import add_missing_fields, serialize_hits, serialize_tracks
from timbrel.storage.catalog.track_queries import fetch_tracks, get_artist_keys


class PathRequest(msgspec.Struct, frozen=True):
    """A `path` request."""

    start: Any
    end: Any
    count: Annotated[int, msgspec.Meta(ge=2, le=MAX_COUNT)] = 12
    filter: RawFilter = {}


def rank_tracks(context: RequestContext, request: QueryRequest) -> Reply | Continuation:
    """Answer `similar` and `search`, which take the same fields."""
    planner = QueryPlanner(context, request)

    def execute_plan() -> Reply:
        plan = planner.create_plan()
        hits = plan.executor.find_top_k_of_each(plan.rankings, request.count)
        tracks = serialize_hits(context, hits)
        if not tracks and request.query is not None:
            status = context.daemon.get_status()
            if status["pending"] or status["scanning"]:
                message = f"indexing is under way: {status['pending']:,} tracks are pending"
                context.add_warning("indexing", message)
        if plan.tag_ranking is None:
            return {"tracks": tracks}
        verdicts = plan.tag_ranking.explain_rows(hits.rows)
        verdicts_by_id = dict(zip(hits.tracks.tolist(), verdicts, strict=True))
        tracks = [track | {"tags": verdicts_by_id[track["id"]]} for track in tracks]
        return {"tracks": tracks, "terms": plan.tag_ranking.describe_terms()}

    return run_after_analysis(planner, execute_plan)


def rank_artists(context: RequestContext, request: QueryRequest) -> Reply | Continuation:
    """Rank artists by their best tracks, other than the artists of `request.seeds`."""
    planner = QueryPlanner(context, request)

    def execute_plan() -> Reply:
        db, plan, excluded_keys = context.db, planner.create_plan(separate_seeds=False), set()
        for seed in request.seeds:
            if isinstance(seed, dict) and seed.keys() == {"artist"}:
                excluded_keys.add(find_artist_key(db, seed["artist"]) or "")
            elif not (isinstance(seed, dict) and "audio" in seed):
                tracks = fetch_tracks(db, find_tracks(db, seed) or plan.seed_track_ids)
                excluded_keys.update(key for track in tracks for key in get_artist_keys(track))
        ranker = GroupRanker(db, plan.executor, plan.rankings[0])
        return {
            "artists": _serialize_groups(context, ranker.rank_artists(excluded_keys, request.count))
        }

    return run_after_analysis(planner, execute_plan)


def rank_albums(context: RequestContext, request: QueryRequest) -> Reply | Continuation:
    """Rank albums by their best tracks, other than the albums of `request.seeds`."""
    planner = QueryPlanner(context, request)

    def execute_plan() -> Reply:
        plan = planner.create_plan(separate_seeds=False)
        ranker = GroupRanker(context.db, plan.executor, plan.rankings[0])
        albums = ranker.rank_albums(plan.seed_track_ids, request.count)
        return {"albums": _serialize_groups(context, albums)}

    return run_after_analysis(planner, execute_plan)


def generate_playlist(context: RequestContext, request: PlaylistRequest) -> Reply | Continuation:
    """Return tracks in playing order."""
    planner = PlaylistPlanner(context, request)
    return run_after_analysis(
        planner, lambda: {"tracks": add_missing_fields(context, planner.generate_tracks())}
    )


def generate_path(context: RequestContext, request: PathRequest) -> Reply:
    """Return a smooth path from `request.start` to `request.end`."""
    index, table = context.index, context.index.table
    end_rows = [
        index.find_live_rows(require_tracks(context, r)) for r in (request.start, request.end)
    ]
    if not all(map(len, end_rows)):
        raise RequestError("not_ready", "each end of a path must be a track that is indexed")
    start, end = ends = [int(rows[0]) for rows in end_rows]
    if start == end:
        raise RequestError("bad_request", "`start` and `end` are the same track")
    executor = parse_filter(context, request.filter).create_executor(
        context, table.tracks[ends].tolist(), music_only=not table.kinds[ends].any()
    )
    rows = find_path(context.db, executor, start, end, request.count)
    ranking = SimilarityRanking(index, table.points[[start]], row=start)
    scores = [{"score": score} for score in ranking.to_scores(ranking.compute_keys(rows)).tolist()]
    return {"tracks": serialize_tracks(context, table.tracks[rows].tolist(), scores)}


def _serialize_groups(context: RequestContext, groups: list[RankedGroup]) -> list[Reply]:
    return [
        {"artist": artist, "score": float(hits.scores.mean()), "tracks": tracks}
        | ({"album": tracks[0]["album"], "ids": album_track_ids} if album_track_ids else {})
        for artist, hits, album_track_ids in groups
        if (tracks := serialize_hits(context, hits))
    ]
