"""Parses and validates the JSON fields of the page's requests."""

import json
from collections.abc import Collection
from typing import Any

from aiohttp import web

from timbrel.protocol import MAX_COUNT
from timbrel_client.http_server import HttpError, read_body

_MAX_JSON_BYTES = 2**20


async def read_fields(request: web.Request, allowed_names: Collection[str]) -> dict[str, Any]:
    """Return the body of `request`, as `parse_fields` validates it."""
    return parse_fields(await read_body(request, _MAX_JSON_BYTES), allowed_names)


def parse_fields(text: str | bytes, allowed_names: Collection[str]) -> dict[str, Any]:
    """Return the JSON object in `text`, or raise `HttpError`.

    Tracks must be given by ID, since a path would make the daemon open a file.
    """
    try:
        fields = json.loads(text)
    except ValueError, RecursionError:
        raise HttpError(400, "the body is not JSON") from None
    if not isinstance(fields, dict) or not fields.keys() <= set(allowed_names):
        names = ", ".join(allowed_names)
        raise HttpError(400, f"the body must be an object, whose fields may be: {names}")
    for name in fields.keys() & {"track", "start", "end"}:
        _require_track_ids(name, [fields[name]])
    for name in fields.keys() & {"ids", "seeds", "history", "tracks"}:
        _require_track_ids(name, fields[name])
    for label in _require_list("labels", fields.get("labels", []), dict, "objects"):
        _require_track_ids("track", [label.get("track")])
    for edit in _require_list("edits", fields.get("edits", []), dict, "objects"):
        _require_track_ids("insert", edit.get("insert", []))
    return fields


def _require_track_ids(name: str, value: object) -> None:
    _require_list(name, value, int, "track IDs")


def _require_list(name: str, value: object, item_type: type, item_description: str) -> list[Any]:
    """Return `value`, the field `name`, if it is a list of at most MAX_COUNT `item_type`."""
    if not isinstance(value, list) or len(value) > MAX_COUNT:
        raise HttpError(400, f"`{name}` must be a list of at most {MAX_COUNT:,} items")
    if any(type(item) is not item_type for item in value):
        raise HttpError(400, f"`{name}` takes only {item_description}")
    return value
