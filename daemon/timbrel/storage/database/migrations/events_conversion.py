"""The conversion of format 5's statements, tag edits and playlists to format 6's events."""

import os
from sqlite3 import Connection
from typing import Any

import msgspec
import xxhash

_ROLES = ("seeds", "unlike", "history")
_ANCHOR_COUNT = 16


def convert_user_data(db: Connection) -> None:
    """Fill `events` from the tables that it replaces, and drop those."""
    query = """SELECT time, recording, path, file_id, start, gone, tag, spelling, facet, value,
        change FROM statements"""
    for time, recording, path, file_id, start, has_left_path, key, *label, change in db.execute(
        query
    ):
        name, facet, answer = label
        value = [name, None if answer is None else bool(answer), facet] if key else answer
        identity = (time, "label" if key else "kind", key)
        _insert_event(db, identity, value, recording, path, change)
        if recording is None:
            _insert_unattached(db, identity, None if has_left_path else path, file_id, start)
    for time, key, name, new_name, change in db.execute("SELECT * FROM tag_edits"):
        _insert_event(db, (time, "tag_edit", key), [name, new_name], None, b"", change)
    ((last_time,),) = db.execute("SELECT coalesce(max(time), 0) FROM events")
    anchors = _get_anchors(db)
    for key, data in db.execute("SELECT key, definition FROM playlists").fetchall():
        definition = msgspec.msgpack.decode(data) | {"request_time": last_time, "anchors": anchors}
        # IDs and times are hashes, so that migrating a backup of one library gives the same events.
        _convert_playlist(db, _hash_value(key), _hash_value(data) % 10**9, definition)
    for (data,) in db.execute("SELECT hashes FROM playlist_files").fetchall():
        hashes = [(file_hash,) for file_hash in msgspec.msgpack.decode(data)]
        db.executemany("INSERT OR IGNORE INTO playlist_file_hashes VALUES (?)", hashes)
    db.executescript(
        """DROP TABLE statements; DROP TABLE tag_edits;
        DROP TABLE playlists; DROP TABLE playlist_files;"""
    )


def _convert_playlist(
    db: Connection, playlist_id: int, time: int, definition: dict[str, Any]
) -> None:
    references = {"tracks": definition.pop("tracks") or []}
    if request := definition["request"]:
        for role in _ROLES:
            references[role] = request.pop(role, None) or []
            request[role] = [item for item in references[role] if isinstance(item, dict)]
        references["exclude"] = request.get("filter", {}).pop("exclude", None) or []
    _insert_event(db, (time, "playlist", str(playlist_id)), definition, None, b"", None)
    for role, items in references.items():
        for position, item in enumerate(items):
            where = "id = ?" if isinstance(item, int) else "path = ? AND state != 'deleted'"
            parameter = os.fsencode(item) if isinstance(item, str) else item
            query = f"SELECT recording, path, file_id FROM tracks WHERE {where} AND length(path)"
            rows = [] if isinstance(item, dict) else db.execute(query, (parameter,)).fetchall()
            for recording, path, file_id in rows:
                key = f"{playlist_id}/{role}/{_hash_value([position, item, recording])}"
                identity = (time, "entry", key)
                _insert_event(db, identity, [float(position), False], recording, path, None)
                if recording is None:
                    _insert_unattached(db, identity, path, file_id, None)


def _get_anchors(db: Connection) -> dict[bytes, list[bytes]]:
    """Return each top directory that was scanned, with some of its files."""
    directories = {row[0] for row in db.execute("SELECT path FROM folders WHERE signature")}
    query = """SELECT path FROM tracks WHERE path > ? AND path < ? AND +state = 'indexed'
        ORDER BY id * 2654435761 % 65537 LIMIT ?"""
    return {
        root: [row[0] for row in db.execute(query, (root + b"/", root + b"0", _ANCHOR_COUNT))]
        for root in sorted(directories)
        if os.path.dirname(root) not in directories
    }


def _hash_value(value: object) -> int:
    return xxhash.xxh3_64_intdigest(msgspec.msgpack.encode(value)) % 2**48


def _insert_event(
    db: Connection,
    identity: tuple[int, str, str],
    value: object,
    recording: int | None,
    path: bytes,
    change: int | None,
) -> None:
    db.execute(
        "INSERT INTO events VALUES (?1, ?2, ?3, ?4, NULL, ?5, ?6, ?1, ?7, 0)",
        (*identity, msgspec.msgpack.encode(value), recording, path, change),
    )


def _insert_unattached(db: Connection, identity: tuple[int, str, str], *file: object) -> None:
    db.execute("INSERT INTO unattached_events VALUES (?, ?, ?, ?, ?, ?)", (*identity, *file))
