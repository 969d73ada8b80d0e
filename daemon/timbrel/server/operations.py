"""Every operation with its handler and its queue. This is the one place that chooses a queue."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec

from timbrel.playlists.playlist_planner import PlaylistRequest
from timbrel.search.request_types import QueryRequest
from timbrel.search.search_context import Reply
from timbrel.search.track_resolver import is_absolute_path
from timbrel.server.handlers import admin_handlers as admin
from timbrel.server.handlers import import_handlers as imports
from timbrel.server.handlers import label_handlers as labels
from timbrel.server.handlers import library_handlers as library
from timbrel.server.handlers import saved_playlist_handlers as saved
from timbrel.server.handlers import search_handlers as search
from timbrel.server.handlers import tag_handlers as tags
from timbrel.server.request_context import Continuation, EmptyRequest, EventWait, RequestContext
from timbrel.server.request_queues import Queue
from timbrel.storage.catalog import track_queries

_MAX_IMMEDIATE_TRACKS, _MAX_QUERY_TRACKS = 50, 500
_MAX_IMMEDIATE_SCAN_ROWS = 150_000


class Operation(NamedTuple):
    """How one `op` is validated, queued and answered."""

    request_type: type[msgspec.Struct]
    handler: Callable[[RequestContext, Any], Reply | Continuation | EventWait]
    queue: Queue | Callable[[RequestContext, Any], Queue]
    is_write: bool = False
    """Whether it changes anything, and so refuses unknown fields."""


def _select_by_size(count_tracks: Callable[[Any], int]) -> Callable[[RequestContext, Any], Queue]:
    """Return a selector that keeps large requests out of the way of small ones."""
    return lambda _, request: (
        Queue.BULK if count_tracks(request) > _MAX_QUERY_TRACKS else Queue.QUERY
    )


def _select_ranking_queue(context: RequestContext, request: QueryRequest) -> Queue:
    """Answer at once if that needs no name lookup, no file system call and no long scan."""
    excluded = request.filter.get("exclude")
    size = request.count + (len(excluded) // 4 if isinstance(excluded, list) else 0)
    if max(size, len(request.seeds), len(request.unlike)) > _MAX_QUERY_TRACKS:
        return Queue.BULK
    if size > _MAX_IMMEDIATE_TRACKS or request.query or request.unlike or len(request.seeds) != 1:
        return Queue.QUERY
    (seed,), sql_fields = request.seeds, request.filter.keys() - {"exclude", "kinds"}
    is_direct_seed = type(seed) is int or (
        is_absolute_path(seed) and track_queries.is_indexed_path(context.db, seed)
    )
    is_quick_filter = not sql_fields or (
        all(name.startswith(("min_", "max_")) for name in sql_fields)
        and context.index.size <= _MAX_IMMEDIATE_SCAN_ROWS
    )
    return Queue.IMMEDIATE if is_direct_seed and is_quick_filter else Queue.QUERY


_BY_COUNT = _select_by_size(lambda request: request.count)
_BY_GROUP_COUNT = _select_by_size(lambda request: 10 * request.count + len(request.seeds))
_BY_PAGE_SIZE = _select_by_size(lambda request: len(request.ids or ()) or request.count)
_BY_PLAYLIST_SIZE = _select_by_size(
    lambda request: max(
        len(request.seeds), len(request.history), request.count or (request.minutes or 0) // 3
    )
)
_BY_TAG_SCOPE = _select_by_size(lambda request: 1000 * (request.track is None))

OPERATIONS: Mapping[str, Operation] = {
    "status": Operation(EmptyRequest, admin.get_status, Queue.IMMEDIATE),
    "events": Operation(admin.EventsRequest, admin.list_events, Queue.IMMEDIATE),
    "pause": Operation(EmptyRequest, admin.pause_analysis, Queue.IMMEDIATE, True),
    "resume": Operation(EmptyRequest, admin.resume_analysis, Queue.IMMEDIATE, True),
    "stop": Operation(EmptyRequest, admin.stop_daemon, Queue.IMMEDIATE, True),
    "rescan": Operation(admin.RescanRequest, admin.rescan_library, Queue.WRITE, True),
    "reload": Operation(admin.ReloadRequest, admin.reload_config, Queue.WRITE, True),
    "prune": Operation(admin.PruneRequest, admin.prune_tracks, Queue.LIBRARY, True),
    "similar": Operation(QueryRequest, search.rank_tracks, _select_ranking_queue),
    "search": Operation(QueryRequest, search.rank_tracks, _select_ranking_queue),
    "albums": Operation(QueryRequest, search.rank_albums, _BY_GROUP_COUNT),
    "artists": Operation(QueryRequest, search.rank_artists, _BY_GROUP_COUNT),
    "playlist": Operation(PlaylistRequest, search.generate_playlist, _BY_PLAYLIST_SIZE),
    "path": Operation(search.PathRequest, search.generate_path, _BY_COUNT),
    "tracks": Operation(library.TracksRequest, library.list_tracks, _BY_PAGE_SIZE),
    "mixes": Operation(library.MixesRequest, library.list_mixes, Queue.LIBRARY),
    "duplicates": Operation(library.DuplicatesRequest, library.list_duplicates, Queue.LIBRARY),
    "map": Operation(library.MapRequest, library.draw_map, Queue.LIBRARY),
    "playlists": Operation(saved.PlaylistsRequest, saved.list_playlists, Queue.BULK),
    "save_playlist": Operation(saved.SavePlaylistRequest, saved.save_playlist, Queue.WRITE, True),
    "edit_playlist": Operation(saved.EditPlaylistRequest, saved.edit_playlist, Queue.WRITE, True),
    "delete_playlist": Operation(
        saved.DeletePlaylistRequest, saved.delete_playlist, Queue.WRITE, True
    ),
    "label": Operation(labels.LabelRequest, labels.label_tracks, Queue.WRITE, True),
    "set_kind": Operation(labels.SetKindRequest, labels.set_kind, Queue.WRITE, True),
    "edit_tags": Operation(labels.EditTagsRequest, labels.edit_tags, Queue.WRITE, True),
    "undo": Operation(labels.UndoRequest, labels.undo_change, Queue.WRITE, True),
    "changes": Operation(labels.ChangesRequest, labels.list_changes, _BY_COUNT),
    "answers": Operation(labels.AnswersRequest, labels.list_answers, _BY_COUNT),
    "import_labels": Operation(imports.ImportRequest, imports.import_labels, Queue.IMPORT, True),
    "export_labels": Operation(imports.ExportRequest, imports.export_labels, Queue.BULK),
    "tags": Operation(tags.TagsRequest, tags.list_tags, _BY_TAG_SCOPE),
    "analysis": Operation(tags.AnalysisRequest, tags.get_analysis, Queue.BULK),
}
