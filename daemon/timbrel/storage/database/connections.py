"""Opening the database: its one write connection, and a read connection for each thread."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from sqlite3 import Connection

from timbrel.common.errors import TimbrelError
from timbrel.common.output_files import PRIVATE_MODE
from timbrel.storage.database import migrations, wal
from timbrel.storage.database.backups import (
    DatabaseDamagedError,
    back_up_before_upgrade,
    is_corruption_error,
    verify_database,
)
from timbrel.storage.database.notifications import ChangeCollector
from timbrel.storage.database.sql import fetch_scalar, open_read_only

DATABASE_FILE_NAME = "library.sqlite"
_MIN_SQLITE_VERSION = (3, 35)
_MAX_FREE_PAGES = 2000
_MAX_STARTUP_CHECK_BYTES = 128 * 2**20
"""A larger file would take too long to check at each start. It is checked in the background."""


class Database:
    """The database. Only the opening thread may use `db` and `write`; others use `get_reader`."""

    def __init__(self, path: Path) -> None:
        """Open the database at `path`, creating or upgrading it if necessary."""
        if sqlite3.sqlite_version_info < _MIN_SQLITE_VERSION:
            raise TimbrelError(
                f"Timbrel needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}"
            )
        self.path = path
        self.on_commit: list[Callable[[], None]] = []
        self.damage: str | None = None
        """The error message, once the file has been found corrupt. Writes are then refused."""
        self._readers = threading.local()
        _refuse_truncated_file(path)
        wal.rename_stale_wal(path)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, PRIVATE_MODE))
        self._is_large = path.stat().st_size > _MAX_STARTUP_CHECK_BYTES
        version = verify_database(path, None if self._is_large else "quick_check")
        if 0 < version < migrations.SCHEMA_VERSION:
            back_up_before_upgrade(path, version)
        self.db = sqlite3.connect(path, autocommit=True)
        try:
            # Free pages can be released only if the database was created with `auto_vacuum`.
            self.db.executescript(
                "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
                "PRAGMA journal_size_limit = 16777216; PRAGMA cache_size = -16000;"
                "PRAGMA fullfsync = ON;"
            )
            with self._run_transaction(durable=True) as db:
                if version == 0:
                    migrations.create_schema(db)
                elif version < migrations.SCHEMA_VERSION:
                    migrations.migrate_database(db, version)
            self.change_collector = ChangeCollector(db)
            wal.write_wal_token(self.db, path)
        except BaseException:
            self.db.close()
            raise

    def start_integrity_check(self) -> None:
        """Check the file in the background, if it was too large to check when it was opened."""
        if self._is_large:
            threading.Thread(target=self._check_integrity, name="check", daemon=True).start()

    @contextmanager
    def write(self, *, durable: bool = False) -> Iterator[Connection]:
        """Run a transaction. Each commit survives a crash, and a `durable` one a power failure."""
        if self.damage:
            raise TimbrelError(self.damage)
        self.change_collector.changes.clear()
        with self._run_transaction(durable=durable) as db:
            yield db
        for listener in self.on_commit:
            listener()

    @contextmanager
    def _run_transaction(self, *, durable: bool) -> Iterator[Connection]:
        self.db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        self.db.execute("BEGIN IMMEDIATE")
        try:
            yield self.db
            self.db.execute("COMMIT")
        finally:
            if self.db.in_transaction:
                self.db.execute("ROLLBACK")

    def _check_integrity(self) -> None:
        try:
            verify_database(self.path, "quick_check")
        except DatabaseDamagedError as error:
            self.damage = str(error)

    def get_reader(self) -> Connection:
        """Return the calling thread's read-only connection."""
        if not hasattr(self._readers, "db"):
            self._readers.db = open_read_only(self.path)
        db: Connection = self._readers.db
        return db

    @property
    def total_changes(self) -> int:
        """The number of rows that the write connection has changed since it was opened."""
        return self.db.total_changes

    def has_free_pages(self) -> bool:
        """Return whether enough pages are unused to be worth a call of `release_free_pages`."""
        return bool(
            fetch_scalar(self.db, "PRAGMA freelist_count") > _MAX_FREE_PAGES
            and fetch_scalar(self.db, "PRAGMA auto_vacuum")
        )

    def release_free_pages(self) -> None:
        """Return one batch of unused pages to the file system."""
        # Each step of this statement releases one page, and `executescript` runs all steps.
        self.db.executescript(f"PRAGMA incremental_vacuum({_MAX_FREE_PAGES})")

    def record_damage(self, error: BaseException) -> None:
        """Set `damage` if `error` indicates that the file is corrupt."""
        if is_corruption_error(error):
            self.damage = str(DatabaseDamagedError(self.path, error))

    def close(self) -> None:
        """Checkpoint and close the write connection, so that the main file holds all data."""
        with suppress(sqlite3.Error):  # on a full disk, the WAL file remains
            self.db.executescript("PRAGMA busy_timeout = 500; PRAGMA wal_checkpoint(TRUNCATE)")
        self.db.close()


def _refuse_truncated_file(path: Path) -> None:
    """Raise if the file at `path` is empty, but other files show that it once held a library.

    SQLite would open it as a new database, which would hide the loss.
    """
    evidence = (
        path.with_name("exports"),
        path.with_name("backups"),
        wal.get_companion_files(path)[2],
    )
    if path.exists() and not path.stat().st_size and any(map(Path.exists, evidence)):
        raise DatabaseDamagedError(path, "it is empty")
