"""A filter's clauses as SQL on the tracks table. `timbrel.protocol.Filter` declares the filters."""

import os
from collections.abc import Collection, Iterable, Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

from timbrel.storage.catalog.track_queries import generate_path_variants, has_indexed_files
from timbrel.storage.catalog.track_states import IS_VISIBLE_SQL
from timbrel.storage.database.sql import JSON_VALUES_SQL, fetch_column_unordered, to_json_array

_RANGE_COLUMNS = ("year", "duration")


class Clause(NamedTuple):
    """One condition on a track."""

    condition: str
    """An SQL expression on a row of `tracks`."""
    parameters: Sequence[object]
    id_query: str | None = None
    """A query with the same `parameters` for the IDs that pass, if an index can list them."""

    def negate(self) -> Clause:
        """Return the clause with the opposite condition."""
        return Clause(f"NOT {self.condition}", self.parameters)


IS_INDEXED_OR_PENDING = Clause("+state IN ('indexed', 'pending')", ())
HAS_NO_YEAR = Clause("year IS NULL", (), "SELECT id FROM tracks WHERE year IS NULL")


def match_ids(track_ids: Sequence[int], alternative: Clause | None = None) -> Clause:
    """Require one of `track_ids`, or else the `alternative`, which must have an `id_query`."""
    other = alternative or Clause("0", (), "SELECT 0 WHERE 0")
    return Clause(
        f"(tracks.id IN {JSON_VALUES_SQL} OR {other.condition})",
        [to_json_array(track_ids), *other.parameters],
        f"SELECT value FROM json_each(?) UNION {other.id_query}",
    )


def match_ranges(field: str, ranges: Sequence[tuple[float, float]]) -> Clause:
    """Require that the column or fact `field` is in one of the inclusive `ranges`."""
    column = field if field in _RANGE_COLUMNS else "value"
    condition = " OR ".join([f"{column} BETWEEN ? AND ?"] * len(ranges))
    bounds = [bound for interval in ranges for bound in interval]
    if field in _RANGE_COLUMNS:
        return Clause(f"({condition})", bounds, f"SELECT id FROM tracks WHERE {condition}")
    return _match_related_rows("facts", f"name = ? AND ({condition})", [field, *bounds])


def match_directories(directories: Iterable[bytes]) -> Clause:
    """Require a path under one of `directories`, which are compared exactly as given."""
    prefixes = dict.fromkeys(directory.rstrip(b"/") for directory in directories)
    condition = " OR ".join(["path > ? AND path < ?"] * len(prefixes)) or "0"
    bounds = [prefix + suffix for prefix in prefixes for suffix in (b"/", b"0")]
    return Clause(f"({condition})", bounds, f"SELECT id FROM tracks WHERE {condition}")


def _resolve_directory(db: Connection, directory: bytes) -> Iterable[bytes]:
    """Return the paths that `directory` may be stored under.

    The file system is not accessed if indexed files are stored under exactly this path.
    """
    if has_indexed_files(db, directory):
        return [directory]
    # The variants of a file's path resolve the links in its directory.
    return map(os.path.dirname, generate_path_variants(db, os.path.join(directory, b"_")))


def match_any_value(db: Connection, field: str, values: Sequence[Any]) -> Clause:
    """Require that `field` has one of `values`. With no values, the clause matches no track.

    They are paths for `folder`, match keys for `album`, `artist` and `tag`, and otherwise values
    of the fact named `field`.
    """
    if field == "folder":
        return match_directories(
            path for value in values for path in _resolve_directory(db, os.fsencode(value))
        )
    if field == "album":
        condition = f"album_key IN {JSON_VALUES_SQL}"
        return Clause(
            condition, [to_json_array(values)], f"SELECT id FROM tracks WHERE {condition}"
        )
    if field == "artist":
        return _match_related_rows(
            "credits", f"credits.artist IN {JSON_VALUES_SQL}", [to_json_array(values)]
        )
    if field == "tag":
        # "indie rock" counts as `rock`, unless the user has answered no to `rock` itself.
        condition = f"""part IN {JSON_VALUES_SQL} AND value = 1 AND NOT EXISTS (
            SELECT 1 FROM labels o WHERE o.track = l.track AND o.tag = part AND NOT o.value)"""
        return Clause(
            f"""EXISTS (SELECT 1 FROM labels l CROSS JOIN tag_parts USING (tag)
            WHERE track = tracks.id AND {condition})""",
            [to_json_array(values)],
            f"""SELECT DISTINCT track FROM tag_parts CROSS JOIN labels l USING (tag)
            WHERE {condition}""",
        )
    return _match_related_rows(
        "facts", f"name = ? AND value IN {JSON_VALUES_SQL}", [field, to_json_array(values)]
    )


def matches_any_track(db: Connection, clause: Clause) -> bool:
    """Return whether any visible track passes `clause`, which must have an `id_query`."""
    query = f"""WITH candidates (candidate_id) AS ({clause.id_query})
        SELECT 1 FROM candidates CROSS JOIN tracks ON id = candidate_id
        WHERE {IS_VISIBLE_SQL} LIMIT 1"""
    return bool(db.execute(query, clause.parameters).fetchall())


def match_labeled(tag_key: str | None) -> Clause:
    """Require a positive or negative label for `tag_key`, or with None for any tag."""
    return _match_related_rows("labels", "tag = coalesce(?, tag)", [tag_key])


def match_state(state: str | None) -> Clause:
    """Require `state`, or with None any visible state."""
    return Clause(f"{IS_VISIBLE_SQL} AND +state = coalesce(?, state)", [state])


def match_index_fields(excluded_ids: Sequence[int], kinds: Collection[str] | None) -> list[Clause]:
    """Return clauses for what the vector index otherwise checks: `excluded_ids` and `kinds`."""
    clauses = [
        Clause(f"id NOT IN {JSON_VALUES_SQL}", [to_json_array(excluded_ids)])
        if excluded_ids
        else None,
        Clause(f"kind IN {JSON_VALUES_SQL}", [to_json_array(kinds)]) if kinds else None,
    ]
    return list(filter(None, clauses))


def _match_related_rows(table: str, condition: str, parameters: Sequence[object]) -> Clause:
    """Require that the track has a row in `table` that satisfies `condition`."""
    id_query = f"SELECT DISTINCT track FROM {table} WHERE {condition}"
    # The unary plus makes SQLite look rows up by track, and not by an index on `condition`.
    exists = f"EXISTS (SELECT 1 FROM {table} WHERE track = tracks.id AND +({condition}))"
    return Clause(exists, parameters, id_query)


class SqlFilter:
    """The conjunction of `clauses`."""

    def __init__(self, db: Connection, clauses: Sequence[Clause]) -> None:
        self._db = db
        self._clauses = sorted(clauses, key=lambda clause: clause.id_query is None)

    def find_all_matches(self) -> list[int]:
        """Return the IDs of all tracks that pass, in any state and any order."""
        first, *others = self._clauses
        if first.id_query is None:
            return self._select_matches("SELECT id FROM tracks", [], self._clauses)
        if not others:
            return fetch_column_unordered(self._db, first.id_query, *first.parameters)
        return self._select_matches(first.id_query, first.parameters, others)

    def filter_tracks(self, track_ids: Iterable[int]) -> list[int]:
        """Return those of `track_ids` that pass, in any order."""
        return self._select_matches(
            "SELECT value FROM json_each(?)", [to_json_array(track_ids)], self._clauses
        )

    def _select_matches(
        self, id_query: str, id_parameters: Sequence[object], clauses: Sequence[Clause]
    ) -> list[int]:
        """Return the results of `id_query` that pass all of `clauses`."""
        query = f"""WITH candidates (candidate_id) AS ({id_query})
            SELECT id FROM candidates CROSS JOIN tracks NOT INDEXED ON id = candidate_id
            WHERE {" AND ".join(clause.condition for clause in clauses)}"""
        return fetch_column_unordered(
            self._db,
            query,
            *id_parameters,
            *(parameter for clause in clauses for parameter in clause.parameters),
        )
