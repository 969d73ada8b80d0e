"""Collecting what a transaction changed that clients can follow."""

from collections import defaultdict
from sqlite3 import Connection
from typing import Any

_IS_INDEXED_SQL = "(SELECT state = 'indexed' FROM tracks WHERE id = {}.track)"
_PLAYLIST_ID_SQL = "CAST({}.key AS INTEGER)"
_TRIGGERS = [
    *(
        f"""AFTER {action} ON labels WHEN {row}.personal OR {_IS_INDEXED_SQL.format(row)}
        BEGIN SELECT notify('labels', {row}.track, {row}.spelling); END"""
        for action, row in (("INSERT", "new"), ("DELETE", "old"))
    ),
    *(
        f"""AFTER {action} ON events WHEN {row}.type IN ('playlist', 'entry', 'tag_edit') BEGIN
        SELECT iif({row}.type = 'tag_edit', notify('tags', {row}.value, {is_undone}),
            notify('playlist', {_PLAYLIST_ID_SQL.format(row)}, NULL)); END"""
        for action, row, is_undone in (
            ("INSERT", "new", "new.undone_by IS NOT NULL"),
            ("UPDATE", "new", "new.undone_by IS NOT NULL"),
            ("DELETE", "old", "1"),
        )
    ),
    """AFTER UPDATE OF probed, path, kind ON tracks WHEN old.state = 'indexed'
    AND (new.probed > old.probed OR new.path != old.path OR new.kind IS NOT old.kind)
    BEGIN SELECT notify('metadata', new.id, NULL); END""",
]


class ChangeCollector:
    """Collects changes through temporary triggers, so that no write path can omit them."""

    def __init__(self, db: Connection) -> None:
        self.changes: dict[str, dict[tuple[Any, Any], None]] = defaultdict(dict)
        """By protocol event type, the distinct (subject, detail) pairs of the last transaction."""
        db.create_function("notify", 3, self._add_change)
        for index, trigger in enumerate(_TRIGGERS):
            db.execute(f"CREATE TEMP TRIGGER notify_{index} {trigger}")

    def _add_change(self, event_type: str, subject: object, detail: object) -> None:
        self.changes[event_type][subject, detail] = None
