"""The routes of the page's server, and its start-up."""

import logging
import secrets
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError

from timbrel_client import AsyncClient, ClientError
from timbrel_client.http_server import create_listener, run_server
from timbrel_client.web.access_control import AccessGuard, AccessKeys, add_security_headers
from timbrel_client.web.api_handlers import ApiHandlers
from timbrel_client.web.browser_launcher import launch_browser
from timbrel_client.web.json_responses import convert_errors
from timbrel_client.web.media_handlers import MediaHandlers

_HOST = "127.0.0.1"
_DEFAULT_PORT = 8440
_STATIC_DIRECTORY = Path(__file__).parent / "static"


def serve_page(
    client: AsyncClient, port: int | None, print_url: Callable[[str], None], open_browser: bool
) -> None:
    """Serve the page until SIGINT or SIGTERM. `print_url` receives its URL, with the token."""
    keys = AccessKeys()
    logger = logging.getLogger(__name__)
    logger.addFilter(_is_server_fault)

    def on_start(origin: str) -> None:
        url = f"{origin}/#{keys.token}"  # a fragment is in neither a request nor a Referer
        print_url(url)
        if open_browser:
            redirect_file.enter_context(launch_browser(url))

    with _create_page_listener(port) as listener, ExitStack() as redirect_file:
        guard = AccessGuard(keys, listener.getsockname()[1], on_authorized=redirect_file.close)
        run_server(_create_app(client, keys, guard), listener, on_start, logger=logger)


def _create_page_listener(port: int | None) -> socket.socket:
    if port is None:
        # Bookmarks and the browser's storage belong to a port, so every run tries the same one.
        with suppress(ClientError):
            return create_listener(_HOST, _DEFAULT_PORT)
    return create_listener(_HOST, port or 0)


def _create_app(client: AsyncClient, keys: AccessKeys, guard: AccessGuard) -> web.Application:
    api, media = ApiHandlers(client, keys), MediaHandlers(client, keys)
    # Each run serves its static files at new URLs, so a browser may cache them as immutable.
    static_prefix = f"/static/{secrets.token_hex(4)}"
    html = (_STATIC_DIRECTORY / "index.html").read_text("utf-8").replace("/static", static_prefix)

    async def serve_index(_: web.Request) -> web.Response:
        return web.Response(text=html, content_type="text/html")

    app = web.Application(middlewares=[convert_errors, guard.check_request])
    app.on_response_prepare.append(add_security_headers)
    app.add_routes(
        [
            web.get("/", serve_index),
            web.static(static_prefix, _STATIC_DIRECTORY),
            web.get("/audio/{track_id:[0-9]{1,18}}", media.serve_audio),
            web.get("/cover/{track_id:[0-9]{1,18}}", media.serve_cover),
            web.post("/api/clip", api.search_by_clip),
            web.post("/api/set_kind", api.set_kind),
            web.post("/api/news", api.poll_events),
            web.post("/api/map", api.get_map),
            web.post("/api/m3u", api.export_m3u),
            web.post("/api/{op}", api.relay_operation),
        ]
    )
    return app


def _is_server_fault(record: logging.LogRecord) -> bool:
    """Return False for a malformed request, whose log record may quote the token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
