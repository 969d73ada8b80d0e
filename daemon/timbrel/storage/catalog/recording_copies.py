"""Which recordings are the same music, so that the events of one apply to the others.

Two recordings are copies if their fingerprints match. Two parts of one file, from different
versions of its CUE sheet, are equivalent if they overlap by more than half of the shorter one.
"""

from collections.abc import Iterable, Iterator
from sqlite3 import Connection
from typing import NamedTuple

from timbrel.storage.database.sql import JSON_VALUES_SQL, fetch_column, to_json_array

_TRANSITIVE_COPIES_SQL = """WITH RECURSIVE reached (reached_id) AS (
    {} UNION SELECT other FROM copies JOIN reached ON recording = reached_id
) SELECT reached_id FROM reached"""


class _RecordingNode(NamedTuple):
    """A recording's span in its file, in seconds, and the recordings directly related to it."""

    start: float
    stop: float
    copies: list[int]
    same_file: list[int]


class RecordingGroup:
    """All recordings that are reachable from `recording`, through copies and parts of one file."""

    def __init__(self, db: Connection, recording: int) -> None:
        self.recordings: dict[int, _RecordingNode] = {}
        stack = [recording]
        while stack:
            if (current := stack.pop()) not in self.recordings:
                node = self.recordings[current] = _load_node(db, current)
                stack += node.copies + node.same_file

    def find_equivalent_recordings(self, recording: int) -> set[int]:
        """Return the recordings whose events apply to `recording`, including itself.

        The traversal carries a time range. So a label on a whole file reaches each of its parts,
        but a label on one part never reaches the next.
        """
        equivalent: set[int] = set()
        stack = [(recording, *self.recordings[recording][:2])]
        while stack:
            current, start, stop = stack.pop()
            for part_id in (current, *self.recordings[current].same_file):
                part = self.recordings[part_id]
                overlap = max(start, part.start), min(stop, part.stop)
                min_duration = min(stop - start, part.stop - part.start)
                if part_id not in equivalent and 2 * (overlap[1] - overlap[0]) > min_duration:
                    equivalent.add(part_id)
                    for copy_id in part.copies:
                        copy = self.recordings[copy_id]
                        scale = (copy.stop - copy.start) / (part.stop - part.start)
                        bounds = [copy.start + (time - part.start) * scale for time in overlap]
                        stack.append((copy_id, bounds[0], bounds[1]))
        return equivalent


def iter_recording_groups(db: Connection, recordings: Iterable[int]) -> Iterator[RecordingGroup]:
    """Yield each group that contains any of `recordings`, once."""
    seen: set[int] = set()
    for recording in recordings:
        if recording not in seen:
            yield (group := RecordingGroup(db, recording))
            seen.update(group.recordings)


def iter_copy_sets(db: Connection, recordings: Iterable[int]) -> Iterator[list[int]]:
    """Yield the result of `get_copies` for each of `recordings`, but each set only once."""
    seen: set[int] = set()
    for recording in recordings:
        if recording not in seen:
            yield (copies := get_copies(db, recording))
            seen.update(copies)


def link_copies(db: Connection, recording: int, other: int) -> None:
    """Store that `recording` and `other` are copies."""
    db.execute("INSERT OR IGNORE INTO copies VALUES (?1, ?2), (?2, ?1)", (recording, other))


def get_copies(db: Connection, recording: int) -> list[int]:
    """Return `recording` and its direct and indirect copies."""
    return fetch_column(db, _TRANSITIVE_COPIES_SQL.format("SELECT ?"), recording)


def get_track_copies(db: Connection, track_id: int) -> list[int]:
    """Return the recording of `track_id` and its direct and indirect copies."""
    recording_query = "SELECT recording FROM tracks WHERE id = ? AND recording"
    return fetch_column(db, _TRANSITIVE_COPIES_SQL.format(recording_query), track_id)


def find_duplicate_groups(db: Connection) -> list[list[int]]:
    """Return the IDs of each group of two or more indexed tracks that are the same music."""
    recordings_query = """SELECT recording FROM copies UNION SELECT recording FROM tracks
        INDEXED BY tracks_by_recording WHERE state = 'indexed' GROUP BY 1 HAVING count(*) > 1"""
    tracks_query = f"""SELECT id FROM tracks
        WHERE recording IN {JSON_VALUES_SQL} AND +state = 'indexed' ORDER BY id"""
    copy_sets = iter_copy_sets(db, fetch_column(db, recordings_query))
    groups = (fetch_column(db, tracks_query, to_json_array(copies)) for copies in copy_sets)
    return sorted(group for group in groups if len(group) > 1)


def _load_node(db: Connection, recording: int) -> _RecordingNode:
    (_, start, stop), *other_parts = db.execute(
        """SELECT o.id, o.start, coalesce(o.stop, o.start + max(o.duration, 1), o.start + 1e6)
        FROM recordings r JOIN recordings o USING (partial_hash)
        WHERE r.id = ? AND (o.id = r.id OR o.content_hash = r.content_hash)
        ORDER BY o.id != r.id""",
        (recording,),
    ).fetchall()
    copies = fetch_column(db, "SELECT other FROM copies WHERE recording = ?", recording)
    return _RecordingNode(start, stop, copies, [row[0] for row in other_parts])
