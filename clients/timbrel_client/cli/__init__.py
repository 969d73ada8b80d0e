"""The `timbrel` command. Subcommands import heavy modules lazily, so that it starts quickly."""

from typing import Any, override

import click

from timbrel.common.errors import TimbrelError
from timbrel.common.escaping import describe_error, to_printable
from timbrel_client import Client, ClientError
from timbrel_client.cli import (
    daemon_commands,
    export_commands,
    label_commands,
    library_commands,
    mpd,
    playlist_commands,
    query_commands,
    saved_playlist_commands,
    subsonic,
    tag_commands,
    undo,
    web,
)
from timbrel_client.cli.messages import report_warning


class _RootGroup(click.Group):
    @override
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # As a true short option, -h would also take the negated tag of `search rock -heavy`.
        return super().parse_args(
            ctx, ["--help" if argument == "-h" else argument for argument in args]
        )

    @override
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (ClientError, TimbrelError, OSError) as error:
            raise click.ClickException(to_printable(describe_error(error))) from None


_COMMAND_MODULES = (
    *(daemon_commands, library_commands, query_commands, playlist_commands),
    *(saved_playlist_commands, label_commands, tag_commands, undo, export_commands),
    *(web, mpd, subsonic),
)


@click.group(
    cls=_RootGroup,
    commands=[
        member
        for module in _COMMAND_MODULES
        for member in vars(module).values()
        if isinstance(member, click.Command)
    ],
)
@click.option("--endpoint", metavar="URL", help="The daemon's socket.  [default: this user's]")
@click.option("--key", metavar="FILE", help="A key from `timbreld keys`, for TCP.")
@click.option("--timeout", default=60.0, show_default=True, help="Seconds to wait for a reply.")
@click.version_option(package_name="timbrel")
@click.pass_context
def main(context: click.Context, endpoint: str | None, key: str | None, timeout: float) -> None:
    """Find music by example or by tag. `timbreld run FOLDER` starts the daemon."""
    client = Client(endpoint, timeout=timeout, key=key, on_warning=report_warning)
    context.obj = context.with_resource(client)
