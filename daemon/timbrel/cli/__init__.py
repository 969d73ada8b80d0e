"""The `timbreld` command. Each subcommand is a module, imported only when it is run."""

import importlib
import os
from typing import Any, override

import click

from timbrel.common.errors import TimbrelError
from timbrel.common.escaping import describe_error, to_printable

_COMMAND_NAMES = (
    "run",
    "fetch",
    "demo",
    "backup",
    "restore",
    "keys",
    "train",
    "evaluate",
    "plugins",
)


class _LazyGroup(click.Group):
    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMAND_NAMES)

    @override
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMAND_NAMES:
            return None
        command: click.Command = getattr(
            importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name
        )
        return command

    @override
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (TimbrelError, OSError) as error:
            raise click.ClickException(
                "\n".join(map(to_printable, describe_error(error).splitlines()))
            ) from None


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="timbrel")
def timbreld() -> None:
    """Index music folders, and answer queries by example and by tag."""


def main() -> None:
    """Run the command."""
    if os.name != "posix":
        raise SystemExit("timbreld runs on Linux and macOS; on Windows, run it under WSL 2.")
    # Set before NumPy is imported: matrices here are small, and idle BLAS threads busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    timbreld()
