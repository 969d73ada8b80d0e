"""Commands that rank tracks."""

from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

import click

from timbrel.common.escaping import format_count
from timbrel_client import Client, Filter, calls
from timbrel_client.cli.arguments import parse_seed, parse_seeds
from timbrel_client.cli.completion import complete_seeds, complete_tags
from timbrel_client.cli.interpretation import run_query
from timbrel_client.cli.messages import print_message
from timbrel_client.cli.options import count_option, exclusive_flags, filter_options
from timbrel_client.cli.output import Output, output_options
from timbrel_client.cli.tables import Row, format_duration
from timbrel_client.shapes import Group

_MIN_TRUSTED_EXAMPLES = 3
_MIN_TRUSTED_AUC = 0.65

ALLOW_NEGATED_WORDS = {"ignore_unknown_options": True}
unlike_option = click.option("--unlike", metavar="SEED", multiple=True, help="Lean away from this.")
but_option = click.option(
    "--but",
    metavar="WORDS",
    multiple=True,
    shell_complete=complete_tags,
    help="Lean towards these.",
)


@click.command()
@click.argument("seeds", nargs=-1, required=True, shell_complete=complete_seeds)
@unlike_option
@but_option
@exclusive_flags("grouping", artists="Rank artists, not tracks.", albums="Rank albums, not tracks.")
@count_option(10)
@output_options
@filter_options
@click.pass_obj
def similar(
    client: Client,
    seeds: list[str],
    unlike: list[str],
    but: list[str],
    grouping: str | None,
    count: int,
    output: Output,
    filter: Filter,
) -> None:
    """Find tracks that sound like the seeds.

    A seed is a file, a folder, a track's id, a few words of its artist and title, artist:NAME,
    album:NAME, or - for audio on standard input.
    """
    positive_seeds, negative_seeds = (
        parse_seeds(client, seeds),
        [parse_seed(client, text) for text in unlike],
    )
    query = ", ".join(but) or None
    build_call: Callable[..., calls.Call[Any]] = {
        None: calls.similar,
        "artists": calls.artists,
        "albums": calls.albums,
    }[grouping]
    result = run_query(
        client, build_call(positive_seeds, count, unlike=negative_seeds, query=query, filter=filter)
    )
    if grouping is None:
        return output.show([result["tracks"]], result=result)
    groups: list[Group] = result[grouping]
    expand_albums = grouping == "albums" and any(output) and output.format_name != "json"
    tracks = [
        client.tracks(ids=group["ids"], filter=filter) if expand_albums else group["tracks"]
        for group in groups
    ]
    return output.show(tracks, result=result, rows=map(_build_group_row, groups), prefer_table=True)


@click.command(context_settings=ALLOW_NEGATED_WORDS)
@click.argument("words", nargs=-1, required=True, shell_complete=complete_tags)
@count_option(10)
@output_options
@filter_options
@click.pass_obj
def search(client: Client, words: list[str], count: int, output: Output, filter: Filter) -> None:
    """Find tracks that fit a description, as in: mellow jazz from the 60s, no vocals."""
    reject_unknown_options(words)
    result = run_query(client, calls.search(" ".join(words), count, filter=filter))
    output.show([result["tracks"]], result=result)
    for note in _generate_reliability_notes(result):
        print_message(note, err=True)


@click.command()
@click.argument("start", shell_complete=complete_seeds)
@click.argument("end", shell_complete=complete_seeds)
@count_option(12, minimum=2)
@output_options
@filter_options
@click.pass_obj
def path(client: Client, start: str, end: str, count: int, output: Output, filter: Filter) -> None:
    """Find a smooth way from one track to another."""
    endpoints = (parse_seed(client, start), parse_seed(client, end))
    output.show([client.path(*endpoints, count, filter=filter)])


@click.command()
@output_options
@filter_options
@click.pass_obj
def duplicates(client: Client, output: Output, filter: Filter) -> None:
    """List the groups of files that hold the same recording. Nothing is deleted.

    With filters, these are the groups of which any file passes.
    """
    groups = client.duplicates(filter=filter)
    rows = (
        {"group": number, "id": track["id"], "time": format_duration(track), "path": track["path"]}
        for number, group in enumerate(groups, 1)
        for track in group
    )
    message = "No two files hold the same recording."
    output.show(
        groups, result={"groups": groups}, rows=rows, separate_groups=True, empty_message=message
    )


def reject_unknown_options(words: Sequence[str]) -> None:
    """Raise for any of `words` that starts with two dashes; one dash negates a word."""
    for word in words:
        if word.startswith("--"):
            context = click.get_current_context()
            option_names = [name for parameter in context.command.params for name in parameter.opts]
            raise click.NoSuchOption(
                word, possibilities=get_close_matches(word, option_names), ctx=context
            )


def _generate_reliability_notes(result: dict[str, Any]) -> Iterator[str]:
    """Yield a note for each reason to doubt the search `result`."""
    for term in result.get("terms", []):
        tag, examples, auc = term["tag"], term["examples"], term["auc"]
        if term["prior"] is None and examples < _MIN_TRUSTED_EXAMPLES:
            yield f"`{tag}` has only {format_count(examples, 'example')}, so the rest is a guess."
        elif term["prior"] is None and auc is not None and auc < _MIN_TRUSTED_AUC:
            yield f"`{tag}` is hard to tell by sound so far: its AUC is {auc:.2f}, and chance 0.5."


def _build_group_row(group: Group) -> Row:
    best_track = group["tracks"][0]
    return {
        "score": f"{group['score']:.3f}",
        "artist": group["artist"],
        "album": group.get("album"),
        "best track": best_track["title"],
    }
