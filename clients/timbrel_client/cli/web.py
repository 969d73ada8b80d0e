"""The `timbrel web` command."""

from contextlib import closing
from importlib.util import find_spec

import click

from timbrel_client import AsyncClient


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), help="[default: 8440, or any if that is taken]"
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@click.pass_context
def web(context: click.Context, port: int | None, no_browser: bool) -> None:
    """Search, play, teach tags and explore a map of the library, in a browser."""
    if not find_spec("aiohttp"):
        raise click.ClickException(
            "the page needs aiohttp: in Timbrel's clone, run pip install '.[web]'"
        )
    from timbrel_client.web.page_server import serve_page

    def print_url(url: str) -> None:
        click.echo(url)
        click.echo(
            "Keep this address private: it contains the access token. Ctrl-C stops.", err=True
        )

    options = context.find_root().params
    client = AsyncClient(options["endpoint"], timeout=options["timeout"], key=options["key"])
    with closing(client):
        serve_page(client, port, print_url, open_browser=not no_browser)
