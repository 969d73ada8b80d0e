"""Comparing each new fingerprint with those of similar signature, and linking the copies."""

from collections import defaultdict
from itertools import islice
from sqlite3 import Connection

import numpy as np

from timbrel.pipeline.fingerprint import MAX_DURATION_DIFFERENCE_SECONDS, SIGNATURE_BYTES
from timbrel.storage.analysis.analysis_results import get_result_data
from timbrel.storage.catalog import recording_copies
from timbrel.storage.database.migrations.outline_backlog import FINGERPRINT_METHODS
from timbrel.storage.database.sql import fetch_scalar
from timbrel.storage.user_data import resolved_labels

_ENTRY_DTYPE = np.dtype(
    [("recording", "i8"), ("duration", "f8"), ("bits", "u8", SIGNATURE_BYTES // 8)]
)
_MAX_HAMMING_DISTANCE = 38
_MAX_MISMATCHES, _MAX_COMPARISONS = 6, 24
_MAX_RELATIVE_DURATION_DIFFERENCE = 0.7
"""As a fraction of the shorter duration, so that a short sound is no copy of a longer one."""
_SIGNATURES_SQL = """SELECT recording, extractor, coalesce(duration, 0), signature
    FROM signatures s CROSS JOIN recordings r ON r.id = s.recording"""


def has_uncompared_fingerprints(db: Connection) -> bool:
    """Return whether any fingerprint has yet to be compared."""
    return bool(fetch_scalar(db, "SELECT 1 FROM signatures WHERE signature IS NULL LIMIT 1"))


def _are_parts_of_one_file(db: Connection, first: int, second: int) -> bool:
    """Return whether the recordings `first` and `second` are different spans of one file.

    These are related by their overlap and never as copies, though one may be nearly the whole file.
    """
    query = """SELECT 1 FROM recordings a JOIN recordings b USING (partial_hash, content_hash)
        WHERE a.id = ? AND b.id = ? AND (a.start, a.stop) IS NOT (b.start, b.stop)"""
    return bool(fetch_scalar(db, query, first, second))


class CopyDetector:
    """Holds the signatures in memory, in buckets by duration. Only the writing thread uses it."""

    def __init__(self) -> None:
        self._buckets: dict[tuple[int, int], bytearray] = defaultdict(bytearray)
        """By extractor key and duration step, an array of `_ENTRY_DTYPE`."""
        self._is_loaded = False

    def compare_fingerprints(self, db: Connection, count: int) -> None:
        """Compare up to `count` new fingerprints, and refresh the labels of any copies."""
        query = f"{_SIGNATURES_SQL} WHERE signature IS NULL LIMIT ?"
        linked_recordings = []
        for recording, key, duration, _ in db.execute(query, (count,)).fetchall():
            method, data = FINGERPRINT_METHODS[key], get_result_data(db, recording, key) or b""
            signature = method.get_signature(data)
            # Pruned recordings stay in memory, and must not count toward the limits.
            candidates = (
                (other, other_data)
                for other in self._find_candidates(db, key, duration, signature)
                if other != recording and (other_data := get_result_data(db, other, key))
            )
            mismatch_count = 0
            for other, other_data in islice(candidates, _MAX_COMPARISONS):
                is_match = method.is_same_recording(data, other_data)
                if is_match and not _are_parts_of_one_file(db, recording, other):
                    recording_copies.link_copies(db, recording, other)
                    linked_recordings.append(recording)
                elif (mismatch_count := mismatch_count + 1) == _MAX_MISMATCHES:
                    break
            self._add_signature(recording, key, duration, signature)
            db.execute(
                "UPDATE signatures SET signature = ? WHERE recording = ? AND extractor = ?",
                (signature, recording, key),
            )
        resolved_labels.refresh_recordings(db, linked_recordings)

    def _find_candidates(
        self, db: Connection, key: int, duration: float, signature: bytes
    ) -> list[int]:
        """Return the recordings that are close to `duration` and `signature`, the closest first."""
        if not self._is_loaded:
            for row in db.execute(f"{_SIGNATURES_SQL} WHERE signature IS NOT NULL"):
                self._add_signature(*row)
            self._is_loaded = True
        candidates: list[tuple[int, int]] = []
        for offset in (-1, 0, 1):
            bucket = self._buckets[key, int(duration / MAX_DURATION_DIFFERENCE_SECONDS) + offset]
            entries = np.frombuffer(bucket, _ENTRY_DTYPE)
            first, second = np.bitwise_count(entries["bits"] ^ np.frombuffer(signature, "u8")).T
            rows = np.flatnonzero((distances := first + second) <= _MAX_HAMMING_DISTANCE)
            durations = entries["duration"][rows]
            tolerances = np.minimum(
                MAX_DURATION_DIFFERENCE_SECONDS,
                _MAX_RELATIVE_DURATION_DIFFERENCE * np.minimum(durations, duration),
            )
            rows = rows[np.abs(durations - duration) <= tolerances]
            recordings = entries["recording"][rows].tolist()
            candidates += zip(distances[rows].tolist(), recordings, strict=True)
        return list(dict.fromkeys(recording for _, recording in sorted(candidates)))

    def _add_signature(self, recording: int, key: int, duration: float, signature: bytes) -> None:
        entry = np.array((recording, duration, np.frombuffer(signature, "u8")), _ENTRY_DTYPE)
        self._buckets[key, int(duration / MAX_DURATION_DIFFERENCE_SECONDS)] += entry.tobytes()
