"""Verifying a database, backing it up, and restoring a backup."""

import logging
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Literal

from timbrel.common.errors import TimbrelError
from timbrel.common.output_files import PRIVATE_MODE, replace_atomically
from timbrel.storage.database import wal
from timbrel.storage.database.migrations import APPLICATION_ID, SCHEMA_VERSION
from timbrel.storage.database.sql import fetch_scalar, open_read_only

logger = logging.getLogger(__name__)

type CheckPragma = Literal["quick_check", "integrity_check"] | None


class DatabaseDamagedError(TimbrelError):
    """The database at `path` is corrupt, and has not been modified."""

    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(
            f"{path} is damaged ({cause}), and is left as it is. Stop the daemon and run "
            "`timbreld restore BACKUP` with one of your backups; or move the file away, restart, "
            "and run `timbrel label --import` on the newest file in the state folder's `exports`, "
            "which holds your labels and playlists"
        )
        self.cause = cause


def is_corruption_error(error: BaseException) -> bool:
    """Return whether `error` indicates a corrupt file, as opposed to a full disk, for example."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def verify_database(path: Path, check: CheckPragma, *, without_wal: bool = False) -> int:
    """Return the format version of the database at `path`, or 0 if it is empty.

    Raise `TimbrelError` if it is another program's, is of a newer format, or fails `check`.
    """
    try:
        with closing(open_read_only(path, without_wal=without_wal)) as db:
            if not fetch_scalar(db, "SELECT count(*) FROM sqlite_master"):
                return 0
            if fetch_scalar(db, "PRAGMA application_id") != APPLICATION_ID:
                raise TimbrelError(f"{path} is not a Timbrel database")
            if (version := int(fetch_scalar(db, "PRAGMA user_version"))) > SCHEMA_VERSION:
                raise TimbrelError(
                    f"{path} is from a newer version of Timbrel (format {version}; this one reads "
                    f"{SCHEMA_VERSION}). It has not been changed: upgrade Timbrel"
                )
            if check and (result := fetch_scalar(db, f"PRAGMA {check}(1)")) != "ok":
                raise DatabaseDamagedError(path, " ".join(result.split()))
            return version
    except sqlite3.DatabaseError as error:
        if is_corruption_error(error):
            raise DatabaseDamagedError(path, error) from None
        raise


def back_up_database(path: Path, target: Path, check: CheckPragma = "integrity_check") -> None:
    """Write a consistent copy of the database at `path` to `target`, if the copy passes `check`."""
    if not path.is_file():
        raise TimbrelError(f"there is no database at {path}")
    is_wal_stale = wal.is_wal_stale(path)
    if not verify_database(path, None, without_wal=is_wal_stale):
        raise TimbrelError(f"{path} is empty")
    try:
        with replace_atomically(target, PRIVATE_MODE) as temporary_path:
            with (
                closing(open_read_only(path, without_wal=is_wal_stale)) as source,
                closing(sqlite3.connect(temporary_path)) as copy,
            ):
                copy.execute("PRAGMA journal_mode = OFF")  # a failed copy is deleted
                source.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
            verify_database(temporary_path, check)
    except DatabaseDamagedError as error:
        raise DatabaseDamagedError(path, error.cause) from None
    except sqlite3.Error as error:
        if is_corruption_error(error):
            raise DatabaseDamagedError(path, error) from None
        raise TimbrelError(f"cannot write {target}: {error}") from None


def back_up_before_upgrade(path: Path, version: int) -> None:
    """Back up the database at `path`, of format `version`, for the release that wrote it."""
    target = path.parent / "backups" / f"format-{version}.sqlite"
    logger.info(
        "upgrading the database from format %d to %d; keeping %s", version, SCHEMA_VERSION, target
    )
    target.parent.mkdir(mode=0o700, exist_ok=True)
    back_up_database(path, target, "quick_check")


def restore_backup(backup: Path, path: Path, derived_directory: Path) -> Path | None:
    """Replace the database at `path` with a verified copy of `backup`.

    Return the new directory to which the old database and `derived_directory` were moved, or None
    if there were none.
    """
    verified_copy = path.with_name(f"{path.name}-restored")
    try:
        back_up_database(backup, verified_copy)
    except DatabaseDamagedError as error:
        raise TimbrelError(f"{backup} is damaged ({error.cause}); nothing was restored") from None
    archive_directory = None
    state_paths = (*wal.get_companion_files(path), derived_directory, path)
    if old_paths := list(filter(Path.exists, state_paths)):
        prefix = time.strftime("replaced-%Y-%m-%d-")
        archive_directory = Path(tempfile.mkdtemp(prefix=prefix, dir=path.parent))
        for old_path in old_paths:
            old_path.rename(archive_directory / old_path.name)
    verified_copy.replace(path)
    return archive_directory
