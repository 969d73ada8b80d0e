"""Finding the artists, albums and titles that a phrase of a query names exactly."""

from sqlite3 import Connection
from typing import Literal

from rapidfuzz import fuzz, process

from timbrel.formats.name_matching import tokenize_name
from timbrel.formats.text_normalization import get_match_key
from timbrel.storage.catalog.track_states import IS_VISIBLE_SQL
from timbrel.storage.database.sql import fetch_column, fetch_column_unordered

_MAX_ROWS = 300
_MIN_SIMILARITY_PERCENT = 85

type NameRow = tuple[Literal["artist", "album", "track"], str, int, tuple[str, ...]]
"""A name's type, its spelling, its number of tracks (up to a limit), and their artists."""


def find_names(db: Connection, text: str) -> list[NameRow]:
    """Return the names with the match key of `text`. An artist's leading "The" is optional."""
    names: list[NameRow] = []
    if not (key := get_match_key(text)):
        return names
    query = f"""SELECT name FROM credits CROSS JOIN tracks ON id = track
        WHERE credits.artist = ? AND {IS_VISIBLE_SQL} LIMIT {_MAX_ROWS}"""
    other_key = key[3:] if text.casefold().startswith("the ") else f"the{key}"
    if artists := fetch_column(db, query, key) or fetch_column(db, query, other_key):
        names.append(("artist", artists[0], len(artists), ()))
    query = f"""SELECT album, coalesce(album_artist, artist) FROM tracks
        WHERE album_key = ? AND {IS_VISIBLE_SQL} LIMIT {_MAX_ROWS}"""
    if albums := db.execute(query, (key,)).fetchall():
        names.append(("album", albums[0][0], len(albums), _list_artists(albums)))
    if titles := find_titles(db, text):
        names.append(("track", titles[0][0], len(titles), _list_artists(titles)))
    return names


def find_titles(db: Connection, text: str) -> list[tuple[str, str | None, int]]:
    """Return the title, artist and ID of tracks whose title has the match key of `text`."""
    if not (tokens := tokenize_name(text)):
        return []
    # The indexed text is the title and then the file name, so `^` anchors the title's start.
    phrase = " ".join(tokens).replace('"', '""')
    query = f"""SELECT t.title, t.artist, id FROM names CROSS JOIN tracks t ON id = names.rowid
        WHERE names MATCH ? AND {IS_VISIBLE_SQL} AND length(t.title) <= ? LIMIT {_MAX_ROWS}"""
    rows = db.execute(query, (f'title: ^"{phrase}"', len(text) + len(tokens) + 2)).fetchall()
    key = get_match_key(text)
    return [row for row in rows if get_match_key(row[0]) == key]


def find_misspelled_artists(db: Connection, text: str) -> list[str]:
    """Return the match key of the artist that `text` misspells, if there is one."""
    if not (key := get_match_key(text)):
        return []
    # The first letters are rarely mistyped, and fixing them avoids reading most of the index.
    query = (
        "SELECT DISTINCT artist FROM credits WHERE artist >= ?1 AND artist < ?1 || char(1114111)"
    )
    keys = fetch_column_unordered(db, query, key[:2])
    match = process.extractOne(key, keys, scorer=fuzz.ratio, score_cutoff=_MIN_SIMILARITY_PERCENT)
    return [match[0]] if match else []


def _list_artists(
    rows: list[tuple[str, str | None]] | list[tuple[str, str | None, int]],
) -> tuple[str, ...]:
    return tuple(dict.fromkeys(row[1] for row in rows if row[1]))
