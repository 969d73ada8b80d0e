"""`timbrel playlists`, which lists, shows, edits and deletes saved playlists."""

from collections.abc import Sequence

import click

from timbrel.common.errors import TimbrelError
from timbrel.common.escaping import format_count
from timbrel_client import Client, Seed
from timbrel_client.cli.arguments import parse_seed
from timbrel_client.cli.completion import complete_playlists, complete_seeds
from timbrel_client.cli.messages import print_message
from timbrel_client.cli.output import Output, output_options
from timbrel_client.cli.tables import build_track_row
from timbrel_client.shapes import Playlist, PlaylistEdit

UNDO_HINT = "`timbrel undo` takes this back."


@click.command()
@click.argument("words", metavar="[NAME]", nargs=-1, shell_complete=complete_playlists)
@click.option(
    "--add", metavar="TRACK", multiple=True, shell_complete=complete_seeds, help="Append this."
)
@click.option("--create", is_flag=True, help="With --add: make the playlist if there is none.")
@click.option("--remove", type=int, metavar="N", multiple=True, help="Remove this position.")
@click.option("--move", type=(int, int), metavar="FROM TO", help="Move a track to a position.")
@click.option("--rename", metavar="NAME", help="Give the playlist this name.")
@click.option("--delete", is_flag=True, help="Forget the playlist. Its file stays.")
@output_options
@click.pass_obj
def playlists(
    client: Client,
    words: list[str],
    add: list[str],
    create: bool,
    remove: list[int],
    move: tuple[int, int] | None,
    rename: str | None,
    delete: bool,
    output: Output,
) -> None:
    """List the saved playlists, or show, edit or delete one.

    Positions are those that its table shows before the command runs.
    """
    name, has_edits = " ".join(words), bool(add or remove or move or rename is not None)
    needs_name = (
        has_edits or delete or output.directory or output.format_name not in (None, "table", "json")
    )
    if needs_name and not name:
        raise click.UsageError("name a playlist; `timbrel playlists` lists them")
    if delete and (has_edits or any(output)):
        raise click.UsageError("--delete goes with no other option")
    if create and not add:
        raise click.UsageError("--create goes with --add")
    if delete:
        print_message(f"Deleted `{client.delete_playlist(name)['name']}`. {UNDO_HINT}")
    elif has_edits:
        seeds = [parse_seed(client, text) for text in add]
        edited = _edit_playlist(client, name, seeds, remove, move, rename, create)
        length = (
            "" if edited["count"] is None else f", with {format_count(edited['count'], 'track')}"
        )
        print_message(f"Saved `{edited['name']}`{length}. {UNDO_HINT}", err=True)
        if any(output):
            show_playlist(client.get_playlist(edited["id"]), output)
    elif name:
        show_playlist(client.get_playlist(name), output)
    else:
        _list_playlists(client, output)


def show_playlist(playlist: Playlist, output: Output) -> None:
    """Show the tracks of `playlist`. A table or JSON also has the entries that are missing."""
    rows = [build_track_row(track) for track in playlist["tracks"]]
    for missing in playlist.get("missing", []):
        rows.insert(missing["index"], {"id": None, "title": missing["path"], "state": "missing"})
    output.show(
        [playlist["tracks"]],
        result={"tracks": playlist["tracks"], **playlist},
        rows=({"position": position, **row} for position, row in enumerate(rows, 1)),
        empty_message="The playlist is empty.",
    )


def _list_playlists(client: Client, output: Output) -> None:
    saved = client.playlists()
    rows = (
        {
            "name": playlist["name"],
            "changes": "daily"
            if playlist["daily"]
            else "as needed"
            if playlist["request"]
            else "never",
            "file": playlist["output"],
        }
        for playlist in saved
    )
    message = "No playlist is saved; try `timbrel mixes --save`."
    output.show(
        [], result={"playlists": saved}, rows=rows, prefer_table=True, empty_message=message
    )


def _edit_playlist(
    client: Client,
    name: str,
    seeds: list[Seed],
    removed_positions: Sequence[int],
    move: tuple[int, int] | None,
    new_name: str | None,
    create: bool,
) -> Playlist:
    """Apply all edits in one request. Positions count from 1, in the revision that is read here."""
    edits: list[PlaylistEdit] = [{"insert": seeds}] if seeds else []
    if new_name is not None:
        edits.append({"rename": new_name})
    if not (removed_positions or move):
        return client.edit_playlist(name, edits, create=create)
    playlist = client.get_playlist(name)
    if playlist["request"]:
        raise TimbrelError(f"`{playlist['name']}` follows a query, so it can only be renamed")
    entries = [track["entry"] for track in playlist["tracks"]]
    for missing in playlist.get("missing", []):
        entries.insert(missing["index"], missing["entry"])
    for position in (*removed_positions, *(move or ())):
        if not 1 <= position <= len(entries):
            raise click.UsageError(f"position {position} is not from 1 to {len(entries)}")
    edits += [{"remove": entries[position - 1]} for position in removed_positions]
    if move:
        moved_entry = entries.pop(move[0] - 1)
        successor = entries[move[1] - 1] if move[1] <= len(entries) else None
        edits.insert(0, {"move": moved_entry, "before": successor})
    return client.edit_playlist(playlist["id"], edits, revision=playlist["revision"])
