"""Preventing the replay of a write-ahead log (WAL) over a database that it does not belong to.

SQLite replays any WAL file that is next to a database. After a crash, that would corrupt a backup
that was copied over the database. So each start writes a new token to both the database and a
token file, and a WAL is used only while the two tokens are equal.
"""

import logging
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

from timbrel.storage.database.settings import get_setting, set_setting
from timbrel.storage.database.sql import fetch_scalar, open_read_only

logger = logging.getLogger(__name__)

_SQLITE_MAGIC = b"SQLite format 3\0"
_JOURNAL_MODE_OFFSET = 18
_ROLLBACK_JOURNAL_MODE = b"\x01"


def get_companion_files(path: Path) -> list[Path]:
    """Return the WAL file, the WAL index and the token file of the database at `path`."""
    return [Path(f"{path}-{suffix}") for suffix in ("wal", "shm", "token")]


def write_wal_token(db: sqlite3.Connection, path: Path) -> None:
    """Write a new token to the database `db` at `path`, and to its token file."""
    token, token_file = uuid.uuid4().hex, get_companion_files(path)[2]
    token_file.unlink(missing_ok=True)
    set_setting(db, "token", token)
    # The result is nonzero if a reader blocked the checkpoint, which leaves the token in the WAL.
    if not fetch_scalar(db, "PRAGMA wal_checkpoint(TRUNCATE)"):
        token_file.write_text(token)


def is_wal_stale(path: Path) -> bool:
    """Return whether the WAL next to `path` belongs to another database. Call before connecting."""
    wal_file, _, token_file = get_companion_files(path)
    if not (wal_file.exists() and wal_file.stat().st_size):
        return False
    if not (path.exists() and path.stat().st_size):
        return True
    with path.open("rb") as file:
        header = file.read(_JOURNAL_MODE_OFFSET + 1)
    if header.startswith(_SQLITE_MAGIC) and header.endswith(_ROLLBACK_JOURNAL_MODE):
        return True  # a backup, which never had a WAL
    try:
        with closing(open_read_only(path, without_wal=True)) as db:
            return token_file.read_text() not in ("", get_setting(db, "token"))
    except sqlite3.DatabaseError, FileNotFoundError:
        return False  # the WAL may hold the pages that the main file lacks


def rename_stale_wal(path: Path) -> None:
    """Rename a stale WAL of `path`. It is kept, since its database may only have been moved."""
    if is_wal_stale(path):
        wal_file, wal_index, _ = get_companion_files(path)
        renamed = wal_file.replace(f"{wal_file}-stale")
        wal_index.unlink(missing_ok=True)
        logger.warning("%s was written for another database, and is now %s", wal_file, renamed.name)
