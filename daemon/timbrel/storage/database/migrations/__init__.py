"""Creating the schema, and the numbered steps from each database format to the next.

A released step is never changed. It is an SQL file, and optionally a function for the data that SQL
cannot convert. These functions contain their own SQL. The rest of storage assumes the current
schema, and so is called only after the last step.

All functions here run in the caller's transaction, on a connection with `autocommit=True`, on which
`executescript` does not commit.
"""

from collections.abc import Callable, Mapping
from importlib import resources
from sqlite3 import Connection

from timbrel.formats.text_normalization import get_match_key
from timbrel.formats.track_description import TrackDescription, split_artists
from timbrel.storage.catalog import name_index
from timbrel.storage.database.migrations import events_conversion, vectors_conversion
from timbrel.storage.database.sql import fetch_column
from timbrel.storage.user_data import resolved_labels

APPLICATION_ID = int.from_bytes(b"Tmbr")
_STEPS: Mapping[str, Callable[[Connection], None] | None] = {
    "1-initial": None,
    "2-statements": None,
    "3-artists": None,
    "4-results": vectors_conversion.split_vectors,
    "5-playlists": None,
    "6-events": events_conversion.convert_user_data,
    "7-composers": None,
}
SCHEMA_VERSION = len(_STEPS)
_SET_VERSION_SQL = f"""PRAGMA application_id = {APPLICATION_ID};
    PRAGMA user_version = {SCHEMA_VERSION};"""
_SQL_FILES = resources.files("timbrel.storage.database")


def create_schema(db: Connection) -> None:
    """Create the current schema in the empty database `db`."""
    db.executescript((_SQL_FILES / "schema.sql").read_text("utf-8") + _SET_VERSION_SQL)


def migrate_database(db: Connection, version: int) -> None:
    """Upgrade `db` from the format `version` to `SCHEMA_VERSION`."""
    db.create_function("key_of", 1, get_match_key, deterministic=True)
    for name, convert_data in list(_STEPS.items())[version:]:
        db.executescript((_SQL_FILES / "migrations" / f"{name}.sql").read_text("utf-8"))
        if convert_data is not None:
            convert_data(db)
    _rebuild_derived_tables(db, version)
    db.executescript(_SET_VERSION_SQL)


def _rebuild_derived_tables(db: Connection, version: int) -> None:
    """Fill the tables that the steps after the format `version` left empty or outdated."""
    if version < 3:
        # This keeps names searchable until the files' tags have been read again.
        query = "SELECT id, path, artist, album, title FROM tracks WHERE state != 'pruned'"
        for track_id, path, artist, album, title in db.execute(query):
            description = TrackDescription(artist, split_artists(artist or ""), album, title=title)
            name_index.index_names(db, track_id, path, description)
    query = """SELECT recording FROM events WHERE recording
        UNION SELECT recording FROM tracks WHERE ? AND id IN (SELECT track FROM file_labels)"""
    resolved_labels.refresh_recordings(db, filter(None, fetch_column(db, query, version < 2)))
