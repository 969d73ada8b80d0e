"""Parsing of command-line arguments into seeds."""

import os
import sys
import unicodedata
from collections.abc import Sequence
from itertools import groupby

import click

from timbrel.common.escaping import encode_path, format_track_name
from timbrel_client import Client, Seed


def parse_seeds(client: Client, arguments: Sequence[str]) -> list[Seed]:
    """Return the seeds in `arguments`. Consecutive bare words form one, such as a title."""
    texts: list[str] = []
    for is_bare, group in groupby(arguments, key=_is_bare_word):
        words = list(group)
        texts += [" ".join(words)] if is_bare and not all(map(str.isdecimal, words)) else words
    return [parse_seed(client, part) for text in texts for part in _split_group_seeds(text)]


def parse_seed(client: Client, text: str) -> Seed:
    """Return the seed that `text` denotes: an ID, a path, standard input, or a name."""
    if text == "-":
        return {"audio": sys.stdin.buffer.read()}
    if is_path_argument(text):
        return _find_existing_path(text) or text
    if text.isdecimal():
        return int(text)
    if text.startswith(("artist:", "album:")):
        return text
    if path := find_relative_path(client, text):
        return path
    for track in client.tracks(words=text, count=1, state="indexed"):
        click.echo(f"Using {track['id']}: {format_track_name(track)}", err=True)
        return track["id"]
    return _find_existing_path(text) or {"words": text}  # the daemon then suggests similar names


def find_relative_path(client: Client, text: str) -> str | None:
    """Return the path that `text` names from the working directory or a music directory."""
    if "/" in text:
        return _find_existing_path(text) or _find_in_music_directories(client, text)
    path = _find_in_music_directories(client, text) if "." in text else None
    return path if path and os.path.isfile(path) else None


def is_path_argument(text: str) -> bool:
    """Return whether `text` can only denote a path."""
    return text.startswith(("/", "./", "../")) or os.path.isfile(_find_existing_path(text) or "")


def _is_bare_word(text: str) -> bool:
    return (
        text != "-"
        and " " not in text
        and not is_path_argument(text)
        and not ("/" in text and _find_existing_path(text))
    )


def _split_group_seeds(text: str) -> list[str]:
    """Split `artist:A artist:B`, which were joined as bare words."""
    if is_path_argument(text):
        return [text]
    return text.replace(" artist:", "\0artist:").replace(" album:", "\0album:").split("\0")


def _find_existing_path(path: str) -> str | None:
    """Return `path` in the Unicode normalization form that exists on disk, or None."""
    spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next(filter(os.path.exists, spellings), None)


def _find_in_music_directories(client: Client, path: str) -> str | None:
    """Resolve a `path` that is relative to a music directory, as MPD prints it."""
    directories = (os.fsdecode(encode_path(directory)) for directory in client.status()["folders"])
    return next(
        filter(
            None, (_find_existing_path(os.path.join(directory, path)) for directory in directories)
        ),
        None,
    )
