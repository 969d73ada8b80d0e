"""Options, configuration loading, file listing and progress bars for the subcommands."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from timbrel.common.errors import TimbrelError
from timbrel.config import Config, load_config, resolve_path
from timbrel.formats.directory_listing import DirectoryListing
from timbrel.pipeline.trainer import ProgressCallback
from timbrel.scanning.directory_reader import WriteDebouncer
from timbrel.scanning.directory_tree import DirectoryTree
from timbrel.scanning.file_filters import IgnorePatterns

NO_PLOTS_MESSAGE = "For plots, install the `plots` extra, or: pip install matplotlib"

config_option = click.option(
    "--config", "config_file", type=click.Path(path_type=Path), metavar="FILE",
    help="[default: config.toml in the user's configuration folder]",
)  # fmt: skip
state_option = click.option(
    "--state", metavar="DIR", help="Where the database is.  [default: the user's data folder]"
)


def load_effective_config(
    config_file: Path | None, state: str | None = None, **options: Any
) -> Config:
    """Load `config_file`, and override its values with the nonempty `state` and `options`."""
    options["state"] = state and resolve_path(state, Path.cwd())
    return replace(
        load_config(config_file), **{name: value for name, value in options.items() if value}
    )


def list_audio_files(directories: Sequence[str], config: Config) -> list[bytes]:
    """Return the real paths that the daemon would scan in `directories`, in a stable order."""
    for directory in directories:
        if not os.path.isdir(directory):
            raise TimbrelError(f"{directory} is not a folder")
    roots = [os.path.realpath(os.fsencode(directory)) for directory in directories]
    state = os.path.realpath(os.fsencode(config.state_directory))
    tree = DirectoryTree(
        roots, state, IgnorePatterns(config.ignore), WriteDebouncer(0), lambda directory: set()
    )
    listings = (listing for listing in tree.walk_all() if isinstance(listing, DirectoryListing))
    paths = [
        os.path.join(listing.path, name)
        for listing in listings
        for name in sorted(listing.stat_signatures)
    ]
    return list(dict.fromkeys(map(os.path.realpath, paths)))


@contextmanager
def show_step_progress() -> Iterator[ProgressCallback]:
    """Yield a progress callback that draws one bar per step on standard error."""
    from rich.console import Console
    from rich.progress import Progress, TaskID

    with Progress(console=Console(stderr=True), refresh_per_second=2) as progress:
        tasks: dict[str, TaskID] = {}

        def report(step: str, fraction: float) -> None:
            if step not in tasks:
                tasks[step] = progress.add_task(step, total=1)
            progress.update(tasks[step], completed=fraction)

        yield report
