"""Shell completion of tags, artists, playlists and files."""

from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem

from timbrel.common.escaping import to_printable
from timbrel_client import Client, ClientError

_TIMEOUT_SECONDS = 2


def complete_tags(context: click.Context, _: click.Parameter, prefix: str) -> list[str]:
    """Return the tags that start with `prefix`."""
    return _complete_names(
        context, prefix, lambda client: (tag["tag"] for tag in client.tags(all=True))
    )


def complete_artists(context: click.Context, _: click.Parameter, prefix: str) -> list[str]:
    """Return the artists that start with `prefix`."""

    def fetch_artists(client: Client) -> Iterable[str]:
        tracks = client.tracks(count=1000, words=prefix or None)
        return (name for track in tracks for name in track["artists"])

    return _complete_names(context, prefix, fetch_artists)


def complete_playlists(context: click.Context, _: click.Parameter, prefix: str) -> list[str]:
    """Return the saved playlists that start with `prefix`."""
    return _complete_names(
        context, prefix, lambda client: (playlist["name"] for playlist in client.playlists())
    )


def complete_seeds(
    context: click.Context, param: click.Parameter, prefix: str
) -> list[CompletionItem]:
    """Return artists if `prefix` starts with `artist:`, and otherwise let the shell list files."""
    if not prefix.startswith("artist:"):
        return [CompletionItem(prefix, type="file")]
    names = complete_artists(context, param, prefix.removeprefix("artist:"))
    return [CompletionItem(f"artist:{name}") for name in names]


def _complete_names(
    context: click.Context, prefix: str, fetch_names: Callable[[Client], Iterable[str]]
) -> list[str]:
    options = context.find_root().params
    try:
        with Client(
            options["endpoint"],
            timeout=_TIMEOUT_SECONDS,
            key=options["key"],
            on_warning=lambda _: None,
        ) as client:
            names = set(map(to_printable, fetch_names(client)))
    except ClientError:
        return []
    # Bash puts a completion on the command line unquoted, so exclude shell metacharacters.
    safe_names = (name for name in names if not set(name) & set('`$;|&<>()\\"*?!'))
    return sorted(name for name in safe_names if name.casefold().startswith(prefix.casefold()))
