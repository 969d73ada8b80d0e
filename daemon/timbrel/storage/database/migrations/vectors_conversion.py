"""The conversion of format 3's vectors and outlines to format 4's results for each extractor."""

from itertools import pairwise
from sqlite3 import Connection

from timbrel.pipeline.extractors import OUTLINE_KEY
from timbrel.pipeline.model_file import Model

_SCALE_BYTES, _VALUE_BYTES = 4, 2


def split_vectors(db: Connection) -> None:
    """Split each stored vector into one result for each view of its model."""
    for model_id, model_data in db.execute("SELECT id, data FROM models").fetchall():
        model = Model(model_data)
        offsets = (_SCALE_BYTES + _VALUE_BYTES * model.space.bounds).tolist()
        byte_ranges = dict(zip(model.keys, pairwise(offsets), strict=True))
        db.executemany(
            """INSERT INTO extractors SELECT ?, value = ?, NULL FROM settings WHERE key = 'model'
            ON CONFLICT DO UPDATE SET serving = serving OR excluded.serving""",
            [(key, model_id) for key in byte_ranges],
        )
        # Coverage 3 is the whole track, and 1 the first excerpts.
        query = "SELECT recording, iif(whole, 3, 1), data FROM vectors WHERE model = ?"
        db.executemany(
            """INSERT INTO results SELECT ?1, ?2, ?3, ?4
            WHERE NOT EXISTS (SELECT 1 FROM results WHERE recording = ?1 AND extractor = ?2)""",
            (
                (recording, key, coverage, _slice_vector(data, *byte_range))
                for recording, coverage, data in db.execute(query, (model_id,))
                for key, byte_range in byte_ranges.items()
            ),
        )
        query = "SELECT sketch, recording, data FROM drifts WHERE model = ?"
        db.executemany(
            "INSERT OR IGNORE INTO differences VALUES (?, ?, ?, ?)",
            (
                (key, partial_hash, recording, _slice_vector(data, *byte_range))
                for partial_hash, recording, data in db.execute(query, (model_id,))
                for key, byte_range in byte_ranges.items()
            ),
        )
    db.executescript(
        f"""INSERT INTO results SELECT recording, {OUTLINE_KEY}, 3, data FROM contours;
        INSERT INTO signatures SELECT recording, {OUTLINE_KEY}, NULL FROM contours;
        DROP TABLE vectors; DROP TABLE drifts; DROP TABLE contours;"""
    )


def _slice_vector(packed: bytes, start: int, stop: int) -> bytes:
    """Return the scale of the vector `packed`, followed by its bytes from `start` to `stop`."""
    return packed[:_SCALE_BYTES] + packed[start:stop]
