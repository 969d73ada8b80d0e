"""Commands that label tracks, and that import or export user data."""

import json
import os
import sys
import time
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

import click

from timbrel.common.errors import TimbrelError
from timbrel.common.escaping import format_count, format_track_name
from timbrel.common.output_files import FileFormat
from timbrel.protocol import KINDS, MAX_REQUEST_BYTES, Kind, to_wire_path
from timbrel_client import Client, RefusedError, Seed, calls
from timbrel_client.cli.arguments import is_path_argument, parse_seed
from timbrel_client.cli.completion import complete_seeds, complete_tags
from timbrel_client.cli.messages import print_message
from timbrel_client.cli.options import exclusive_flags
from timbrel_client.cli.output import write_output

_FILE_TYPE = click.Path(dir_okay=False, path_type=Path, allow_dash=True)
_MAX_UNMATCHED_SHOWN = 20
_MAX_INLINE_BYTES = MAX_REQUEST_BYTES - 2**20  # leaves room for the other fields
_RETRY_SECONDS = 0.5


@click.command()
@click.argument("track", required=False, shell_complete=complete_seeds)
@click.argument("tags", nargs=-1, shell_complete=complete_tags)
@exclusive_flags("verdict", no="Say that the tags do not fit.", clear="Take your labels back.")
@click.option("--import", "source", type=_FILE_TYPE, help="Read a CSV file or an M3U playlist.")
@click.option("--tag", help="The tag for a playlist's tracks.  [default: its name]")
@click.option("--column", "columns", multiple=True, help="A CSV column that holds tags.")
@click.option("--path-column", help="The CSV column that holds paths.")
@click.option(
    "--export", "target", type=_FILE_TYPE, help="Write all your data as CSV; - prints it."
)
@click.option("--force", is_flag=True, help="Let --export replace a file.")
@click.pass_obj
def label(
    client: Client,
    /,
    track: str | None,
    tags: list[str],
    verdict: str | None,
    source: Path | None,
    target: Path | None,
    force: bool,
    **import_options: Any,
) -> None:
    """Give tracks tags, or import or export labels.

    TRACK is a seed, several ids or files, or - for paths or JSON on standard input.
    """
    if bool(track) + bool(source) + bool(target) != 1 or bool(track) != bool(tags):
        raise click.UsageError("give a track and its tags, or --import, or --export")
    if verdict and not track:
        raise click.UsageError("--no and --clear go with a track and its tags")
    if any(import_options.values()) and not source:
        raise click.UsageError("--tag, --column and --path-column go with --import")
    if force and not target:
        raise click.UsageError("--force goes with --export")
    if source:
        _import_labels(client, source, **import_options)
    elif target:
        _export_labels(client, target, force)
    elif track:
        _label_tracks(client, track, tags, {None: True, "no": False, "clear": None}[verdict])


@click.command()
@click.argument("track", shell_complete=complete_seeds)
@click.argument("kind", type=click.Choice([*KINDS, "detected"]))
@click.pass_obj
def kind(client: Client, track: str, kind: Kind | Literal["detected"]) -> None:
    """Say that a track is music, speech or noise, or go back to what was detected."""
    track_count = client.set_kind(parse_seed(client, track), None if kind == "detected" else kind)
    click.echo(f"Corrected {format_count(track_count, 'track')}.")


def _label_tracks(
    client: Client, first_argument: str, arguments: list[str], value: bool | None
) -> None:
    is_single_tag = len(arguments) == 1 and ";" not in arguments[0]
    known_tags = set() if is_single_tag else {tag["tag"] for tag in client.tags()}
    is_track_argument = (
        str.isdecimal
        if first_argument.isdecimal()
        else lambda text: is_path_argument(first_argument) and is_path_argument(text)
    )
    track_arguments = list(takewhile(is_track_argument, arguments[:-1]))
    for argument in known_tags.intersection(track_arguments):
        raise click.UsageError(
            f"{argument} is both a track and a tag; give it in a command of its own"
        )
    seeds = (
        _read_stdin_tracks()
        if first_argument == "-"
        else [parse_seed(client, text) for text in (first_argument, *track_arguments)]
    )
    tags = _parse_tags(arguments[len(track_arguments) :], known_tags)
    call = calls.label(
        {"track": seed, "tag": tag, "value": value} for seed in seeds for tag in tags
    )
    call.request["single"] = first_argument == "-"
    result = client.whole(call)
    quoted_tags = ", ".join(f"`{tag}`" for tag in tags)
    track_count = result["labelled"] // len(tags)
    subject = format_count(track_count, "track")
    if track_count == 1 and isinstance(seeds[0], int):
        subject = format_track_name(client.tracks(ids=[seeds[0]])[0])
    if value is not None:
        negation = "" if value else "not "
        summary = f"Saved {format_count(result['labelled'], 'label')}: {negation}{quoted_tags}"
    elif any(previous is not None for previous in result["previous"]):
        summary = f"Cleared {quoted_tags}"
    else:
        summary = f"Nothing to clear (--no overrules a file's own tag): you gave no {quoted_tags}"
    print_message(f"{summary} on {subject}.")


def _read_stdin_tracks() -> list[Seed]:
    """Return the tracks on standard input: JSON, M3U or paths, as other commands print them."""
    data = sys.stdin.buffer.read()
    if data.startswith(b"{"):
        try:
            return [track["id"] for track in json.loads(data)["tracks"]]
        except ValueError, KeyError, TypeError:
            raise TimbrelError("standard input is not the JSON of some tracks") from None
    lines = map(os.fsdecode, data.split(b"\0") if b"\0" in data else data.splitlines())
    paths: list[Seed] = [
        unquote(line[7:], errors="surrogateescape") if line.startswith("file://") else line
        for line in lines
        if line.strip() and not line.startswith("#")
    ]
    if not paths:
        raise TimbrelError("standard input held no path")
    return paths


def _parse_tags(words: Sequence[str], known_tags: set[str]) -> list[str]:
    """Split `words` into tags. The longest run of words in `known_tags` forms one tag."""
    tags: list[str] = []
    while words:
        prefixes = ((size, " ".join(words[:size])) for size in range(len(words), 0, -1))
        size, tag = next((pair for pair in prefixes if pair[1].casefold() in known_tags), (1, None))
        tags += [tag] if tag else [part.strip() for part in words[0].strip("; ").split(";")]
        words = words[size:]
    return tags


def _import_labels(
    client: Client, source: Path, tag: str | None, columns: list[str], path_column: str | None
) -> None:
    if tag is None and source.suffix.lower() in (".m3u", ".m3u8"):
        tag = source.stem
    fields: dict[str, object] = {"tag": tag, "columns": columns, "path_column": path_column}
    if source != Path("-") and source.stat().st_size > _MAX_INLINE_BYTES:
        fields["file"] = to_wire_path(source.absolute())
    else:
        with click.open_file(source, "rb") as file:
            fields["data"] = file.read()
    result = _request_import(client, fields | {"base": to_wire_path(source.absolute().parent)})
    unmatched = result["unmatched"]
    failed = bool(unmatched and not result["matched"])
    for row in unmatched[: _MAX_UNMATCHED_SHOWN if failed else None]:
        print_message(f"line {row['line']}: no track matches {row['path']}", err=True)
    if failed:
        raise TimbrelError(f"none of the {len(unmatched):,} rows matches a track")
    click.echo(
        f"Saved {result['labelled']} labels from {result['matched']} rows; "
        f"{len(unmatched)} matched no track."
    )
    if result["waiting"]:
        click.echo(f"Rows that are kept until their music is found: {result['waiting']:,}.")
    if result["overruled"]:
        click.echo(f"Rows that you have answered otherwise since: {result['overruled']:,}.")
    for old_name, new_name in result["edits"]:
        print_message(
            f"Renamed `{old_name}` to `{new_name}`."
            if new_name
            else f"Deleted the tag `{old_name}`."
        )
    for name in result["playlists"]:
        print_message(f"Imported the playlist `{name}`.")
    if result["change"]:
        click.echo("`timbrel undo` takes this import back.", err=True)


def _request_import(client: Client, fields: dict[str, object]) -> dict[str, Any]:
    """Retry on `not_ready`, until the daemon has made no progress for the client's timeout."""
    previous_status, deadline = None, 0.0
    while True:
        try:
            return client.request("import_labels", **fields)
        except RefusedError as error:
            if error.code != "not_ready":
                raise
            if previous_status is None:
                click.echo("Waiting for the daemon to read the files that the rows name.", err=True)
            if (status := client.status())["scanning"] or status != previous_status:
                previous_status, deadline = status, time.monotonic() + client.timeout
            elif time.monotonic() > deadline:
                raise
        time.sleep(_RETRY_SECONDS)


def _export_labels(client: Client, target: Path, force: bool) -> None:
    file = None if target == Path("-") else target
    data = client.request("export_labels", csv=True)["data"]
    write_output(
        file, data, format_count(data.count(b"\n") - 1, "row"), FileFormat.LABEL_EXPORT, force
    )
