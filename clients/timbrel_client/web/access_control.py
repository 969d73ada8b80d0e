"""Authorization of requests, and the security headers of responses.

There are no cookies, since a browser would also send them to every other port of this machine.
"""

import hmac
import secrets
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from timbrel_client.http_server import HttpError

_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "media-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_TOKENLESS_PREFIXES = ("/static/", "/audio/", "/cover/")
"""Static files are public, and media URLs contain a track key."""


class AccessKeys:
    """The bearer token of one run, and the track keys that are derived from it."""

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(32)

    def derive_track_key(self, track_id: int) -> str:
        """Return the key for one track's media URLs, since an element cannot send a header."""
        return hmac.new(self.token.encode(), b"%d" % track_id, "sha256").hexdigest()[:32]


class AccessGuard:
    """Refuses other hosts and origins, and API requests without the token."""

    def __init__(self, keys: AccessKeys, port: int, on_authorized: Callable[[], None]) -> None:
        """`on_authorized` is called for every request that has the token."""
        self._keys, self._on_authorized = keys, on_authorized
        port_suffix = "" if port == 80 else f":{port}"
        self._allowed_hosts = {f"127.0.0.1{port_suffix}", f"localhost{port_suffix}"}

    @web.middleware
    async def check_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Pass `request` to `handler`, or raise `HttpError` with status 401 or 403."""
        headers, is_index = request.headers, request.path == "/"
        host = headers.get("Host")
        if host not in self._allowed_hosts:  # prevents DNS rebinding
            raise HttpError(403, "the Host header is not this server's address", "forbidden")
        origin = f"http://{host}"
        # The index page holds no data, and the redirect file that opens it is another site.
        is_cross_site = headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        if (is_cross_site and not is_index) or headers.get("Origin", origin) != origin:
            raise HttpError(403, "cross-origin requests are not allowed", "forbidden")
        if not (is_index or request.path.startswith(_TOKENLESS_PREFIXES)):
            if not matches_secret(headers.get("Authorization", ""), f"Bearer {self._keys.token}"):
                raise HttpError(401, "open the address that `timbrel web` printed", "locked")
            self._on_authorized()
        return await handler(request)


def matches_secret(text: str, secret: str) -> bool:
    """Compare `text` with the ASCII `secret` in constant time."""
    return text.isascii() and hmac.compare_digest(text, secret)


async def add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Set the security and caching headers of `response`, just before they are sent."""
    is_static_file = request.path.startswith("/static/") and response.status == 200
    response.headers.update(_SECURITY_HEADERS)
    response.headers["Cache-Control"] = "max-age=86400, immutable" if is_static_file else "no-store"
    del response.headers["Server"]
