"""`timbreld keys`."""

from pathlib import Path

import click

from timbrel.cli.command_support import config_option, load_effective_config, state_option
from timbrel.server.curve_keys import CurveKeys


@click.command()
@click.argument("name")
@config_option
@state_option
def keys(name: str, config_file: Path | None, state: str | None) -> None:
    """Make a key with which a client can connect over TCP, and print where it is.

    Copy the file to the client, and pass it to `timbrel --key`.
    """
    click.echo(
        CurveKeys(load_effective_config(config_file, state).create_state_directory()).add_client(
            name
        )
    )
