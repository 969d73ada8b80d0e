"""Connections to the user's Subsonic server, the only HTTP address that the bridge contacts."""

import ipaddress
import re
import secrets
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from urllib.parse import unquote

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from timbrel_client.http_server import HttpError, describe_socket_error

_HOP_BY_HOP_HEADERS = (
    "Connection",
    "Expect",
    "Keep-Alive",
    "Proxy-Authenticate",
    "Proxy-Authorization",
    "Proxy-Connection",
    "TE",
    "Trailer",
    "Transfer-Encoding",
    "Upgrade",
)
_PROXY_HEADER_PREFIXES = ("x-forwarded-", "x-real-ip", "true-client-ip", "forwarded")
_PUBLIC_URL_HEADERS = ("x-forwarded-proto", "x-forwarded-host")
"""Forwarded from any address: like Host, they only determine the URLs in the response."""
_IDENTITY_HEADER = re.compile(
    r"(?!(user-agent|sec-fetch-user)$)"
    r"(.*-)?(remote|user|username|userid|uid|email|groups?|auth-request|authentik|webauth"
    r"|pomerium|ssl-client|client-cert)(-.*)?"
)
"""Matches the headers in which authenticating proxies name the user, such as Remote-User."""
_KEEPALIVE_SECONDS = 1.5
"""Below the idle timeout of servers, since a POST on a closed connection is not retried."""


def parse_upstream_url(text: str) -> URL:
    """Return the server's URL from `text`, or raise `ValueError` with the reason."""
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("it must be an address such as http://localhost:4533")
    if url.user or url.password or url.query_string or url.fragment:
        raise ValueError("it may not hold credentials or a query; each app sends its own")
    return url


class Upstream:
    """Builds the URLs and headers of requests to the server, and holds their HTTP session."""

    def __init__(self, url: URL, timeout: float, identity_headers: Iterable[str] = ()) -> None:
        """`timeout` is in seconds. `identity_headers` are forwarded if they come from loopback."""
        self.origin = url.origin()
        self.prefix = url.raw_path.rstrip("/")
        self.timeout = timeout
        self.identity_headers = frozenset(name.lower() for name in identity_headers)
        self._via_value = f"1.1 timbrel-{secrets.token_hex(4)}"

    @asynccontextmanager
    async def open_session(self) -> AsyncIterator[None]:
        """Provide `session` for the duration of the context."""
        async with aiohttp.ClientSession(
            # With a connection limit, long streams would block all other requests.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEPALIVE_SECONDS),
            # A cookie jar would send one user's session with another user's request.
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
        ) as self.session:
            yield

    def build_url(self, path: str, query: str) -> URL:
        """Return the server's URL for `path` and `query`, which are already percent-encoded."""
        if ".." in unquote(path).replace("\\", "/").split("/"):
            raise HttpError(400, "a path may not contain `..`")
        # Links on the server's web pages already have its prefix.
        if not f"{path}/".startswith(f"{self.prefix}/"):
            path = self.prefix + path
        return URL.build(
            scheme=self.origin.scheme,
            authority=self.origin.raw_authority,
            path=path,
            query_string=query,
            encoded=True,
        )

    def build_headers(self, request: web.BaseRequest) -> CIMultiDict[str]:
        """Return the headers to send to the server on behalf of `request`."""
        if any(self._via_value in value for value in request.headers.getall("Via", ())):
            raise HttpError(508, "--upstream leads back to the bridge")
        peer = request.remote or "0.0.0.0"
        is_loopback = ipaddress.ip_address(peer).is_loopback
        headers = CIMultiDict(
            (name, value)
            for name, value in remove_hop_by_hop_headers(request.headers).items()
            if self._may_forward_header(name.lower(), is_loopback)
        )
        headers["X-Forwarded-For"] = ", ".join([*headers.getall("X-Forwarded-For", ()), peer])
        headers.setdefault("X-Forwarded-Host", request.host)
        headers.setdefault("X-Forwarded-Proto", request.scheme)
        headers.add("Via", self._via_value)
        return headers

    @contextmanager
    def convert_errors(self) -> Iterator[None]:
        """Convert aiohttp's client errors, whose messages may contain the URL, to `HttpError`."""
        try:
            yield
        except TimeoutError:
            raise HttpError(504, f"the server did not reply in {self.timeout:g} seconds") from None
        except aiohttp.ClientSSLError:
            raise HttpError(502, "TLS failed; check the server's certificate and port") from None
        except aiohttp.ClientConnectorError as error:
            reason = describe_socket_error(error)
            raise HttpError(502, f"cannot connect to the server: {reason}") from None
        except aiohttp.ClientError as error:
            raise HttpError(502, f"the server's reply failed: {type(error).__name__}") from None

    def _may_forward_header(self, name: str, is_loopback: bool) -> bool:
        """Return False for Host, and for a header that the server may trust from the bridge."""
        if name in self.identity_headers:
            return is_loopback
        name = name.replace("_", "-")  # CGI and WSGI servers treat the two characters as one
        # Loopback proves no identity: a TLS proxy on this machine relays its clients' headers.
        if name == "host" or _IDENTITY_HEADER.fullmatch(name):
            return False
        return (
            is_loopback
            or name in _PUBLIC_URL_HEADERS
            or not name.startswith(_PROXY_HEADER_PREFIXES)
        )


def remove_hop_by_hop_headers(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    """Return a copy of `headers` without those that apply to a single connection."""
    end_to_end_headers = headers.copy()
    for name in (*_HOP_BY_HOP_HEADERS, *",".join(headers.getall("Connection", ())).split(",")):
        end_to_end_headers.popall(name.strip(), None)
    return end_to_end_headers
