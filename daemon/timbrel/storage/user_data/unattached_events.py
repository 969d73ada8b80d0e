"""Attaching migrated events, whose files had not been probed, to those files' recordings."""

from collections.abc import Sequence
from sqlite3 import Connection

from timbrel.storage.database.sql import fetch_scalar
from timbrel.storage.user_data import event_log

_START_TOLERANCE_SECONDS = 0.5


def attach_events(
    db: Connection, path: bytes, file_id: str, parts: Sequence[tuple[float, int]]
) -> None:
    """Attach the events that wait for a file to its `parts`, which are (start, recording) pairs."""
    rows = db.execute(
        """DELETE FROM unattached_events WHERE file_id = ?1 OR path = ?2 AND NOT EXISTS (
            SELECT 1 FROM tracks t WHERE NOT probed AND t.file_id = unattached_events.file_id
            AND t.path != ?2 AND +state = 'pending'
        ) RETURNING start, time, type, key""",
        (file_id, path),
    ).fetchall()
    for start, *identity in rows:
        earlier_parts = [
            part for part in parts if part[0] <= (start or 0) + _START_TOLERANCE_SECONDS
        ]
        recording = (earlier_parts[-1] if earlier_parts else parts[0])[1]
        if start is None and len(parts) > 1:
            recording = _get_whole_file_recording(db, recording)
        db.execute(
            """UPDATE events SET recording = ?, path = ?, revision = ?
            WHERE time = ? AND type = ? AND key = ? AND recording IS NULL""",
            (recording, path, event_log.get_next_time(db), *identity),
        )


def _get_whole_file_recording(db: Connection, part: int) -> int:
    """Return the recording that spans the whole file of the recording `part`, adding it if new."""
    same_file = (
        "FROM recordings r JOIN recordings o USING (partial_hash, content_hash) WHERE r.id = ?"
    )
    insert = f"""INSERT INTO recordings (partial_hash, content_hash, start, duration)
        SELECT partial_hash, content_hash, 0, max(o.start + o.duration) {same_file} RETURNING id"""
    select = f"SELECT o.id {same_file} AND o.start = 0 AND o.stop IS NULL"
    return int(fetch_scalar(db, select, part) or fetch_scalar(db, insert, part))
