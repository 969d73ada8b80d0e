"""The exports that the daemon writes by itself, and their rotation."""

from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

import msgspec

from timbrel.common.output_files import PRIVATE_MODE, replace_atomically
from timbrel.formats.exports import write_export
from timbrel.storage.database import Connection, DatabaseError, open_read_only
from timbrel.storage.database.settings import get_setting, set_setting
from timbrel.storage.user_data import event_log, export_rows

DIRECTORY_NAME = "exports"
_KEPT_RECENT_FILES = _KEPT_DAILY_FILES = 5
_DATE_PREFIX_LENGTH = len("labels-2000-01-01")


class _ExportState(msgspec.Struct, frozen=True):
    log_version: str = ""
    superseded_files: list[str] = []
    """The files whose events this database still holds, oldest first. Only these are deleted."""


def find_latest_export(state_directory: Path) -> Path | None:
    """Return the newest automatic export in `state_directory`."""
    return max((state_directory / DIRECTORY_NAME).glob("labels-*.csv"), default=None)


def write_export_file(db: Connection, state_directory: Path) -> Path | None:
    """Write all user data to a new file, and return its path. Return None if there is none."""
    if not (rows := export_rows.get_export_rows(db)):
        return None
    (directory := state_directory / DIRECTORY_NAME).mkdir(mode=0o700, exist_ok=True)
    path = directory / f"labels-{datetime.now():%Y-%m-%d-%H%M%S.%f}.csv"
    with replace_atomically(path, PRIVATE_MODE) as temporary_path:
        temporary_path.write_bytes(write_export(rows))
    return path


def export_replaced_database(database: Path, state_directory: Path) -> None:
    """Export a `database` that a restore has set aside, unless it is damaged or not migrated."""
    with suppress(DatabaseError, ValueError), closing(open_read_only(database)) as db:
        write_export_file(db, state_directory)


def export_if_changed(
    db: Connection, state_directory: Path, write: Callable[[Callable[[Connection], None]], None]
) -> None:
    """Write an export if the log has changed since the last. `write` commits a transaction.

    A file that this database did not write, as after a restore or in a new library, may be the
    only copy of something, and is never deleted.
    """
    state, log_version = _load_state(db), event_log.get_log_version(db)
    if log_version == state.log_version or not (path := write_export_file(db, state_directory)):
        return
    names = [*state.superseded_files, path.name]
    last_of_each_day = list({name[:_DATE_PREFIX_LENGTH]: name for name in names}.values())
    kept = {*names[-_KEPT_RECENT_FILES:], *last_of_each_day[-_KEPT_DAILY_FILES:]}
    for name in set(names) - kept:
        path.with_name(name).unlink(missing_ok=True)
    new_state = _ExportState(log_version, [name for name in names if name in kept])
    write(lambda writer: _save_state(writer, new_state))


def keep_latest_export(db: Connection) -> None:
    """Exempt the latest export from rotation, because some of its events are being deleted."""
    _save_state(db, _ExportState("", _load_state(db).superseded_files[:-1]))


def _load_state(db: Connection) -> _ExportState:
    return msgspec.json.decode(get_setting(db, "exports") or "{}", type=_ExportState)


def _save_state(db: Connection, state: _ExportState) -> None:
    set_setting(db, "exports", msgspec.json.encode(state))
