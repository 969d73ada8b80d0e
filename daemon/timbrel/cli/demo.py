"""`timbreld demo`."""

import asyncio
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from timbrel.cli.run import wait_until_idle
from timbrel.config import Config
from timbrel.server.lifecycle import run_daemon
from timbrel.service.daemon import Daemon
from timbrel_client import Client
from timbrel_client.cli.output import Output


@click.command()
def demo() -> None:
    """Index a small synthesised library, and show both kinds of query."""
    from timbrel.evaluation.synthesis import STYLES, write_library

    with tempfile.TemporaryDirectory(prefix="timbrel-") as directory_name:
        directory = Path(directory_name)
        click.echo(
            f"Synthesising and indexing {', '.join(STYLES)}. Half of the tracks get a genre."
        )
        paths = write_library(directory / "music")
        endpoint = f"ipc://{directory}/socket"
        config = Config(
            [f"{directory}/music"], state=f"{directory}/state", endpoint=endpoint, settle_seconds=0
        )
        run_daemon(
            lambda: config,
            partial(_index_and_query, endpoint=endpoint, seed=paths[-1]),
            watch=False,
        )
    click.echo("\nNow try your own: timbreld run ~/Music")


async def _index_and_query(get_daemon: Callable[[], Daemon], endpoint: str, seed: Path) -> None:
    await wait_until_idle(get_daemon)
    await asyncio.to_thread(_print_example_queries, endpoint, seed)


def _print_example_queries(endpoint: str, seed: Path) -> None:
    with Client(endpoint) as client:
        click.secho(f"\n$ timbrel similar {seed.name}", bold=True)
        Output("table", None, None).show([client.similar([seed], 5)])
        click.secho("\n$ timbrel search techno", bold=True)
        Output("table", None, None).show([client.search("techno", 6)])
