"""`timbreld run`."""

import asyncio
import gc
import logging
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from timbrel.cli.command_support import config_option, load_effective_config, state_option
from timbrel.cli.log_handler import start_logging
from timbrel.config import Config, get_default_config_file, resolve_endpoint, resolve_path
from timbrel.pipeline.recipe import RecipeError
from timbrel.server.lifecycle import run_daemon
from timbrel.service.daemon import Daemon

logger = logging.getLogger(__name__)

_FIRST_RUN_MESSAGE = """Reading a few excerpts of each track. Your files are only ever read.
Tracks can be searched as soon as they are indexed. Ctrl-C stops, and loses nothing."""
_NEXT_STEPS_MESSAGE = """The daemon now watches for changes. In another terminal, try:
  timbrel search relaxing
  timbrel similar A FEW WORDS OF A TITLE
  timbrel web"""


@click.command()
@click.argument("directories", nargs=-1, metavar="[FOLDERS]...")
@config_option
@state_option
@click.option("--endpoint", metavar="URL", help="Where to listen.  [default: this user's socket]")
@click.option("--recipe", metavar="NAME", help="default, paper, lasso, cosine, or one of your own.")
@click.option(
    "--model", metavar="FILE", help="A model from `timbreld train`, in place of a recipe."
)
@click.option("--workers", type=click.IntRange(1, 256), metavar="N", help="[default: one a core]")
@click.option("--once", is_flag=True, help="Index until idle, and exit.")
@click.option(
    "--verbose", is_flag=True, help="Also log each skipped file, and plugins' tracebacks."
)
def run(
    directories: list[str],
    config_file: Path | None,
    endpoint: str | None,
    model: str | None,
    once: bool,
    verbose: bool,
    **options: Any,
) -> None:
    """Watch music folders, and answer queries."""
    working_directory = Path.cwd()

    def load_run_config() -> Config:
        config = load_effective_config(
            config_file,
            folders=[resolve_path(directory, working_directory) for directory in directories],
            endpoint=endpoint and resolve_endpoint(endpoint, working_directory),
            model=model and resolve_path(model, working_directory),
            **options,
        )
        return replace(config, model=None) if options["recipe"] and not model else config

    start_logging(verbose, with_timestamps=not once)
    gc.freeze()  # excludes the imported modules from garbage collection passes
    try:
        status = run_daemon(load_run_config, partial(_report_first_scan, once=once), watch=not once)
    except RecipeError as error:
        prefix = (
            f"{config_file or get_default_config_file()}: " if load_run_config().recipes else ""
        )
        raise click.ClickException(f"{prefix}{error}") from None
    if once and status["retrying"]:
        raise click.ClickException(
            "not everything could be done: " + "; ".join(status["faults"][:3])
        )


async def wait_until_idle(get_daemon: Callable[[], Daemon]) -> None:
    """Wait until the daemon is idle, with a progress bar if standard error is a terminal."""
    bar: AbstractContextManager[Any] = nullcontext(lambda status: None)
    if sys.stderr.isatty():
        from timbrel.common.progress import indexing_bar

        bar = indexing_bar()
    with bar as update:
        last_draw_time = 0.0
        while not (status := get_daemon().get_status())["idle"]:
            if (now := asyncio.get_running_loop().time()) > last_draw_time + 0.2:
                update(status)
                last_draw_time = now
            await get_daemon().notifier.wait(0.5)


async def _report_first_scan(get_daemon: Callable[[], Daemon], once: bool) -> None:
    """Log a summary when indexing is done. Then return if `once`, and otherwise wait forever."""
    if is_first_run := sys.stderr.isatty() and not get_daemon().get_status()["indexed"]:
        click.echo(_FIRST_RUN_MESSAGE, err=True)
    await wait_until_idle(get_daemon)
    summary = "%(indexed)d tracks indexed, %(skipped)d skipped, %(analysed)d analysed just now"
    logger.info(summary, get_daemon().get_status())
    if not get_daemon().get_status()["weights"]:
        logger.info("for genres, moods and instruments without labels, run `timbreld fetch`")
    if is_first_run and not once:
        click.echo(_NEXT_STEPS_MESSAGE, err=True)
    if not once:
        await asyncio.Event().wait()
