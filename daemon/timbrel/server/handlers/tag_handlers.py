"""The operations that list tags, and report what is predicted for tracks."""

from typing import Annotated, Any

import msgspec

from timbrel.common.errors import RequestError
from timbrel.search.request_types import Count, IdList
from timbrel.search.search_context import Reply
from timbrel.search.track_resolver import require_tracks
from timbrel.server.request_context import RequestContext
from timbrel.server.serializers import serialize_tracks
from timbrel.storage.catalog import tag_queries
from timbrel.tagging.annotation import annotate_track, get_likeliest_tags


class TagsRequest(msgspec.Struct, frozen=True):
    """A `tags` request."""

    track: Any = None
    count: Count | None = None
    all: bool = False


class AnalysisRequest(msgspec.Struct, frozen=True):
    """An `analysis` request."""

    ids: IdList
    count: Annotated[int, msgspec.Meta(ge=0, le=100)] = 5
    points: bool = False


def list_tags(context: RequestContext, request: TagsRequest) -> Reply:
    """List the tags, or report how well each fits `request.track`."""
    if request.track is None:
        return {"tags": _describe_tags(context, request.all)[: request.count]}
    track_ids = require_tracks(context, request.track)[:1]
    if not len(rows := context.index.find_live_rows(track_ids)):
        raise RequestError("not_ready", "that track is not indexed")
    verdicts = annotate_track(context.db, context.snapshot, int(rows[0]))
    return {"tracks": serialize_tracks(context, track_ids), "tags": verdicts[: request.count]}


def get_analysis(context: RequestContext, request: AnalysisRequest) -> Reply:
    """Return the tracks `request.ids` with their likeliest tags, suggested genres and points."""
    rows, table = context.index.find_live_rows(request.ids), context.index.table
    extra_fields = get_likeliest_tags(context.db, context.snapshot, rows, request.count)
    for fields, row in zip(extra_fields, rows if request.points else (), strict=False):
        fields["point"] = table.points[row].astype("<f4").tobytes()
    return {"tracks": serialize_tracks(context, table.tracks[rows].tolist(), extra_fields)}


def _describe_tags(context: RequestContext, include_lexicon: bool) -> list[Reply]:
    db, models, vocabulary = (
        context.db,
        context.snapshot.tags.models,
        context.snapshot.tags.vocabulary,
    )
    rejection_counts = tag_queries.count_rejections(db)
    entries: dict[str, Reply] = {
        key: {"tag": name, "source": "learned", "examples": example_count}
        | {"auc": models[key].fit.auc if key in models else None}
        for key, name, example_count in tag_queries.list_tags(db)
        if example_count or key in rejection_counts or tag_queries.has_personal_example(db, key)
    }
    priors = vocabulary.all_priors if include_lexicon else vocabulary.core_priors
    words = {key: (prior.name, prior.source) for key, prior in priors.items()}
    for key, (name, source) in (
        words | {key: (key, "defined") for key in vocabulary.queries}
    ).items():
        if key not in entries or not entries[key]["examples"]:
            entries[key] = {"tag": name, "source": source, "examples": 0, "auc": None}
    for key, entry in entries.items():
        prior = (vocabulary.get_refinable_prior if entry["examples"] else vocabulary.get_prior)(key)
        entry |= {"rejections": rejection_counts.get(key, 0), "prior": prior and prior.source}
    return sorted(entries.values(), key=lambda entry: -entry["examples"])
