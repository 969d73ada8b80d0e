"""What remains of format 1's fingerprint, the outline.

A labeled recording whose file was deleted before the upgrade has only an outline, and cannot be
fingerprinted again. Its possible copies get an outline too, so that its labels can reach them.
"""

from sqlite3 import Connection

from timbrel.formats.exports import RecordingIdentity
from timbrel.pipeline import fingerprint, outline
from timbrel.pipeline.excerpts import Coverage
from timbrel.pipeline.extractors import FINGERPRINT_KEY, OUTLINE_KEY
from timbrel.storage.database.sql import fetch_column_unordered

FINGERPRINT_METHODS = {FINGERPRINT_KEY: fingerprint, OUTLINE_KEY: outline}
"""By extractor key, the module that compares its results. The current method is first."""


def get_fingerprint_extractor(audio: RecordingIdentity) -> tuple[int, Coverage]:
    """Return the extractor key and coverage with which to store the fingerprint of `audio`."""
    return (OUTLINE_KEY, Coverage.WHOLE) if audio.is_outline else (FINGERPRINT_KEY, Coverage.FIRST)


def find_recordings_needing_outline(db: Connection) -> set[int]:
    """Return the recordings without an outline that may be copies of one with only an outline."""
    has_signature = "EXISTS (SELECT 1 FROM signatures WHERE recording = {} AND extractor = {})"
    query = f"""SELECT t.recording FROM recordings r CROSS JOIN tracks t
        ON t.duration BETWEEN r.duration - ?1 AND r.duration + ?1
        WHERE r.id IN (SELECT recording FROM events)
        AND NOT {has_signature.format("r.id", FINGERPRINT_KEY)}
        AND {has_signature.format("r.id", OUTLINE_KEY)}
        AND NOT EXISTS (SELECT 1 FROM tracks WHERE recording = r.id AND state = 'indexed')
        AND +t.state = 'indexed' AND NOT {has_signature.format("t.recording", OUTLINE_KEY)}
        AND (SELECT problem FROM recordings WHERE id = t.recording) IS NULL"""
    return set(fetch_column_unordered(db, query, fingerprint.MAX_DURATION_DIFFERENCE_SECONDS))
