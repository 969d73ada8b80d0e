"""The states of a track, and the transitions between them.

The `where` parameters are SQL conditions on `tracks`. In all SQL of this package, a unary plus
before a column keeps SQLite from using that column's index.
"""

from sqlite3 import Connection

from timbrel.formats.directory_listing import MissingReason

VISIBLE_STATES = ("indexed", "pending", "skipped", "unavailable")
IS_VISIBLE_SQL = f"+state IN {VISIBLE_STATES}"
"""The tracks that clients can see."""
IS_PRESENT_SQL = "state IN ('pending', 'indexed', 'skipped', 'ignored')"
"""The tracks whose file was in the last listing of its directory."""
HAS_PATH_SQL = "state NOT IN ('deleted', 'pruned')"
"""The tracks that still occupy their path."""
IS_MUSIC_SQL = "coalesce(kind, 'music') = 'music'"
"""The tracks that models may learn from."""


def update_state(db: Connection, where: str, *parameters: object) -> None:
    """Recompute whether the present tracks that match `where` are pending, indexed or skipped."""
    state = """CASE
        WHEN reason IS NOT NULL THEN 'skipped'
        WHEN (
            SELECT min(EXISTS (
                SELECT 1 FROM results WHERE recording = tracks.recording AND extractor = key
            )) FROM extractors WHERE serving
        ) THEN 'indexed'
        WHEN (SELECT problem FROM recordings WHERE id = recording) IS NOT NULL THEN 'skipped'
        ELSE 'pending' END"""
    db.execute(
        f"""UPDATE tracks SET state = {state}
        WHERE +state IN ('pending', 'indexed', 'skipped') AND {where} AND state != {state}""",
        parameters,
    )


def bump_revision(db: Connection, where: str, *parameters: object) -> None:
    """Give the indexed tracks that match `where` a new revision, so that the index reloads them."""
    db.execute(f"UPDATE tracks SET revision = -1 WHERE +state = 'indexed' AND {where}", parameters)


def mark_missing(db: Connection, reason: MissingReason, where: str, *parameters: object) -> None:
    """Mark the tracks that match `where` as deleted or unavailable, according to `reason`.

    The rows of placeholders are removed instead, unless they are visible and only unavailable.
    """
    condition = f"{HAS_PATH_SQL} AND {where}"
    state = "unavailable" if reason is MissingReason.UNAVAILABLE else "deleted"
    db.execute(
        f"""DELETE FROM tracks WHERE {condition} AND recording IS NULL AND revision = 0
        AND (state = 'ignored' OR {int(state == "deleted")})""",
        parameters,
    )
    db.execute(
        f"UPDATE tracks SET state = ?, may_exist = ? WHERE {condition}",
        (state, reason is not MissingReason.DELETED, *parameters),
    )


def count_by_state(db: Connection) -> dict[str, int]:
    """Return the number of tracks in each of `VISIBLE_STATES`."""
    counts = dict(db.execute("SELECT state, tracks FROM counts").fetchall())
    return {state: counts.get(state, 0) for state in VISIBLE_STATES}


def retry_skipped(db: Connection) -> None:
    """Reset every skipped or ignored track, so that its file is probed and analyzed again."""
    db.execute(
        """UPDATE recordings SET problem = NULL, finished = NULL
        WHERE id IN (SELECT recording FROM tracks WHERE state = 'skipped')"""
    )
    db.execute(
        """UPDATE tracks SET state = 'pending', reason = NULL, probed = 0
        WHERE state IN ('skipped', 'ignored')"""
    )
