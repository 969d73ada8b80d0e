"""Named facts about tracks, such as tempo. A value in a file's tags overrides a measured one."""

from collections.abc import Iterable, Mapping, Sequence
from sqlite3 import Connection

import numpy as np

from timbrel.common.arrays import Floats
from timbrel.storage.database.sql import to_json_array

type FactValue = float | str

FACT_SCORE_NAMES = ("tempo", "major")
"""The facts that the lexicon can weigh: beats per minute, and 1 for a major key or 0 for minor."""

_COPY_MEASURED_FACTS_SQL = """INSERT OR IGNORE INTO facts SELECT t.id, name, value, 0
    FROM tracks t JOIN measured_facts USING (recording)"""


def set_file_facts(db: Connection, track_id: int, facts: Iterable[tuple[str, FactValue]]) -> None:
    """Store `facts`, the (name, value) pairs in the tags of the file of `track_id`."""
    db.execute("DELETE FROM facts WHERE track = ?", (track_id,))
    db.executemany("INSERT INTO facts VALUES (?, ?, ?, 1)", [(track_id, *fact) for fact in facts])
    db.execute(f"{_COPY_MEASURED_FACTS_SQL} WHERE t.id = ?", (track_id,))


def set_measured_facts(
    db: Connection, recording: int, facts: Mapping[str, FactValue | None]
) -> None:
    """Store the `facts` that were measured on `recording`. A value of None removes that fact."""
    for name, value in facts.items():
        key = (recording, name)
        db.execute("DELETE FROM measured_facts WHERE recording = ? AND name = ?", key)
        db.execute(
            """DELETE FROM facts WHERE track IN (SELECT id FROM tracks WHERE recording = ?)
            AND name = ? AND NOT stated""",
            key,
        )
        if value is not None:
            db.execute("INSERT INTO measured_facts VALUES (?, ?, ?)", (*key, value))
    db.execute(f"{_COPY_MEASURED_FACTS_SQL} WHERE recording = ?", (recording,))


def load_fact_scores(db: Connection, track_ids: Sequence[int]) -> Floats:
    """Return the (n, 2) `FACT_SCORE_NAMES` of `track_ids`, which are NaN where unknown."""
    query = """SELECT (SELECT value FROM facts WHERE track = t.value AND name = 'bpm'),
        (SELECT value LIKE '%B' FROM facts WHERE track = t.value AND name = 'camelot')
        FROM json_each(?) t"""
    rows = db.execute(query, (to_json_array(track_ids),)).fetchall()
    return np.array(rows, np.float32).reshape(-1, len(FACT_SCORE_NAMES))


def get_fact_values(db: Connection, name: str) -> tuple[list[int], list[FactValue]]:
    """Return the IDs of the tracks that have the fact `name`, and their values in that order."""
    rows = db.execute("SELECT track, value FROM facts WHERE name = ?", (name,)).fetchall()
    return [row[0] for row in rows], [row[1] for row in rows]
