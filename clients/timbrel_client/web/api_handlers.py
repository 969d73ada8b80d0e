"""The handlers under /api, which relay the page's requests to the daemon."""

import os
from typing import Any

from aiohttp import web

from timbrel.common.escaping import format_m3u, to_printable
from timbrel.protocol import MAX_COUNT
from timbrel_client import AsyncClient, Track
from timbrel_client.http_server import HttpError, read_body
from timbrel_client.web.access_control import AccessKeys
from timbrel_client.web.json_responses import create_json_response
from timbrel_client.web.request_fields import parse_fields, read_fields

_ALLOWED_FIELDS_BY_OPERATION = {
    "search": ("seeds", "query", "filter", "count"),
    "playlist": ("history", "count"),
    "tracks": ("ids", "words", "state", "filter", "offset", "count"),
    "path": ("start", "end", "count"),
    "duplicates": ("count",),
    "tags": ("track", "count"),
    "label": ("labels",),
    "answers": ("tag", "count"),
    "edit_tags": ("tags", "into"),
    "undo": ("change", "edit"),
    "changes": ("count",),
    "playlists": ("name", "playlist"),
    # Never `output`, which would make the daemon write a file.
    "save_playlist": ("name", "tracks", "replace", "revision"),
    "edit_playlist": ("name", "playlist", "revision", "edits", "create"),
    "delete_playlist": ("name", "playlist", "revision"),
    "pause": (),
    "resume": (),
    "rescan": ("retry",),
}
_MAX_CLIP_BYTES = 60 * 2**20
"""Below the daemon's request limit, to allow for the other fields."""
_POLL_TIMEOUT_SECONDS = 10
_SUMMARIZED_EVENT_TYPES = ("progress", "indexed", "removed")
"""The page learns of these frequent events only through `changed` and `status`."""


class ApiHandlers:
    """Validates requests, and serializes the daemon's results for the page."""

    def __init__(self, client: AsyncClient, keys: AccessKeys) -> None:
        self._client, self._keys = client, keys

    async def relay_operation(self, request: web.Request) -> web.Response:
        """Send an allowed operation to the daemon, and return its whole result."""
        op = request.match_info["op"]
        if op not in _ALLOWED_FIELDS_BY_OPERATION:
            raise HttpError(404, f"the page has no operation `{op}`", "unknown_op")
        fields = await read_fields(request, _ALLOWED_FIELDS_BY_OPERATION[op])
        result = await self._client.request(op, **fields)
        return create_json_response(self._serialize_result(result))

    async def set_kind(self, request: web.Request) -> web.Response:
        """Correct a track's kind. `relay_operation` would omit the nil `kind` that resets it."""
        fields = await read_fields(request, ["track", "kind"])
        await self._client.set_kind(fields.get("track", 0), fields.get("kind"))
        return create_json_response({})

    async def search_by_clip(self, request: web.Request) -> web.Response:
        """Return the tracks most similar to the audio file in the body, which stays in memory."""
        fields = parse_fields(request.query.get("fields", "{}"), ["query", "filter", "count"])
        seed = {"audio": await read_body(request, _MAX_CLIP_BYTES)}
        result = await self._client.request("similar", seeds=[seed], **fields)
        return create_json_response(self._serialize_result(result))

    async def poll_events(self, request: web.Request) -> web.Response:
        """Wait for events after the cursor `after`. Without a cursor, respond immediately."""
        cursor = (await read_fields(request, ["after"])).get("after")
        wait_seconds = 0 if cursor is None else _POLL_TIMEOUT_SECONDS
        result = await self._client.request("events", after=cursor, wait=wait_seconds)
        events = result["events"]
        statuses = [event["status"] for event in events if event["type"] == "progress"]
        status = statuses[-1] if statuses else await self._client.status()
        summary = {
            "changed": result["missed"] or len(statuses) < len(events),
            "events": [event for event in events if event["type"] not in _SUMMARIZED_EVENT_TYPES],
            "status": {**status, "folders": [to_printable(path) for path in status["folders"]]},
            "max_clip_bytes": _MAX_CLIP_BYTES,
        }
        return create_json_response(result | summary)

    async def get_map(self, request: web.Request) -> web.Response:
        """Return the map's arrays `ids`, `positions` and `colours`, joined: 13 bytes per track."""
        result = await self._client.request("map", **await read_fields(request, ["tags"]))
        return web.Response(body=result["ids"] + result["positions"] + result["colours"])

    async def export_m3u(self, request: web.Request) -> web.Response:
        """Return an M3U playlist of the tracks `ids`, in order. Unknown IDs are only counted."""
        track_ids = (await read_fields(request, ["ids"])).get("ids", [])
        tracks = await self._client.tracks(count=MAX_COUNT, ids=track_ids) if track_ids else []
        tracks_by_id = {track["id"]: track for track in tracks}
        entries = [tracks_by_id[track_id] for track_id in track_ids if track_id in tracks_by_id]
        headers = {"X-Left-Out": str(len(track_ids) - len(entries))}
        return web.Response(
            body=format_m3u(entries), headers=headers, content_type="audio/x-mpegurl"
        )

    def _serialize_result(self, result: dict[str, Any]) -> dict[str, Any]:
        """Convert the tracks and playlists in `result`, in place, and return it."""
        if tracks := result.get("tracks"):  # a deleted playlist has track IDs, or nil
            result["tracks"] = [
                track if isinstance(track, int) else self._serialize_track(track)
                for track in tracks
            ]
        if groups := result.get("groups"):
            result["groups"] = [list(map(self._serialize_track, group)) for group in groups]
        if "request" in result:
            result["automatic"] = result.pop("request") is not None
        if result.get("output"):
            result["output"] = to_printable(result["output"])
        for playlist in result.get("playlists", ()):
            self._serialize_result(playlist)
        return result

    def _serialize_track(self, track: Track) -> dict[str, Any]:
        """Add media URLs, and make names printable. The page sends `labels` back unchanged."""
        path = to_printable(track["path"])
        url_suffix = f"{track['id']}?key={self._keys.derive_track_key(track['id'])}"
        return {
            **track,
            "path": path,
            "title": to_printable(track["title"] or os.path.basename(path)),
            "artist": to_printable(track["artist"] or ""),
            "album": to_printable(track["album"] or ""),
            "audio": f"/audio/{url_suffix}",
            "cover": f"/cover/{url_suffix}",
        }
