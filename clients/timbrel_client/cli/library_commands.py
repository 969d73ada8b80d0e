"""Commands that list and maintain the library."""

import os
import sys

import click

from timbrel.common.errors import TimbrelError
from timbrel.common.escaping import format_count, format_path_line, to_printable
from timbrel.protocol import to_wire_path
from timbrel_client import Client, Filter
from timbrel_client.cli.messages import print_message
from timbrel_client.cli.options import exclusive_flags, filter_options
from timbrel_client.cli.output import Output, output_options
from timbrel_client.shapes import State


@click.command()
@click.argument("words", nargs=-1)
@exclusive_flags(
    "state",
    skipped="Only skipped files, with reasons.",
    pending="Only files that are waiting.",
    unavailable="Only files out of reach.",
)
@click.option("--offset", type=click.IntRange(0), default=0, metavar="N")
@click.option("--count", type=click.IntRange(1), metavar="N", help="[default: all]")
@output_options
@filter_options
@click.pass_obj
def tracks(
    client: Client,
    words: list[str],
    state: State | None,
    offset: int,
    count: int | None,
    output: Output,
    filter: Filter,
) -> None:
    """List the audio files that have been seen, or those with these words in their names."""
    text = " ".join(words) or None
    matches = client.tracks(offset, count, state=state, words=text, filter=filter)
    suggestions = (
        client.request("tracks", words=text)["suggestions"] if text and not matches else []
    )
    message = to_printable(
        "No track matches" + (f"; did you mean `{suggestions[0]}`?" if suggestions else ".")
    )
    if state == "skipped":
        rows = ({"path": track["path"], "reason": track["reason"]} for track in matches)
        return output.show(
            [matches], rows=rows, prefer_table=True, empty_message="No file was skipped."
        )
    return output.show([matches], empty_message=message)


@click.command()
@click.option("--add", multiple=True, type=click.Path(), metavar="DIR", help="Also index this.")
@click.option("--remove", multiple=True, type=click.Path(), metavar="DIR", help="Stop using this.")
@click.pass_obj
def folders(client: Client, add: list[str], remove: list[str]) -> None:
    """List the music folders, or change them without a restart."""
    if add or remove:
        paths = ([to_wire_path(os.path.abspath(path)) for path in group] for group in (add, remove))
        client.request("reload", **dict(zip(("add", "remove"), paths, strict=True)))
    for directory in add:
        print_message(f"Added {directory}.", err=True)
    for directory in remove:
        print_message(f"Removed {directory}. Its labels are kept.", err=True)
    for root in client.status()["folders"]:
        click.echo(format_path_line(root))


@click.command()
@click.option("--retry", is_flag=True, help="Also try skipped files again.")
@click.pass_obj
def rescan(client: Client, retry: bool) -> None:
    """Scan all folders now."""
    client.request("rescan", retry=retry)
    click.echo("Scanning; `timbrel status --wait` follows it.", err=True)


@click.command()
@click.option("--unavailable", is_flag=True, help="Also forget tracks that are only out of reach.")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@click.option("--yes", is_flag=True, help="Do not ask before labels go.")
@click.pass_obj
def prune(client: Client, unavailable: bool, dry_run: bool, yes: bool) -> None:
    """Forget deleted tracks for good, and the labels of music that is nowhere else."""
    plan = client.request("prune", unavailable=unavailable, dry_run=True)
    track_count, label_count = (
        format_count(plan["pruned"], "track"),
        format_count(plan["labels"], "label"),
    )
    notice = f"This would forget {track_count} and {label_count}."
    if plan["kept_labels"]:
        notice += f" It keeps {format_count(plan['kept_labels'], 'label')} on music that may exist."
    click.echo(notice, err=not dry_run)
    if dry_run:
        return
    if plan["labels"] and not yes:
        if not sys.stdin.isatty():
            raise TimbrelError("nothing was pruned; give --yes to delete those labels")
        click.confirm("Go on?", abort=True, err=True)
    result = client.request("prune", unavailable=unavailable, most_labels=plan["labels"])
    click.echo(f"Forgot {result['pruned']} tracks.")
