"""`timbreld backup`."""

import os
from pathlib import Path

import click

from timbrel.cli.command_support import config_option, load_effective_config, state_option
from timbrel.common.errors import TimbrelError
from timbrel.common.output_files import FileFormat, resolve_output_file
from timbrel.storage.database.backups import back_up_database
from timbrel.storage.database.connections import DATABASE_FILE_NAME


@click.command()
@click.argument("target", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@config_option
@state_option
def backup(target: Path, force: bool, config_file: Path | None, state: str | None) -> None:
    """Copy the database to a file, and check the copy. This is safe while the daemon runs."""
    database = load_effective_config(config_file, state).state_directory / DATABASE_FILE_NAME
    if target.exists() and database.exists() and target.samefile(database):
        raise TimbrelError(f"{target} is the database itself")
    os.umask(0o077)  # a backup is as private as the state directory
    back_up_database(database, resolve_output_file(target, FileFormat.BACKUP, force=force))
    click.echo(f"Wrote and checked {target}. `timbreld restore {target}` brings it back.")
