"""Routes each request to a similarity handler or to the server, and handles their failures."""

import re
import traceback
from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web

from timbrel_client import AsyncClient, ClientError
from timbrel_client.http_server import HttpError, read_body
from timbrel_client.subsonic.api_client import ApiClient, get_children
from timbrel_client.subsonic.catalog_cache import CatalogCache
from timbrel_client.subsonic.errors import (
    GENERIC_ERROR,
    InvalidResponseError,
    NoMatchError,
    SubsonicError,
)
from timbrel_client.subsonic.parameters import FORM_MEDIA_TYPE, Parameters
from timbrel_client.subsonic.proxy import forward_request
from timbrel_client.subsonic.request_context import RequestContext
from timbrel_client.subsonic.responses import Fields, render_response
from timbrel_client.subsonic.seed_resolver import DIRECTORY_LOOKUP_ORDER, TAG_LOOKUP_ORDER
from timbrel_client.subsonic.similar_artists import get_artist_info, get_artist_info2
from timbrel_client.subsonic.similar_songs import (
    find_sonic_path,
    get_similar_songs,
    get_sonic_similar_tracks,
)
from timbrel_client.subsonic.upstream import Upstream

type _Handler = Callable[[RequestContext], Awaitable[Fields]]

_STANDARD_HANDLERS: dict[str, _Handler] = {
    "getSimilarSongs": partial(get_similar_songs, "similarSongs", DIRECTORY_LOOKUP_ORDER),
    "getSimilarSongs2": partial(get_similar_songs, "similarSongs2", TAG_LOOKUP_ORDER),
    "getArtistInfo": get_artist_info,
    "getArtistInfo2": get_artist_info2,
}
"""The methods that every server implements, so the server can answer for an unmatched seed."""
_HANDLERS: dict[str, _Handler] = _STANDARD_HANDLERS | {
    "getSonicSimilarTracks": get_sonic_similar_tracks,
    "findSonicPath": find_sonic_path,
}
_EXTENSIONS_METHOD = "getOpenSubsonicExtensions"
_EXTENSION_NAME = "sonicSimilarity"
_MAX_FORM_BYTES = 64 * 2**10


class Bridge:
    """The handler of all requests."""

    def __init__(self, upstream: Upstream, daemon: AsyncClient, log: Callable[[str], None]) -> None:
        self._upstream, self._daemon, self._log = upstream, daemon, log
        self._catalogs = CatalogCache(daemon, log)
        self._api_path = re.compile(rf"(?:{re.escape(upstream.prefix)})?/+rest/(\w+)(?:\.view)?")
        self._last_failure = ""

    async def handle_request(self, request: web.Request) -> web.StreamResponse:
        """Answer `request`, or forward it to the server."""
        match = self._api_path.fullmatch(request.rel_url.raw_path)
        method = match[1] if match else None
        parameters, form = Parameters.parse_request(request), None
        try:
            if (method in _HANDLERS or method == _EXTENSIONS_METHOD) and _is_parsable(request):
                if request.method == "POST":
                    form = await read_body(request, _MAX_FORM_BYTES)
                    parameters = Parameters.parse_request(request, form)
                api = ApiClient(self._upstream, request, parameters)
                if fields := await self._try_method(method, api, parameters):
                    return render_response(api.envelope | fields, parameters, api.cors_headers)
            return await forward_request(self._upstream, request, form)
        except HttpError as error:
            if error.status >= 500:
                self._log_failure(f"A request failed: {error}")
            if method is None:
                return web.Response(status=error.status, text=f"Timbrel: {error}\n")
            fields = SubsonicError(GENERIC_ERROR, f"Timbrel: {error}").response_fields
            return render_response(fields, parameters, status=error.status)

    async def _try_method(
        self, method: str, api: ApiClient, parameters: Parameters
    ) -> Fields | None:
        """Return the response fields for `method`, or None if the server is to answer."""
        try:
            if method == _EXTENSIONS_METHOD:
                fields = await self._list_extensions(api)
            else:
                fields = await self._run_handler(_HANDLERS[method], api, parameters)
            self._last_failure = ""
            return fields
        except SubsonicError as error:
            if not (isinstance(error, NoMatchError) and method in _STANDARD_HANDLERS):
                return error.response_fields
        except (ClientError, InvalidResponseError) as error:
            self._log_failure(f"The server answers instead of Timbrel: {error}")
        except HttpError:
            raise
        except Exception as error:  # its message is omitted, since it may contain credentials
            frames = traceback.extract_tb(error.__traceback__)
            stack = ", ".join(f"{frame.name}:{frame.lineno}" for frame in frames)
            self._log_failure(f"The bridge has a fault: {type(error).__name__} in {stack}")
        return None

    async def _run_handler(
        self, handler: _Handler, api: ApiClient, parameters: Parameters
    ) -> Fields:
        """Authenticate the user, and run `handler` with the user's catalog."""
        await api.call_method("ping")
        await self._daemon.status()  # fails at once if the daemon is down, unlike a catalog build
        catalog = await self._catalogs.get_catalog(api)
        history = self._catalogs.get_radio_history(api)
        context = RequestContext(parameters, api, self._daemon, catalog, history)
        try:
            return await handler(context)
        except NoMatchError:
            # The seed may be newer than the catalog.
            new_catalog = await self._catalogs.get_catalog(api, wait_if_stale=True)
            if new_catalog is catalog:
                raise
            return await handler(context._replace(catalog=new_catalog))
        finally:
            self._catalogs.rebuild_if_due(api)

    async def _list_extensions(self, api: ApiClient) -> Fields:
        """Return the server's OpenSubsonic extensions, with the one that the bridge implements."""
        await self._daemon.status()
        try:
            fields = await api.call_method(_EXTENSIONS_METHOD)
        except (SubsonicError, InvalidResponseError) as error:
            if isinstance(error, SubsonicError) and not error.is_item_error:
                raise
            fields = await api.call_method("ping")  # success means a server before OpenSubsonic
        extensions = get_children(fields, "openSubsonicExtensions")
        if all(extension.get("name") != _EXTENSION_NAME for extension in extensions):
            extensions.append({"name": _EXTENSION_NAME, "versions": [1]})
        return {"openSubsonicExtensions": extensions}

    def _log_failure(self, message: str) -> None:
        """Log `message` unless it repeats the last failure, since apps retry."""
        if message != self._last_failure:
            self._log(message)
        self._last_failure = message


def _is_parsable(request: web.Request) -> bool:
    """Return whether `request` is a GET or POST whose body, if any, is an uncompressed form."""
    if not request.body_exists:
        return request.method in ("GET", "POST")
    is_compressed = "Content-Encoding" in request.headers
    return (
        request.method == "POST" and request.content_type == FORM_MEDIA_TYPE and not is_compressed
    )
