"""Tracks as the protocol has them."""

from collections.abc import Iterable, Sequence

from timbrel.search.executor import Hits
from timbrel.search.search_context import Reply, SearchContext
from timbrel.storage.catalog.track_queries import Track, fetch_tracks


def add_missing_fields(context: SearchContext, tracks: Iterable[Track]) -> list[Track]:
    """Return `tracks` with nil for each fact that is not known."""
    defaults = dict.fromkeys(context.daemon.fact_types)
    return [track | defaults | track for track in tracks]


def serialize_tracks(
    context: SearchContext, track_ids: Sequence[int], extra_fields: Sequence[Reply] = ()
) -> list[Track]:
    """Return the visible tracks among `track_ids`, each with its element of `extra_fields`."""
    extras_by_id = dict(zip(track_ids, extra_fields, strict=False))
    tracks = add_missing_fields(context, fetch_tracks(context.db, track_ids))
    return [track | extras_by_id.get(track["id"], {}) for track in tracks]


def serialize_hits(context: SearchContext, hits: Hits) -> list[Track]:
    """Return the tracks of `hits` with their scores."""
    scores = [{"score": score} for score in hits.scores.tolist()]
    return serialize_tracks(context, hits.tracks.tolist(), scores)
