"""The destination and the format of a list of tracks."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple

import click

from timbrel.common.errors import TimbrelError
from timbrel.common.escaping import (
    encode_path,
    format_count,
    format_m3u,
    format_path_line,
)
from timbrel.common.output_files import FileFormat, replace_atomically, resolve_output_file
from timbrel_client.cli.copying import copy_tracks
from timbrel_client.cli.messages import print_message
from timbrel_client.cli.options import Command, apply_options, exclusive_flags
from timbrel_client.cli.tables import Row, build_track_row, format_result, format_tsv, print_table
from timbrel_client.shapes import Track

_FORMAT_BY_SUFFIX = {
    ".m3u": "m3u",
    ".m3u8": "m3u",
    ".json": "json",
    ".txt": "paths",
    ".tsv": "table",
}


class Output(NamedTuple):
    """The values of the output options. `directory` is that of `--copy-to`."""

    format_name: str | None
    file: Path | None
    directory: Path | None
    force: bool = False

    def show(
        self,
        groups: Sequence[Sequence[Track]],
        *,
        result: Mapping[str, object] | None = None,
        rows: Iterable[Row] | None = None,
        prefer_table: bool = False,
        separate_groups: bool = False,
        empty_message: str = "No track matches.",
    ) -> None:
        """Print or write `groups` of tracks. `result` overrides the JSON, and `rows` the table.

        With `prefer_table`, a table is the default in a pipe too. With `separate_groups`, an empty
        entry ends each group of bare paths.
        """
        tracks = [track for group in groups for track in group]
        rows = list(map(build_track_row, tracks) if rows is None else rows)
        default_format = "table" if prefer_table or sys.stdout.isatty() else "paths"
        format_name = self.format_name or (
            _FORMAT_BY_SUFFIX[self.file.suffix.lower()] if self.file else default_format
        )
        if self.file:
            # Validated here too, so that a refusal comes before any track is copied.
            resolve_output_file(self.file, FileFormat.TRACK_LIST, force=self.force)
            if not (tracks or (rows and not groups)):
                raise TimbrelError(f"{empty_message} {self.file} was not written.")
        if self.directory:
            copy_tracks(tracks, self.directory)
        if format_name == "table" and not self.file:
            return print_table(rows, empty_message)
        if not tracks and format_name != "json":
            click.echo(empty_message, err=True)
        if format_name == "json":
            data = f"{format_result(result or {'tracks': tracks})}\n".encode()
        elif format_name == "table":
            data = format_tsv(rows).encode()
        elif format_name == "m3u":
            data = format_m3u(tracks)
        else:
            encode, terminator = (
                (encode_path, b"\0") if format_name == "null" else (format_path_line, b"\n")
            )
            blocks = (
                b"".join(encode(track["path"]) + terminator for track in group) for group in groups
            )
            data = b"".join(block + terminator * separate_groups for block in blocks)
        summary = format_count(len(tracks), "track")
        return write_output(self.file, data, summary, FileFormat.TRACK_LIST, self.force)


def output_options(command: Command) -> Command:
    """Add the output options, and pass them to `command` as one `output`."""

    @wraps(command)
    def collect_output(
        *args: Any,
        format_name: str,
        file: Path | None,
        directory: Path | None,
        force: bool,
        **options: Any,
    ) -> None:
        command(*args, output=Output(format_name, file, directory, force), **options)

    format_flags = exclusive_flags(
        "format_name",
        table="Print a table.  [default on a terminal]",
        paths="Print bare paths.  [default in a pipe]",
        null="Print bare paths that end in NUL, for xargs -0.",
        m3u="Print an M3U playlist.",
        json="Print JSON.",
    )
    copy_option = click.option(
        "--copy-to",
        "directory",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Also copy the files there, with a playlist.",
    )
    return apply_options(collect_output, format_flags, file_option(*_FORMAT_BY_SUFFIX), copy_option)


def file_option(*suffixes: str) -> Callable[[Command], Command]:
    """Return a decorator that adds `--output` as `file` (None for stdout), and `--force`."""

    def validate_suffix(_: click.Context, __: click.Parameter, file: Path | None) -> Path | None:
        if file is None or file == Path("-"):
            return None
        if file.suffix.lower() not in suffixes:
            raise click.BadParameter(f"its name must end in one of {', '.join(suffixes)}")
        return file

    path_type = click.Path(dir_okay=False, path_type=Path, allow_dash=True)
    help_text = "Write this file, or replace an earlier list, once the query has succeeded."
    output = click.option(
        "--output", "file", type=path_type, callback=validate_suffix, metavar="FILE", help=help_text
    )
    force = click.option("--force", is_flag=True, help="Replace what exists, unless it is audio.")

    def add_options(command: Command) -> Command:
        @wraps(command)
        def check_force(*args: Any, **options: Any) -> None:
            if options["force"] and not (options["file"] or options.get("save_name")):
                raise click.UsageError("--force goes with --output or --save")
            command(*args, **options)

        return apply_options(check_force, output, force)

    return add_options


def write_output(
    file: Path | None, data: bytes, summary: str, file_format: FileFormat, force: bool
) -> None:
    """Print `data`, or atomically replace `file` with it if the overwrite policy allows that."""
    if file is None:
        return click.echo(data, nl=False)
    with replace_atomically(resolve_output_file(file, file_format, force=force)) as temporary:
        temporary.write_bytes(data)
    return print_message(f"Wrote {summary} to {file}.", err=True)
