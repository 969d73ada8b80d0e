"""What a saved playlist holds today."""

from collections.abc import Mapping
from copy import replace
from datetime import date
from typing import Any

from timbrel.common.errors import RequestError
from timbrel.common.validation import convert_value
from timbrel.formats.user_events import PlaylistDefinition
from timbrel.playlists.playlist_planner import PlaylistPlanner, PlaylistRequest
from timbrel.playlists.relocation import update_definition
from timbrel.protocol import to_wire_path
from timbrel.search.search_context import Reply, SearchContext
from timbrel.search.track_resolver import find_tracks
from timbrel.storage.catalog import track_queries
from timbrel.storage.catalog.track_queries import Track
from timbrel.storage.user_data import stored_playlists
from timbrel.storage.user_data.stored_playlists import SavedPlaylist

REQUEST_ROLES = ("seeds", "unlike", "history", "exclude")
"""The fields of a request that name tracks, and so are stored as entries."""


def join_request(request: dict[str, Any], track_ids: Mapping[str, list[int]]) -> dict[str, Any]:
    """Return the stored `request` with the `track_ids` of each role put back."""
    joined = request | {role: track_ids[role] + request.get(role, []) for role in REQUEST_ROLES[:3]}
    if track_ids["exclude"]:
        joined["filter"] = joined.get("filter", {}) | {"exclude": track_ids["exclude"]}
    return joined


def get_current_definition(context: SearchContext, saved: SavedPlaylist) -> PlaylistDefinition:
    """Return the definition of `saved` with today's paths, tags and track IDs."""
    db = context.db
    definition = update_definition(db, saved.definition, context.daemon.roots)
    if definition.request is None:
        return definition
    track_ids = {}
    for role in REQUEST_ROLES:
        entries = stored_playlists.get_entries(db, saved.id, role)
        track_ids[role] = list(filter(None, stored_playlists.find_entry_tracks(db, entries)))
    request = join_request(definition.request, track_ids)
    # Without its only seeds, the request would be answered as if it had never had any.
    if not request["seeds"] and stored_playlists.get_entries(db, saved.id, "seeds"):
        request["seeds"] = [0]
    return replace(definition, request=request)


def answer_request(
    context: SearchContext, request: dict[str, Any], *, is_daily: bool
) -> list[Track]:
    """Return the tracks for a saved `request`. Seeds that have left the library are skipped."""
    fields = convert_value(request, PlaylistRequest, "`request`")
    seeds, unlike = (
        [reference for reference in references if find_tracks(context.db, reference)]
        for references in (fields.seeds, fields.unlike)
    )
    if fields.seeds == [0]:
        raise RequestError("unknown_track", "none of the playlist's seeds is in the library now")
    vary = date.today().toordinal() + (fields.vary or 0) % 2**32 if is_daily else fields.vary
    fields = replace(fields, seeds=seeds or fields.seeds, unlike=unlike, vary=vary)
    return PlaylistPlanner(context, fields).generate_tracks()


def get_contents(context: SearchContext, playlist_id: int, definition: PlaylistDefinition) -> Reply:
    """Return the `tracks` and `missing` entries of a playlist with the current `definition`."""
    if definition.request is not None:
        answer = answer_request(context, definition.request, is_daily=definition.daily)
        return {"tracks": answer, "missing": []}
    entries = stored_playlists.get_entries(context.db, playlist_id)
    track_ids = stored_playlists.find_entry_tracks(context.db, entries)
    tracks_by_id = {
        track["id"]: track
        for track in track_queries.fetch_tracks(context.db, list(filter(None, track_ids)))
    }
    contents: Reply = {"tracks": [], "missing": []}
    for index, (entry, track_id) in enumerate(zip(entries, track_ids, strict=True)):
        fields = {"entry": stored_playlists.get_entry_id(entry)}
        if track_id in tracks_by_id:
            contents["tracks"].append(tracks_by_id[track_id] | fields)
        else:
            contents["missing"].append({"path": to_wire_path(entry.path), "index": index, **fields})
    return contents
