"""Full-text search for tracks, artists and albums by name, and spelling suggestions."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from sqlite3 import Connection
from typing import Any

from rapidfuzz import fuzz, process

from timbrel.formats.name_matching import (
    build_fts_query,
    build_token_matcher,
    has_words,
    parse_search_words,
    tokenize_name,
)
from timbrel.formats.text_normalization import get_match_key
from timbrel.formats.track_description import TrackDescription
from timbrel.storage.catalog.filter_clauses import Clause, SqlFilter
from timbrel.storage.catalog.track_states import IS_VISIBLE_SQL
from timbrel.storage.database.sql import fetch_column, fetch_column_unordered, fetch_scalar

_MAX_CANDIDATES = 2000
"""The number of best-ranked matches that are sorted by title and album order."""
_MAX_RANKED_MATCHES = 20_000
"""The number of matches whose BM25 rank is computed. Exact titles are found among any number."""
_MAX_SUGGESTIONS = 5
_MIN_SIMILARITY_PERCENT = 70


def index_names(db: Connection, track_id: int, path: bytes, description: TrackDescription) -> None:
    """Store the credits of `track_id`, and index the names in `description` and its file name."""
    db.execute("DELETE FROM credits WHERE track = ?", (track_id,))
    artists = enumerate([description.album_artist, *description.artists])
    credited = {position: name for position, name in artists if name}
    db.executemany(
        "INSERT INTO credits VALUES (?, ?, ?, ?)",
        [(track_id, position, get_match_key(name), name) for position, name in credited.items()],
    )
    db.execute("DELETE FROM composers WHERE track = ?", (track_id,))
    composers = [name for name in (description.composer or "").split("; ") if name]
    db.executemany(
        "INSERT OR IGNORE INTO composers VALUES (?, ?, ?)",
        [(track_id, get_match_key(name), name) for name in composers],
    )
    stem = os.path.splitext(os.path.basename(path))[0].decode(errors="replace")
    artist_tag = description.artist or ""
    other_artists = dict.fromkeys(
        name for name in (*credited.values(), *composers) if name not in artist_tag
    )
    texts = (
        " ".join([artist_tag, *other_artists]),
        description.album or "",
        f"{description.title or ''} {stem}",
    )
    db.execute(
        "REPLACE INTO names (rowid, artist, album, title) VALUES (?, ?, ?, ?)",
        (track_id, *(" ".join(tokenize_name(text)) for text in texts)),
    )


def find_tracks(
    db: Connection,
    text: str,
    state: str | None,
    min_count: int = 0,
    clauses: Sequence[Clause] = (),
) -> list[int]:
    """Return the IDs of tracks whose names contain all words of `text`, the best match first.

    The tracks pass `clauses` and are in `state`, or with None in any visible state. A long result
    is truncated, but not below `min_count`. Tracks that match by artist and album alone are in
    album order. `text` may be a file name with its extension.
    """
    stem, extension = os.path.splitext(text.strip())
    return _search_tracks(db, text, state, min_count, clauses, "") or (
        _search_tracks(db, stem, state, min_count, clauses, extension) if extension else []
    )


def _search_tracks(
    db: Connection,
    text: str,
    state: str | None,
    min_count: int,
    clauses: Sequence[Clause],
    extension: str,
) -> list[int]:
    if not (words := parse_search_words(text)):
        return []
    limit = None if clauses or extension else _MAX_CANDIDATES + 2 * min_count
    rows = _fetch_candidates(db, text, state, limit)
    if extension:
        rows = [row for row in rows if os.fsdecode(row[-1]).lower().endswith(extension.lower())]
    if clauses:
        passing_ids = set(SqlFilter(db, clauses).filter_tracks(row[0] for row in rows))
        rows = [row for row in rows if row[0] in passing_ids]
    has_all_words = cache(build_token_matcher(words))
    album_ranks: dict[object, float] = {}
    text_key, sort_keys = get_match_key(text), []
    for (
        track_id,
        rank,
        title,
        title_tokens,
        album_tokens,
        artist,
        album,
        disc,
        number,
        path,
    ) in sorted(rows, key=lambda row: row[1]):
        position = (b"", 0, 0)
        if album and has_all_words(album_tokens):
            rank = album_ranks.setdefault((album, artist), rank)
            position = (os.path.dirname(path) if disc is None else b"", disc or 0, number or 0)
        is_exact_title = title and has_all_words(title_tokens) and get_match_key(title) == text_key
        sort_keys.append((not is_exact_title, rank, album or "", position, track_id))
    return [key[-1] for key in sorted(sort_keys)]


def _fetch_candidates(db: Connection, text: str, state: str | None, limit: int | None) -> list[Any]:
    """Return the rows of the `limit` best matches for `text`, and of tracks with that title."""
    words = parse_search_words(text)
    columns = """t.title, names.title, names.artist || ' ' || names.album, album_artist, t.album,
        disc_number, track_number, path"""
    source = f"""FROM names CROSS JOIN tracks t ON id = names.rowid
        WHERE names MATCH ?1 AND {IS_VISIBLE_SQL} AND state = coalesce(?2, state)"""
    limits = (-1, -1) if limit is None else (max(limit, _MAX_RANKED_MATCHES), limit)
    rows = db.execute(
        f"""WITH matches AS (SELECT id, rank AS score {source} ORDER BY names.rowid LIMIT ?3),
        best AS (SELECT * FROM matches ORDER BY score, id LIMIT ?4)
        SELECT id, score, {columns}
        FROM best CROSS JOIN tracks t USING (id) CROSS JOIN names ON names.rowid = id""",
        (build_fts_query(words), state, *limits),
    ).fetchall()
    if len(rows) != limit:
        return rows
    # Of the titles that contain all the words, an exact one is among the shortest.
    whole_words = " AND ".join(f'("{"".join(word)}" OR "{" ".join(word)}")' for word in words)
    shortest = db.execute(
        f"""WITH best AS (
            SELECT id {source} AND t.title IS NOT NULL ORDER BY length(t.title), id LIMIT ?3
        ) SELECT id, 0.0, {columns}
        FROM best CROSS JOIN tracks t USING (id) CROSS JOIN names ON names.rowid = id""",
        (f"title: ({whole_words})", state, limit),
    )
    ranked_ids, title_key = {row[0] for row in rows}, get_match_key(text)
    return rows + [
        row for row in shortest if row[0] not in ranked_ids and get_match_key(row[2]) == title_key
    ]


def get_artist_name(db: Connection, text: str) -> str | None:
    """Return the stored name of the artist whose match key is that of `text`, or None."""
    query = f"""SELECT DISTINCT name FROM credits CROSS JOIN tracks ON id = track
        WHERE credits.artist = ? AND {IS_VISIBLE_SQL} ORDER BY track LIMIT 1"""
    name: str | None = fetch_scalar(db, query, get_match_key(text))
    return name


def find_artists(db: Connection, text: str) -> dict[str, str]:
    """Map match key to name for the artist named `text`, or else for all that contain its words."""
    if name := get_artist_name(db, text):
        return {get_match_key(text): name}
    query = "SELECT DISTINCT name FROM credits WHERE track IN matches"
    return _find_names_with_words(db, text, "artist", query)


def find_composers(db: Connection, text: str) -> dict[str, str]:
    """Map match key to name for the composers whose names contain the words of `text`."""
    query = "SELECT DISTINCT name FROM composers WHERE track IN matches"
    return _find_names_with_words(db, text, "artist", query)


def find_albums(db: Connection, text: str) -> dict[str, str]:
    """Map match key to name for the album named `text`, or else for all that contain its words."""
    query = f"SELECT album FROM tracks WHERE album_key = ? AND {IS_VISIBLE_SQL} ORDER BY id LIMIT 1"
    if name := fetch_scalar(db, query, get_match_key(text)):
        return {get_match_key(text): name}
    query = "SELECT DISTINCT album FROM tracks WHERE id IN matches"
    return _find_names_with_words(db, text, "album", query)


def suggest_artists(db: Connection, text: str) -> list[str]:
    """Return the names of the artists that `text` may be a misspelling of."""
    return _suggest_names(db, text, "SELECT DISTINCT artist FROM credits", find_artists)


def suggest_albums(db: Connection, text: str) -> list[str]:
    """Return the names of the albums that `text` may be a misspelling of."""
    query = "SELECT DISTINCT album_key FROM tracks WHERE album_key IS NOT NULL"
    return _suggest_names(db, text, query, find_albums)


def suggest_words(db: Connection, text: str) -> list[str]:
    """Return searches with results, made by correcting the words of `text` that no name has."""
    match_query = "SELECT 1 FROM names WHERE names MATCH ? LIMIT 1"
    # The first letter is rarely mistyped, and fixing it avoids reading most of the index.
    terms_query = "SELECT term FROM name_words WHERE term >= ?1 AND term < ?1 || char(1114111)"
    corrections = [
        [word]
        if fetch_scalar(db, match_query, build_fts_query([[word]]))
        else find_similar_names(word, fetch_column_unordered(db, terms_query, word[0]))
        for word in map("".join, parse_search_words(text))
    ]
    if not all(corrections):
        return []
    searches = (
        " ".join(choices[min(index, len(choices) - 1)] for choices in corrections)
        for index in range(_MAX_SUGGESTIONS)
    )
    return [search for search in dict.fromkeys(searches) if find_tracks(db, search, None)]


def find_similar_names(text: str, choices: Iterable[str]) -> list[str]:
    """Return the few `choices` whose spelling is close to `text`, the closest first."""
    matches = process.extract(
        text[:100],
        choices,
        scorer=fuzz.ratio,
        limit=_MAX_SUGGESTIONS,
        score_cutoff=_MIN_SIMILARITY_PERCENT,
    )
    return [choice for choice, *_ in matches]


def _suggest_names(
    db: Connection,
    text: str,
    keys_query: str,
    find_names: Callable[[Connection, str], dict[str, str]],
) -> list[str]:
    """Return the names for those match keys of `keys_query` that are closest to `text`."""
    keys = find_similar_names(get_match_key(text), fetch_column_unordered(db, keys_query))
    return [name for key in keys for name in find_names(db, key).values()][:_MAX_SUGGESTIONS]


def _find_names_with_words(
    db: Connection, text: str, column: str, names_query: str
) -> dict[str, str]:
    """Map match key to name for the results of `names_query` that contain all words of `text`.

    In `names_query`, the table `matches` holds the tracks that have those words in `column`.
    """
    if not (words := parse_search_words(text)):
        return {}
    query = f"""WITH matches AS (SELECT id FROM names CROSS JOIN tracks ON id = names.rowid
        WHERE names MATCH ? AND {IS_VISIBLE_SQL}) {names_query}"""
    names = fetch_column(db, query, f"{column}: ({build_fts_query(words)})")
    return {get_match_key(name): name for name in names if has_words(name, words)}
