"""Commands that generate playlists, and save them."""

import os
import re
import secrets
from pathlib import Path
from typing import Any

import click

from timbrel.common.errors import TimbrelError
from timbrel.common.escaping import format_count, format_track_name
from timbrel_client import Client, Filter, RefusedError, calls
from timbrel_client.cli.arguments import (
    find_relative_path,
    is_path_argument,
    parse_seed,
    parse_seeds,
)
from timbrel_client.cli.completion import complete_seeds
from timbrel_client.cli.copying import sanitize_file_name
from timbrel_client.cli.interpretation import NAME_TYPES, is_guessed, run_query
from timbrel_client.cli.messages import print_message, suppress_warnings
from timbrel_client.cli.options import (
    Command,
    apply_options,
    count_option,
    filter_options,
    json_option,
)
from timbrel_client.cli.output import Output, output_options
from timbrel_client.cli.query_commands import (
    ALLOW_NEGATED_WORDS,
    but_option,
    reject_unknown_options,
    unlike_option,
)
from timbrel_client.cli.saved_playlist_commands import UNDO_HINT, show_playlist
from timbrel_client.cli.tables import print_json, print_table
from timbrel_client.shapes import Playlist, QueryTerm, Track

_RANDOM_VARIATION = -1
_MAX_NAME_LENGTH = 1000
"""The limit of `words` in the `tracks` operation."""


def _add_save_options(command: Command) -> Command:
    return apply_options(
        command,
        click.option("--daily", is_flag=True, help="With --save: another draw each day."),
        click.option("--relative", is_flag=True, help="With --save: paths from the file's folder."),
        click.option(
            "--rewrite", nargs=2, metavar="OLD NEW", help="With --save: another prefix for paths."
        ),
    )


@click.command(context_settings=ALLOW_NEGATED_WORDS)
@click.argument("seeds", nargs=-1, shell_complete=complete_seeds)
@unlike_option
@but_option
@count_option(None)
@click.option("--minutes", type=click.FloatRange(0, min_open=True), help="In place of 20 tracks.")
@click.option("--after", metavar="TRACK", multiple=True, help="What was played, oldest first.")
@click.option("--any-order", is_flag=True, help="Allow an artist twice in a row.")
@click.option("--dj", is_flag=True, help="Keep steps near in tempo, and to compatible keys.")
@click.option(
    "--vary",
    type=int,
    is_flag=False,
    flag_value=_RANDOM_VARIATION,
    metavar="[N]",
    help="Another draw.",
)
@click.option("--save", "save_name", metavar="NAME", help="Keep it, and keep its --output current.")
@_add_save_options
@output_options
@filter_options
@click.pass_obj
def playlist(
    client: Client,
    /,
    seeds: list[str],
    unlike: list[str],
    but: list[str],
    after: list[str],
    any_order: bool,
    save_name: str | None,
    output: Output,
    **options: Any,
) -> None:
    """Make a playlist from seeds or from words, which flows from track to track."""
    reject_unknown_options(seeds)
    save_options = _pop_save_options(options, save_name is not None, output.file)
    if not (seeds or after or but):
        raise click.UsageError("give a seed or some words, as in: timbrel playlist mellow jazz")
    if options["vary"] == _RANDOM_VARIATION:
        options["vary"] = secrets.randbelow(10**6)
        click.echo(f"To get this draw again, use --vary {options['vary']}.", err=True)
    if seeds and _is_text_query(client, seeds):
        seeds, but = [], [" ".join(seeds), *but]
    call = calls.playlist(
        parse_seeds(client, seeds),
        unlike=[parse_seed(client, text) for text in unlike],
        query=", ".join(but) or None,
        history=[parse_seed(client, text) for text in after],
        vary_artists=not any_order,
        **options,
    )
    if save_name is None:
        result = run_query(client, call)
        return output.show([result["tracks"]], result=result)
    if but:
        run_query(client, call)  # `save_playlist` returns no interpretation
    _save_playlists(client, {save_name: call}, {save_name: output.file}, output.force, save_options)
    if output.format_name or output.directory or not output.file:
        show_playlist(client.get_playlist(save_name), output._replace(file=None))
    return None


@click.command()
@click.option("--count", type=click.IntRange(1, 50), default=8, show_default=True, metavar="N")
@click.option("--save", is_flag=True, help="Keep each as a playlist.")
@click.option("--force", is_flag=True, help="With --save: replace playlists of the same names.")
@click.option(
    "--output",
    "directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="With --save: keep an M3U file of each there.",
)
@click.option("--length", type=click.IntRange(1, 1000), default=50, help="Tracks in each.")
@_add_save_options
@json_option
@filter_options
@click.pass_obj
def mixes(
    client: Client,
    /,
    count: int,
    save: bool,
    force: bool,
    directory: Path | None,
    length: int,
    as_json: bool,
    filter: Filter,
    **options: Any,
) -> None:
    """Propose playlists from the library's clusters, named by their tags."""
    save_options = _pop_save_options(options, save, directory)
    if (directory or force) and not save:
        raise click.UsageError("--output and --force go with --save")
    proposals = client.mixes(count, filter=filter)
    if save:
        requests = {
            f"{mix['name']} mix": calls.playlist(mix["tracks"], length, filter=filter)
            for mix in proposals
        }
        files = {
            name: directory and directory / f"{sanitize_file_name(name)}.m3u8" for name in requests
        }
        _save_playlists(client, requests, files, force, save_options)
    if as_json:
        return print_json({"mixes": proposals})
    rows = (
        {
            "mix": mix["name"],
            "share": f"{mix['share']:.0%}",
            "typical": format_track_name(mix["tracks"][0]),
        }
        for mix in proposals
    )
    return print_table(rows, "There are too few tracks to find mixes in.")


def _pop_save_options(
    options: dict[str, Any], is_saving: bool, file: Path | None
) -> dict[str, Any]:
    """Remove the save options from `options` and return them. Reject any that has no effect."""
    save_options = {name: options.pop(name) for name in ("daily", "relative", "rewrite")}
    for name in filter(save_options.get, save_options):
        if not is_saving or not (file or name == "daily"):
            raise click.UsageError(
                f"--{name} goes with --save{' and --output' * (name != 'daily')}"
            )
    return save_options


def _is_text_query(client: Client, words: list[str]) -> bool:
    """Return whether `words` describe music, and are not a path, an ID or a track's names."""
    text = " ".join(words)
    if all(map(str.isdecimal, words)) or any(
        word == "-"
        or word.startswith(("artist:", "album:"))
        or is_path_argument(word)
        or (word != "/" and find_relative_path(client, word))
        for word in words
    ):
        return False
    tracks = client.tracks(words=text, count=1) if len(text) <= _MAX_NAME_LENGTH else []
    may_be_seed = bool(tracks) or os.path.exists(text)
    try:
        with suppress_warnings():
            terms = client.interpret(text)
    except RefusedError as error:
        if error.code not in ("unknown_tag", "bad_request"):
            raise
        if not may_be_seed and "/" not in text:
            raise TimbrelError(f"no track matches, and {error}") from None
        return False
    if not may_be_seed:
        return True
    if len(words) > 1 and any((t["title"] or "").casefold() == text.casefold() for t in tracks):
        return False
    has_unread_number = set(re.findall(r"\d+", text)) - {
        number for term in terms for number in re.findall(r"\d+", term["text"])
    }
    return not has_unread_number and all(map(_is_descriptive, terms))


def _is_descriptive(term: QueryTerm) -> bool:
    """Return whether `term` was understood exactly, and as something other than a bare name."""
    if term["type"] in NAME_TYPES:
        return term["seed"]
    return term["type"] != "ignored" and not is_guessed(term)


def _save_playlists(
    client: Client,
    requests: dict[str, calls.Call[list[Track]]],
    files: dict[str, Path | None],
    force: bool,
    options: dict[str, Any],
) -> None:
    """Save all `requests` or none, by name. Existing playlists are replaced only with `force`."""
    existing_names = {playlist["name"].casefold() for playlist in client.playlists()}
    for name in requests:  # checked first, since an undo would leave the files that were written
        if name.casefold() in existing_names and not force:
            raise TimbrelError(f"the playlist `{name}` exists; replace it with --force")
    saved: list[Playlist] = []
    try:
        for name, call in requests.items():
            saved.append(
                client.save_playlist(name, call, output=files[name], replace=force, **options)
            )
    except RefusedError as error:
        for playlist in reversed(saved):
            if change := playlist["change"]:
                client.undo(change)
        hint = "; replace it with --force" if error.code == "exists" else ""
        raise TimbrelError(f"{error}{hint}") from None
    for playlist in saved:
        _report_saved_playlist(playlist)
    if any(playlist["replaced"] for playlist in saved):
        plural_hint = "`timbrel undo` takes these back, one at a time."
        click.echo(UNDO_HINT if len(saved) == 1 else plural_hint, err=True)


def _report_saved_playlist(playlist: Playlist) -> None:
    verb = "Replaced" if playlist["replaced"] else "Saved"
    track_count, file = format_count(playlist["count"] or 0, "track"), playlist["output"]
    file_note = f". The daemon keeps {os.fsdecode(file)} current" if file else ""
    print_message(f"{verb} `{playlist['name']}`, with {track_count}{file_note}.", err=True)
