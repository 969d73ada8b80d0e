"""The `timbrel subsonic` command."""

from contextlib import closing
from functools import lru_cache
from importlib.util import find_spec

import click

from timbrel.common.escaping import to_printable
from timbrel_client import AsyncClient

_MAX_DAEMON_TIMEOUT_SECONDS = 5.0
"""If the daemon hangs, the request must reach the server before the app times out."""
_MAX_REMEMBERED_WARNINGS = 1000


@click.command()
@click.option(
    "--upstream", required=True, metavar="URL", help="Your server, such as http://localhost:4533."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=4534, show_default=True, help="0 is any."
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    help="Where to listen. 0.0.0.0 accepts other machines.",
)
@click.option(
    "--upstream-timeout",
    type=float,
    default=30.0,
    show_default=True,
    metavar="SECONDS",
    help="How long the server may take to begin a reply.",
)
@click.option(
    "--identity-header",
    "identity_headers",
    multiple=True,
    metavar="NAME",
    help="Forward this header, such as Remote-User, from an authenticating proxy on this machine.",
)
@click.pass_context
def subsonic(
    context: click.Context,
    upstream: str,
    port: int,
    host: str,
    upstream_timeout: float,
    identity_headers: tuple[str, ...],
) -> None:
    """Give Subsonic apps Timbrel's similar songs and artists.

    This is a proxy in front of your server, such as Navidrome. Point the app at the proxy, with the
    same user and password. It runs until it is interrupted.
    """
    if not find_spec("aiohttp"):
        raise click.ClickException(
            "this needs aiohttp; reinstall from the clone with: pip install '.[web]'"
        )
    from timbrel_client.http_server import create_listener
    from timbrel_client.subsonic.bridge_server import serve_bridge
    from timbrel_client.subsonic.upstream import Upstream, parse_upstream_url

    try:
        upstream_url = parse_upstream_url(upstream)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--upstream") from None
    if not 0 < upstream_timeout <= 3600:
        raise click.BadParameter("it must be over 0, up to 3600", param_hint="--upstream-timeout")
    if not host:  # a socket would listen on every interface
        raise click.BadParameter("it may not be empty", param_hint="--host")

    def print_origin(origin: str) -> None:
        click.echo(origin)
        _log_message(f"Point your app at this address, instead of {upstream_url}. Ctrl-C stops.")

    options = context.find_root().params
    timeout = min(options["timeout"], _MAX_DAEMON_TIMEOUT_SECONDS)
    log_once = lru_cache(_MAX_REMEMBERED_WARNINGS)(_log_message)
    daemon = AsyncClient(
        options["endpoint"],
        timeout=timeout,
        key=options["key"],
        on_warning=lambda warning: log_once(f"The daemon warns: {warning['message']}"),
    )
    with closing(daemon), create_listener(host, port) as listener:
        server = Upstream(upstream_url, upstream_timeout, identity_headers)
        serve_bridge(listener, server, daemon, print_origin, _log_message)


def _log_message(message: str) -> None:
    click.echo(to_printable(message), err=True)
