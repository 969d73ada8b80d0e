"""`timbrel mpd`."""

import os
from contextlib import suppress
from functools import partial
from importlib.util import find_spec

import click

from timbrel.common.errors import TimbrelError
from timbrel_client import Client, Filter
from timbrel_client.cli.completion import complete_tags
from timbrel_client.cli.messages import print_message
from timbrel_client.cli.options import filter_options
from timbrel_client.cli.query_commands import ALLOW_NEGATED_WORDS, reject_unknown_options


@click.command(context_settings=ALLOW_NEGATED_WORDS)
@click.argument("words", nargs=-1, shell_complete=complete_tags)
@click.option("--dj", is_flag=True, help="Keep steps near in tempo, and to compatible keys.")
@click.option(
    "--host",
    envvar="MPD_HOST",
    show_envvar=True,
    metavar="[PASSWORD@]HOST",
    help="MPD's host or socket.  [default: its usual sockets, then localhost]",
)
@click.option(
    "--port", envvar="MPD_PORT", show_envvar=True, type=click.IntRange(1, 65535), metavar="PORT"
)
@click.option(
    "--music-folder",
    "music_directory",
    metavar="DIR",
    help="MPD's music folder, at the path where Timbrel sees it.  [default: detected]",
)
@click.option(
    "--ahead",
    type=click.IntRange(1, 100),
    default=3,
    show_default=True,
    metavar="N",
    help="Tracks to keep after the one that is playing.",
)
@filter_options
@click.pass_obj
def mpd(
    client: Client,
    words: list[str],
    dj: bool,
    host: str | None,
    port: int | None,
    music_directory: str | None,
    ahead: int,
    filter: Filter,
) -> None:
    """Keep MPD's queue topped up with tracks like the last ones that you chose.

    Words steer it, as in: mellow -live. It runs until it is interrupted. It only adds, and never
    starts a player that is stopped.
    """
    reject_unknown_options(words)
    if not find_spec("mpd"):
        raise TimbrelError("this needs python-mpd2: pip install python-mpd2")
    from timbrel_client.radio.follower import QueueFollower
    from timbrel_client.radio.mpd_connection import resolve_addresses
    from timbrel_client.radio.picker import QueueOptions

    if host and "\n" in host:
        raise click.BadParameter("it may not hold a line break", param_hint="--host")
    directory = os.fsencode(os.path.abspath(music_directory)) if music_directory else None
    options = QueueOptions(" ".join(words) or None, filter, dj)
    follower = QueueFollower(
        client, options, ahead=ahead, directory=directory, log=partial(print_message, err=True)
    )
    with suppress(KeyboardInterrupt):
        follower.run(resolve_addresses(host, port, os.environ))
