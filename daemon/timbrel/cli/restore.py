"""`timbreld restore`."""

import os
import shlex
from pathlib import Path

import click

from timbrel.cli.command_support import config_option, load_effective_config, state_option
from timbrel.common.locking import acquire_exclusive_lock
from timbrel.index.derived_files import DERIVED_DIRECTORY_NAME
from timbrel.storage.database import backups
from timbrel.storage.database.connections import DATABASE_FILE_NAME
from timbrel.storage.user_data import automatic_exports


@click.command("restore")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@config_option
@state_option
def restore(file: Path, config_file: Path | None, state: str | None) -> None:
    """Check a backup, set the old state aside, and put the backup in its place."""
    os.umask(0o077)  # the state directory is private
    directory = load_effective_config(config_file, state).create_state_directory()
    with acquire_exclusive_lock(
        directory / "lock", f"the state {directory}; stop it first, with `timbrel stop`"
    ):
        old_state = backups.restore_backup(
            file, directory / DATABASE_FILE_NAME, directory / DERIVED_DIRECTORY_NAME
        )
        if old_state:  # after a crash, its latest changes are in no export
            automatic_exports.export_replaced_database(old_state / DATABASE_FILE_NAME, directory)
    click.echo(f"Restored {file}." + (f" The old state is in {old_state}." if old_state else ""))
    if export := automatic_exports.find_latest_export(directory):
        click.echo(
            "Labels and playlists are now as they were in that backup. For what you have changed "
            f"since, start the daemon and run:\n  timbrel label --import {shlex.quote(str(export))}"
        )
