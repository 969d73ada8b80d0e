"""The HTTP server code that `timbrel web` and `timbrel subsonic` share."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aiohttp import web

from timbrel_client import ClientError

_SHUTDOWN_TIMEOUT_SECONDS = 0.1
"""Short, since long polls and audio streams do not end by themselves."""


class HttpError(Exception):
    """A failure with an HTTP `status`. The page also receives its `code`."""

    def __init__(self, status: int, message: str, code: str = "bad_request") -> None:
        super().__init__(message)
        self.status, self.code = status, code


def create_listener(host: str, port: int) -> socket.socket:
    """Return a socket that listens on `host` and `port`, or raise `ClientError`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        reason = describe_socket_error(error)
        raise ClientError(f"cannot listen on port {port} of {host}: {reason}") from None


def describe_socket_error(error: OSError) -> str:
    """Return the cause of `error`, without the address that its message may contain."""
    error_number = error.errno or 0  # negative if a host name could not be resolved
    return os.strerror(error_number) if error_number > 0 else "unknown or unreachable address"


def run_server(
    app: web.Application,
    listener: socket.socket,
    on_start: Callable[[str], None],
    **options: Any,
) -> None:
    """Serve `app` on `listener` until SIGINT or SIGTERM.

    `on_start` receives the server's origin URL. `options` are those of `aiohttp.web.run_app`.
    """
    host, port = listener.getsockname()[:2]
    origin = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    web.run_app(
        app,
        sock=listener,
        print=lambda _: on_start(origin),
        access_log=None,
        auto_decompress=False,
        shutdown_timeout=_SHUTDOWN_TIMEOUT_SECONDS,
        **options,
    )


async def read_body(request: web.Request, max_bytes: int) -> bytes:
    """Return the body of `request`. A Content-Length over `max_bytes` is refused unread."""
    try:
        if (request.content_length or 0) <= max_bytes:
            with suppress(web.HTTPRequestEntityTooLarge):
                return await request.clone(client_max_size=max_bytes).read()
    except ConnectionError, web.RequestPayloadError:
        raise HttpError(400, "the request body is incomplete") from None
    limit = f"{max_bytes // 2**20} MiB" if max_bytes >= 2**20 else f"{max_bytes // 2**10} KiB"
    raise HttpError(413, f"the request body is too large; the limit is {limit}", "too_large")
