"""The operations that list the library: its tracks, duplicates, map and clusters."""

from copy import replace
from typing import Annotated, Literal

import msgspec
import numpy as np

from timbrel.common.arrays import Ints
from timbrel.formats.text_normalization import get_match_key
from timbrel.learning.map_layout import MAX_LANDMARKS, fit_layout
from timbrel.playlists.mix_proposals import propose_mixes
from timbrel.protocol import KINDS
from timbrel.search.filter_parser import parse_filter
from timbrel.search.request_types import Count, Id, IdList, RawFilter, Text
from timbrel.search.search_context import Reply
from timbrel.search.term_resolver import ResolvedQuery
from timbrel.search.text_query import TextQuery
from timbrel.server.request_context import RequestContext
from timbrel.server.serializers import serialize_tracks
from timbrel.storage.catalog import filter_clauses, name_index, track_queries
from timbrel.storage.catalog.recording_copies import find_duplicate_groups
from timbrel.storage.catalog.track_states import VISIBLE_STATES

_MAX_MAP_TRACKS = 200_000
_NO_COLOR = 255
_MIN_COLOR_SCORE = 0.5


class DuplicatesRequest(msgspec.Struct, frozen=True):
    """A `duplicates` request."""

    offset: Id = 0
    count: Count = 100
    filter: RawFilter = {}


class TracksRequest(DuplicatesRequest, frozen=True):
    """A `tracks` request."""

    state: Literal["indexed", "pending", "skipped", "unavailable"] | None = None
    words: Text | None = None
    ids: IdList | None = None


class MapRequest(msgspec.Struct, frozen=True):
    """A `map` request."""

    tags: Annotated[list[Text], msgspec.Meta(max_length=16)] = []
    filter: RawFilter = {}


class MixesRequest(msgspec.Struct, frozen=True):
    """A `mixes` request."""

    count: Annotated[int, msgspec.Meta(ge=1, le=50)] = 8
    filter: RawFilter = {}


def list_tracks(context: RequestContext, request: TracksRequest) -> Reply:
    """Return a page of the audio files that have been seen."""
    db, page = context.db, slice(request.offset, request.offset + request.count)
    clauses, excluded_ids, kinds = parse_filter(context, request.filter)
    clauses += filter_clauses.match_index_fields(excluded_ids, kinds)
    sql_filter = filter_clauses.SqlFilter(db, [*clauses, filter_clauses.match_state(request.state)])
    if request.ids is not None:
        passing_ids, page = set(sql_filter.filter_tracks(request.ids)), slice(None)
        track_ids = [track_id for track_id in request.ids if track_id in passing_ids]
    elif request.words is not None:
        track_ids = name_index.find_tracks(db, request.words, request.state, page.stop, clauses)
    elif clauses:
        track_ids = sorted(sql_filter.find_all_matches())
    else:
        status = context.daemon.get_status()
        total = sum(status[state] for state in VISIBLE_STATES if request.state in (None, state))
        track_ids = track_queries.get_track_page(db, request.state, request.offset, request.count)
        return {"tracks": serialize_tracks(context, track_ids), "total": total}
    words = request.words or ""
    suggestions = name_index.suggest_words(db, words) if words and not track_ids else []
    return {
        "tracks": serialize_tracks(context, track_ids[page]),
        "total": len(track_ids),
        "suggestions": [
            text for text in suggestions if get_match_key(text) != get_match_key(words)
        ],
    }


def list_duplicates(context: RequestContext, request: DuplicatesRequest) -> Reply:
    """Return a page of the groups of copies in which any track passes `request.filter`."""
    executor = parse_filter(context, request.filter).create_executor(context)
    excluded_ids = set(executor.excluded_ids)
    groups = [sorted(set(group) - excluded_ids) for group in find_duplicate_groups(context.db)]
    rows = executor.filter_rows(executor.filter_tracks([t for group in groups for t in group]))
    passing_ids = set(context.index.table.tracks[rows].tolist())
    groups = [group for group in groups if len(group) > 1 and not passing_ids.isdisjoint(group)]
    page = groups[request.offset : request.offset + request.count]
    return {"groups": [serialize_tracks(context, group) for group in page], "total": len(groups)}


def draw_map(context: RequestContext, request: MapRequest) -> Reply:
    """Return the tracks' positions in two dimensions."""
    index, layout = context.index, context.snapshot.layout
    rows = parse_filter(context, request.filter).create_executor(context).find_all_rows()
    rows = rows[:: len(rows) // _MAX_MAP_TRACKS + 1]
    colors = _assign_colors(context, request.tags, rows)
    positions = index.table.points[rows]
    if len(rows):
        if layout is None or layout.needs_more_landmarks(index.count):
            landmarks = index.table.points[index.sample_rows(MAX_LANDMARKS, KINDS)]
            layout = context.daemon.interactive_pool.submit(fit_layout, landmarks).result()
            context.daemon.update_snapshot_cache(
                context.snapshot, lambda snapshot: replace(snapshot, layout=layout)
            )
        positions = layout.project_points(positions)
    return {
        "count": len(rows),
        "ids": index.table.tracks[rows].astype("<u4").tobytes(),
        "positions": positions.astype("<f4").tobytes(),
        "colours": colors.tobytes(),
    }


def list_mixes(context: RequestContext, request: MixesRequest) -> Reply:
    """Propose playlists from the library's clusters."""
    executor = parse_filter(context, request.filter).create_executor(context, music_only=True)
    mixes = propose_mixes(context.db, context.snapshot, executor.find_all_rows(), request.count)
    return {
        "mixes": [
            {"name": name, "share": share, "tracks": serialize_tracks(context, seed_ids)}
            for name, share, seed_ids in mixes
        ]
    }


def _assign_colors(context: RequestContext, tags: list[str], rows: Ints) -> Ints:
    """Return, for each of `rows`, the index of the one of `tags` that fits it best."""
    colors = np.full(len(rows), _NO_COLOR, np.uint8)
    best_scores = np.full(len(rows), _MIN_COLOR_SCORE)
    for color, tag in enumerate(tags):
        if ranking := ResolvedQuery(context, TextQuery(context, tag)).ranking:
            scores = ranking.to_scores(ranking.compute_keys(slice(None))[rows])
            colors[scores > best_scores] = color
            best_scores = np.maximum(best_scores, scores)
    return colors
