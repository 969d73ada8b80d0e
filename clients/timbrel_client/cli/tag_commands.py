"""The command that lists, renames, merges and deletes tags."""

import click

from timbrel.common.escaping import format_count
from timbrel.protocol import MAX_COUNT
from timbrel_client import Client
from timbrel_client.cli.arguments import parse_seeds
from timbrel_client.cli.completion import complete_tags
from timbrel_client.cli.messages import print_message
from timbrel_client.cli.options import count_option, json_option
from timbrel_client.cli.tables import print_json, print_table

_USAGE_BY_ACTION = {"rename": "OLD NEW", "merge": "OLD... NEW", "delete": "TAG..."}


@click.command()
@click.argument("track", nargs=-1, shell_complete=complete_tags)
@click.option("--into", metavar="TAG", help="The NEW of a merge, if it is not the last word.")
@click.option("--all", "include_lexicon", is_flag=True, help="Also list the whole lexicon.")
@count_option(None)
@json_option
@click.pass_obj
def tags(
    client: Client,
    track: list[str],
    into: str | None,
    include_lexicon: bool,
    count: int | None,
    as_json: bool,
) -> None:
    """List the tags and how far to trust each, say which fit a TRACK, or edit them.

    \b
    timbrel tags rename OLD NEW
    timbrel tags merge OLD... NEW
    timbrel tags delete TAG...

    Edits also cover the tags that come from files, which are never written to.
    `timbrel undo --list` shows the edits that are in force.
    """
    if include_lexicon and track:
        raise click.UsageError("--all goes with no track or edit")
    if track and track[0] in _USAGE_BY_ACTION:
        return _edit_tags(client, track[0], [*track[1:], *filter(None, [into])], into is not None)
    if into is not None:
        raise click.UsageError("--into goes with merge")
    if not track:
        return _list_tags(client, include_lexicon, count, as_json)
    seed, *other_seeds = parse_seeds(client, track)
    if other_seeds:
        raise click.UsageError("give one track")
    verdicts = client.annotate(seed, count or (MAX_COUNT if as_json else 15))
    if as_json:
        return print_json({"tags": verdicts})
    rows = (
        {
            "tag": verdict["tag"],
            "source": verdict["source"],
            "probability": f"{verdict['probability']:.2f}",
        }
        for verdict in verdicts
    )
    return print_table(rows, "No tag is known.")


def _list_tags(client: Client, include_lexicon: bool, count: int | None, as_json: bool) -> None:
    known_tags = client.tags(all=include_lexicon)[:count]
    if as_json:
        return print_json({"tags": known_tags})
    rows = (
        {
            "tag": tag["tag"],
            "source": tag["source"],
            "examples": tag["examples"] or None,
            "rejections": tag.get("rejections") or None,
            "auc": tag["auc"] and f"{tag['auc']:.2f}",
        }
        for tag in known_tags
    )
    return print_table(rows, "No tag is known.")


def _edit_tags(client: Client, action: str, names: list[str], has_into: bool) -> None:
    is_valid = {
        "rename": len(names) == 2,
        "merge": len(names) >= 2,
        "delete": names and not has_into,
    }
    if not is_valid[action]:
        raise click.UsageError(
            f"write: timbrel tags {action} {_USAGE_BY_ACTION[action]}, with quotes if needed"
        )
    old_names, new_name = (names, None) if action == "delete" else (names[:-1], names[-1])
    label_count, quoted_names = (
        client.edit_tags(old_names, new_name),
        ", ".join(f"`{name}`" for name in old_names),
    )
    summary = (
        f"Deleted {quoted_names}" if new_name is None else f"{quoted_names} is now `{new_name}`"
    )
    print_message(
        f"{summary}: {format_count(label_count, 'label')}. `timbrel undo` takes this back."
    )
