"""The `settings` table, which stores single values by key."""

from sqlite3 import Connection
from typing import Any

from timbrel.storage.database.sql import fetch_scalar


def get_setting(db: Connection, key: str) -> Any:
    """Return the value that is stored under `key`, or None."""
    return fetch_scalar(db, "SELECT value FROM settings WHERE key = ?", key)


def set_setting(db: Connection, key: str, value: object) -> None:
    """Store `value` under `key`."""
    db.execute("REPLACE INTO settings VALUES (?, ?)", (key, value))
