"""Calls the server's Subsonic API with the credentials of one incoming request."""

import asyncio
import copy
import json
from collections.abc import Iterable
from functools import partial
from typing import Any, Self
from urllib.parse import urlencode

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from timbrel_client.subsonic.errors import (
    GENERIC_ERROR,
    MISSING_PARAMETER,
    NOT_FOUND,
    InvalidResponseError,
    SubsonicError,
)
from timbrel_client.subsonic.parameters import FORM_MEDIA_TYPE, Parameters
from timbrel_client.subsonic.responses import DEFAULT_ENVELOPE, ROOT_NAME, Fields
from timbrel_client.subsonic.upstream import Upstream

_COMMON_PARAMETERS = ("u", "p", "t", "s", "apiKey", "jwt", "v", "c")
_CONTENT_HEADER_PREFIXES = ("accept", "content-", "if-", "range")
_LISTING_CLIENT_NAME = "timbrel"
_MAX_CONCURRENT_CALLS = 6
_MAX_RESPONSE_BYTES = 64 * 2**20
_GET_METHOD_BY_ITEM_TYPE = {
    "song": "getSong",
    "album": "getAlbum",
    "artist": "getArtist",
    "directory": "getMusicDirectory",
}
_encode_parameters = partial(urlencode, errors="surrogateescape")


class ApiClient:
    """Acts as the sender of one request. It is discarded when the calls for that request end."""

    def __init__(self, upstream: Upstream, request: web.Request, parameters: Parameters) -> None:
        self.envelope: Fields = {}
        """The server's name and versions, from its first response."""
        self.cors_headers: dict[str, str] = {}
        """The server's CORS policy, which also applies to the bridge's responses."""
        self._upstream = upstream
        self._query, self._form = (
            [(name, value) for name, value in source if name in _COMMON_PARAMETERS]
            for source in parameters
        )
        self._headers = CIMultiDict(
            (name, value)
            for name, value in upstream.build_headers(request).items()
            if not name.lower().startswith(_CONTENT_HEADER_PREFIXES)
        )
        if self._form:
            self._headers["Content-Type"] = FORM_MEDIA_TYPE
        self._encode_common_parameters()

    @property
    def user_key(self) -> bytes:
        """The parameters and headers that identify the user. They may be secret."""
        names = ("u", "apiKey", "jwt", "authorization", *self._upstream.identity_headers)
        headers = [(name.lower(), value) for name, value in self._headers.items()]
        pairs = self._query + self._form + headers
        return json.dumps([(name, value) for name, value in pairs if name in names]).encode()

    def create_listing_client(self) -> Self:
        """Return a client with the same credentials that identifies itself as Timbrel.

        A server may give some apps fewer fields, but all of a user's apps share one catalog.
        """
        client = copy.copy(self)
        client._query, client._form = (
            [(name, _LISTING_CLIENT_NAME if name == "c" else value) for name, value in source]
            for source in (self._query, self._form)
        )
        client._headers = self._headers.copy()
        client._headers["User-Agent"] = _LISTING_CLIENT_NAME
        client._encode_common_parameters()
        return client

    async def call_method(self, method: str, **arguments: object) -> Fields:
        """Return the fields of a successful response to `method`, or raise `SubsonicError`."""
        encoded = f"{self._encoded_common}&{_encode_parameters(arguments)}".rstrip("&")
        # Credentials that arrived in a form stay out of the URL, which servers log.
        query = _encode_parameters(self._query) if self._form else encoded
        with self._upstream.convert_errors():
            async with (
                asyncio.timeout(self._upstream.timeout),
                self._upstream.session.request(
                    "POST" if self._form else "GET",
                    self._upstream.build_url(f"{self._upstream.prefix}/rest/{method}.view", query),
                    headers=self._headers,
                    data=encoded.encode() if self._form else None,
                    allow_redirects=False,
                ) as response,
            ):
                fields = await _read_response_fields(method, response)
        if not self.envelope:
            self.envelope = {name: fields[name] for name in DEFAULT_ENVELOPE if name in fields}
            self.cors_headers = {
                name: value
                for name, value in response.headers.items()
                if name.lower().startswith("access-control-")
            }
        if fields.get("status") != "ok":
            raise _parse_error(get_child(fields, "error"))
        return fields

    async def fetch_item(self, item_type: str, item_id: str) -> Fields:
        """Return the song, album, artist or directory `item_id`, or raise `SubsonicError`."""
        try:
            fields = await self.call_method(_GET_METHOD_BY_ITEM_TYPE[item_type], id=item_id)
        except SubsonicError as error:
            if error.code != MISSING_PARAMETER:  # LMS and gonic give it for an unparsable ID
                raise
            fields = {}
        item = get_child(fields, item_type)
        if str(item.get("id")) != item_id:  # gonic ignores the type prefix: al-1 finds tr-1
            raise SubsonicError(NOT_FOUND, f"no {item_type} has this id")
        return item

    async def fetch_items(self, item_type: str, item_ids: Iterable[str]) -> dict[str, Fields]:
        """Return the items among `item_ids` that the user can access, by ID and in that order."""
        items: dict[str, Fields] = {item_id: {} for item_id in item_ids}
        pending_ids = iter(items)

        async def fetch_pending_items() -> None:
            for item_id in pending_ids:
                try:
                    items[item_id] = await self.fetch_item(item_type, item_id)
                except SubsonicError as error:
                    if not error.is_item_error:
                        raise

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(_MAX_CONCURRENT_CALLS):
                    group.create_task(fetch_pending_items())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return {item_id: item for item_id, item in items.items() if item}

    def _encode_common_parameters(self) -> None:
        """Encode them only once, since a response takes one call per song."""
        self._encoded_common = _encode_parameters([*(self._form or self._query), ("f", "json")])


def get_children(fields: Fields, name: str) -> list[Fields]:
    """Return the objects in the field `name`. Older servers give a single one without a list."""
    value = fields.get(name)
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def get_child(fields: Fields, name: str) -> Fields:
    """Return the object in the field `name`, which servers omit if it is empty."""
    return next(iter(get_children(fields, name)), {})


async def _read_response_fields(method: str, response: aiohttp.ClientResponse) -> Fields:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > _MAX_RESPONSE_BYTES:
            raise InvalidResponseError(f"{method} gave over {_MAX_RESPONSE_BYTES // 2**20} MiB")
    try:
        document: Any = json.loads(body.decode(errors="replace"))
    except ValueError, RecursionError:
        document = None
    if isinstance(document, dict) and (fields := get_child(document, ROOT_NAME)):
        return fields
    raise InvalidResponseError(f"{method} gave HTTP {response.status} and no Subsonic response")


def _parse_error(fields: Fields) -> SubsonicError:
    code = fields.get("code")
    return SubsonicError(
        code if isinstance(code, int) else GENERIC_ERROR,
        str(fields.get("message", "")),
        **{name: fields[name] for name in fields.keys() & {"helpUrl"}},
    )
