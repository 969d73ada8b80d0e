"""The start-up of the bridge's HTTP server."""

import logging
import socket
from collections.abc import Callable

from aiohttp import web

from timbrel_client import AsyncClient
from timbrel_client.http_server import run_server
from timbrel_client.subsonic.bridge import Bridge
from timbrel_client.subsonic.upstream import Upstream

_MAX_REQUEST_LINE_BYTES = 64 * 2**10
"""Apps put all the song IDs of a playlist in one URL."""


def serve_bridge(
    listener: socket.socket,
    upstream: Upstream,
    daemon: AsyncClient,
    on_start: Callable[[str], None],
    log: Callable[[str], None],
) -> None:
    """Serve the bridge until SIGINT or SIGTERM. `on_start` receives its origin URL."""
    app = web.Application()
    app.cleanup_ctx.append(lambda _: upstream.open_session())
    app.router.add_route("*", "/{path:(?s:.*)}", Bridge(upstream, daemon, log).handle_request)
    run_server(
        app,
        listener,
        on_start,
        # aiohttp logs request lines and exception messages, which may contain credentials.
        logger=logging.Logger(__name__, logging.CRITICAL + 1),
        handler_cancellation=True,  # closes the upstream connection when the app disconnects
        max_line_size=_MAX_REQUEST_LINE_BYTES,
    )
