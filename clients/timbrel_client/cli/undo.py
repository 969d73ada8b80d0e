"""`timbrel undo`."""

import time

import click

from timbrel.protocol import MAX_COUNT
from timbrel_client import Client
from timbrel_client.cli.messages import print_message
from timbrel_client.cli.options import json_option
from timbrel_client.cli.tables import print_json, print_table


@click.command()
@click.argument("change", type=click.IntRange(1), required=False)
@click.option("--edit", type=click.IntRange(1), metavar="N", help="Take back this edit of a tag.")
@click.option("--list", "list_only", is_flag=True, help="List what can be undone, with numbers.")
@json_option
@click.pass_obj
def undo(
    client: Client, change: int | None, edit: int | None, list_only: bool, as_json: bool
) -> None:
    """Take back an import, an edit of tags or a change of a playlist.

    CHANGE is a number from --list. Without one, the latest change is undone.
    """
    if bool(change) + bool(edit) + list_only > 1:
        raise click.UsageError("give only one of CHANGE, --edit and --list")
    if as_json and not list_only:
        raise click.UsageError("--json goes with --list")
    if not list_only:
        print_message(f"Undid {client.undo(change=change, edit=edit)}.")
    elif as_json:
        print_json(client.changes(MAX_COUNT))
    else:
        _print_changes(client)


def _print_changes(client: Client) -> None:
    history = client.changes(MAX_COUNT)
    change_rows = (
        {"change": row["change"], "date": _format_time(row["time"]), "what": row["description"]}
        for row in history["changes"]
    )
    print_table(change_rows, "There is no change to undo.")
    if history["edits"]:
        click.echo()
        edit_rows = (
            {
                "edit": edit["edit"],
                "date": _format_time(edit["time"]),
                "tag": edit["tag"],
                "into": edit["into"] or "(deleted)",
            }
            for edit in history["edits"]
        )
        print_table(edit_rows, "")


def _format_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))
