"""Forwards a request to the server and its response to the app, both as streams."""

import asyncio
from collections.abc import AsyncIterator

import aiohttp
from aiohttp import web

from timbrel_client.subsonic.upstream import Upstream, remove_hop_by_hop_headers

_AIOHTTP_DEFAULT_HEADERS = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")


async def forward_request(
    upstream: Upstream, request: web.Request, body: bytes | None = None
) -> web.StreamResponse:
    """Relay `request` and its response. `body` is the request's body, if it was already read."""
    async with await _send_request(upstream, request, body) as upstream_response:
        headers = remove_hop_by_hop_headers(upstream_response.headers)
        location = headers.get("Location", "")
        if location.startswith(f"{upstream.origin}/"):  # the app may be unable to reach that
            headers["Location"] = "/" + location.removeprefix(str(upstream.origin)).lstrip("/")
        response = web.StreamResponse(
            status=upstream_response.status, reason=upstream_response.reason, headers=headers
        )
        try:
            await response.prepare(request)
            # No timeout applies here: event streams are idle for long periods, and players pause.
            async for chunk in upstream_response.content.iter_any():
                await response.write(chunk)
        except aiohttp.ClientError, ConnectionError:
            # Ending the response normally would make a truncated body look complete.
            if request.transport is not None:
                request.transport.close()
        return response


async def _send_request(
    upstream: Upstream, request: web.Request, body: bytes | None
) -> aiohttp.ClientResponse:
    """Return the server's response as soon as its headers arrive."""
    deadline = asyncio.timeout(upstream.timeout)
    is_awaiting_headers = True

    async def stream_body() -> AsyncIterator[bytes]:
        async for chunk in request.content.iter_any():
            if is_awaiting_headers and not deadline.expired():  # upload time does not count
                deadline.reschedule(asyncio.get_running_loop().time() + upstream.timeout)
            yield chunk

    with upstream.convert_errors():
        async with deadline:
            try:
                return await upstream.session.request(
                    request.method,
                    upstream.build_url(request.rel_url.raw_path, request.rel_url.raw_query_string),
                    headers=upstream.build_headers(request),
                    data=stream_body() if body is None and request.body_exists else body,
                    skip_auto_headers=_AIOHTTP_DEFAULT_HEADERS,
                    allow_redirects=False,
                    auto_decompress=False,
                )
            finally:
                is_awaiting_headers = False
