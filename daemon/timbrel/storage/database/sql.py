"""Helpers for the queries of the storage package."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

JSON_VALUES_SQL = "(SELECT value FROM json_each(?))"
"""The right side of `IN`. Its one parameter, from `to_json_array`, holds any number of values."""


def open_read_only(path: Path, *, without_wal: bool = False) -> sqlite3.Connection:
    """Return a connection that cannot write or checkpoint. `without_wal` ignores the WAL file."""
    uri = f"{path.absolute().as_uri()}?mode=ro&immutable={int(without_wal)}"
    return sqlite3.connect(uri, uri=True, autocommit=True)


def fetch_scalar(db: sqlite3.Connection, query: str, *parameters: object) -> Any:
    """Return the first column of the first row of `query`, or None if it has no rows."""
    rows = db.execute(query, parameters).fetchall()
    return rows[0][0] if rows else None


def fetch_column(db: sqlite3.Connection, query: str, *parameters: object) -> list[Any]:
    """Return the first column of every row of `query`."""
    return [row[0] for row in db.execute(query, parameters).fetchall()]


def fetch_column_unordered(db: sqlite3.Connection, query: str, *parameters: object) -> list[Any]:
    """Return the only column of `query`, in any order. This is faster than `fetch_column`.

    The column must hold numbers or text.
    """
    aggregate = f"WITH items (item) AS ({query}) SELECT json_group_array(item) FROM items"
    return msgspec.json.decode(fetch_scalar(db, aggregate, *parameters), type=list[Any])


def delete_rows(db: sqlite3.Connection, table: str, column: str, values: Iterable[int]) -> None:
    """Delete the rows of `table` whose `column` has one of `values`."""
    db.execute(f"DELETE FROM {table} WHERE {column} IN {JSON_VALUES_SQL}", (to_json_array(values),))


def to_json_array(values: Iterable[int | str]) -> str:
    """Return `values` as a parameter for `json_each`."""
    return msgspec.json.encode(list(values)).decode()


@contextmanager
def read_consistently(db: sqlite3.Connection) -> Iterator[None]:
    """Make all queries on `db` within the block see the same commit."""
    db.execute("SAVEPOINT consistent_read")
    try:
        yield
    finally:
        db.execute("RELEASE consistent_read")
