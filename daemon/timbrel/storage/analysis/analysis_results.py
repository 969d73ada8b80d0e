"""The result of each extractor for each recording, and the vectors assembled from them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from sqlite3 import Connection
from typing import NamedTuple

import msgspec
import numpy as np

from timbrel.common.arrays import Floats
from timbrel.pipeline.excerpts import Coverage
from timbrel.pipeline.extractors import FINGERPRINT_KEY, ExtractorResult, TrackAnalysis
from timbrel.pipeline.model_file import Model
from timbrel.protocol import Kind
from timbrel.storage.catalog import recording_matches, track_facts, track_kinds
from timbrel.storage.catalog.track_states import IS_MUSIC_SQL, bump_revision, update_state
from timbrel.storage.database.migrations.outline_backlog import FINGERPRINT_METHODS
from timbrel.storage.database.sql import (
    JSON_VALUES_SQL,
    delete_rows,
    fetch_column,
    fetch_scalar,
    to_json_array,
)

_MAX_DIFFERENCES = 1500
_REVISION_BATCH_SIZE = 512
_IS_INDEXED_MUSIC_SQL = f"""EXISTS (
    SELECT 1 FROM tracks WHERE recording = r.id AND state = 'indexed' AND {IS_MUSIC_SQL}
)"""


class TrackRevision(NamedTuple):
    """A change to a track's row in the vector index."""

    revision: int
    track: int
    recording: int | None
    """None if the track is not indexed."""
    kind: Kind


def pack_vector(vector: Floats) -> bytes:
    """Encode `vector` as a float32 scale and float16 values, so that no magnitude overflows."""
    scale = np.float32(np.abs(vector).max() / 1024 or 1)
    return b"".join([scale.astype("<f4").tobytes(), (vector / scale).astype("<f2").tobytes()])


def unpack_vectors(blobs: Sequence[bytes], dimensions: int) -> Floats:
    """Decode n `blobs` from `pack_vector` into an (n, dimensions) array."""
    rows = np.frombuffer(b"".join(blobs), [("scale", "<f4"), ("values", "<f2", (dimensions,))])
    return np.asarray(rows["values"].astype(np.float32) * rows["scale"][:, None])


def get_coverages(db: Connection, recording: int) -> dict[int, int]:
    """Map extractor key to coverage for the results of `recording`."""
    query = "SELECT extractor, coverage FROM results WHERE recording = ?"
    return dict(db.execute(query, (recording,)).fetchall())


def get_result_data(db: Connection, recording: int, key: int) -> bytes | None:
    """Return the encoded result of the extractor `key` for `recording`, or None."""
    query = "SELECT data FROM results WHERE recording = ? AND extractor = ?"
    data: bytes | None = fetch_scalar(db, query, recording, key)
    return data


def get_track_fingerprint(db: Connection, track_id: int) -> bytes | None:
    """Return the fingerprint of the recording of `track_id`, or None."""
    return get_result_data(
        db, fetch_scalar(db, "SELECT recording FROM tracks WHERE id = ?", track_id), FINGERPRINT_KEY
    )


def get_summaries(db: Connection, recording: int) -> bytes | None:
    """Return the state that the first analysis pass of `recording` stored for the second."""
    data: bytes | None = fetch_scalar(
        db, "SELECT data FROM summaries WHERE recording = ?", recording
    )
    return data


def store_analysis(db: Connection, recording: int, analysis: TrackAnalysis) -> None:
    """Store `analysis` for `recording`. No result is replaced by one of lower coverage."""
    partial_hash = fetch_scalar(db, "SELECT partial_hash FROM recordings WHERE id = ?", recording)
    if partial_hash is None:
        return  # pruned during the analysis
    coverages = get_coverages(db, recording)
    new_results = {
        key: result
        for key, result in analysis.results.items()
        if coverages.get(key, 0) <= analysis.coverage
    }
    for key, result in new_results.items():
        store_result(db, recording, key, analysis.coverage, result)
    _store_differences(db, recording, partial_hash, new_results)
    db.execute("DELETE FROM summaries WHERE recording = ?", (recording,))
    if analysis.summaries is not None:
        db.execute("INSERT INTO summaries VALUES (?, ?)", (recording, analysis.summaries))
    db.execute(
        "UPDATE recordings SET decoder = ?, duration = coalesce(?, duration) WHERE id = ?",
        (analysis.decoder, analysis.duration, recording),
    )
    if analysis.duration is not None:
        db.execute(
            "UPDATE tracks SET duration = ? WHERE recording = ?", (analysis.duration, recording)
        )
    recording_matches.set_content_hash(db, [recording], analysis.content_hash)
    if fetch_scalar(
        db,
        f"SELECT 1 FROM extractors WHERE serving AND key IN {JSON_VALUES_SQL}",
        to_json_array(new_results),
    ):
        bump_revision(db, "recording = ?", recording)
    # The kind is set before the state, so that the track enters the index only once.
    track_ids = fetch_column(db, "SELECT id FROM tracks WHERE recording = ?", recording)
    for track_id in track_ids:
        track_kinds.update_track_kind(db, track_id)
    update_state(db, "recording = ?", recording)
    for track_id in track_ids:
        track_kinds.update_album_kinds(db, track_id)


def store_result(
    db: Connection, recording: int, key: int, coverage: Coverage, result: ExtractorResult
) -> None:
    """Store `result` of the extractor `key`, and the facts or the kind that it contains."""
    value = result.value
    if isinstance(value, np.ndarray):
        value = pack_vector(value)
    elif isinstance(value, dict):
        facts = dict(value)
        if "kind" in facts:
            query = "UPDATE recordings SET detected = ? WHERE id = ?"
            db.execute(query, (facts.pop("kind"), recording))
        track_facts.set_measured_facts(db, recording, facts)
        value = msgspec.msgpack.encode(value)
    db.execute("DELETE FROM results WHERE recording = ? AND extractor = ?", (recording, key))
    db.execute("INSERT INTO results VALUES (?, ?, ?, ?)", (recording, key, coverage, value))
    if key in FINGERPRINT_METHODS:
        db.execute("REPLACE INTO signatures VALUES (?, ?, NULL)", (recording, key))


def store_problem(db: Connection, recording: int, problem: str) -> None:
    """Store why `recording` cannot be analyzed, and delete its serving first-pass results."""
    db.execute(
        """DELETE FROM results WHERE recording = ? AND coverage = ?
        AND extractor IN (SELECT key FROM extractors WHERE serving)""",
        (recording, Coverage.FIRST),
    )
    db.execute("UPDATE recordings SET problem = ? WHERE id = ?", (problem, recording))
    update_state(db, "recording = ?", recording)


def outdate_other_versions(db: Connection, decoder_name: str, version: int) -> None:
    """Mark the results that `decoder_name` decoded in any other than `version` as outdated."""
    recordings = fetch_column(
        db,
        """UPDATE recordings SET decoder = NULL, finished = NULL
        WHERE rtrim(decoder, '0123456789') = ? AND decoder != ? RETURNING id""",
        f"{decoder_name} ",
        f"{decoder_name} {version}",
    )
    db.execute(
        f"UPDATE results SET coverage = 0 WHERE recording IN {JSON_VALUES_SQL}",
        (to_json_array(recordings),),
    )
    delete_rows(db, "summaries", "recording", recordings)


def get_last_revision(db: Connection) -> int:
    """Return the highest revision of any track, or 0."""
    return int(fetch_scalar(db, "SELECT max(revision) FROM tracks") or 0)


def iter_revisions(db: Connection, after_revision: int) -> Iterator[list[TrackRevision]]:
    """Yield batches of the changes after `after_revision`, in order.

    Each batch is a separate query, so that a long rebuild holds no read transaction open.
    """
    while batch := db.execute(
        """SELECT revision, id, iif(state = 'indexed', recording, NULL), coalesce(kind, 'music')
        FROM tracks WHERE revision > ? ORDER BY revision LIMIT ?""",
        (after_revision, _REVISION_BATCH_SIZE),
    ).fetchall():
        yield list(map(TrackRevision._make, batch))
        after_revision = batch[-1][0]


def load_vectors(
    db: Connection, model: Model, recordings: Iterable[int], table: str = "results"
) -> tuple[dict[int, int], Floats]:
    """Return the row of each of `recordings` that has a vector in `table`, and the (n, D) array."""
    data_by_view: dict[int, dict[int, bytes]] = {key: {} for key in model.keys}
    recordings = list(dict.fromkeys(recordings))
    query = f"""SELECT recording, extractor, data FROM {table}
        WHERE recording IN {JSON_VALUES_SQL} AND +extractor IN {JSON_VALUES_SQL}"""
    for recording, key, data in db.execute(
        query, (to_json_array(recordings), to_json_array(data_by_view))
    ).fetchall():
        data_by_view[key][recording] = data
    complete_recordings = [
        recording
        for recording in recordings
        if all(recording in view for view in data_by_view.values())
    ]
    vectors = np.empty((len(complete_recordings), model.space.bounds[-1]), np.float32)
    for key, (start, stop) in zip(model.keys, pairwise(model.space.bounds.tolist()), strict=True):
        vectors[:, start:stop] = unpack_vectors(
            [data_by_view[key][recording] for recording in complete_recordings], stop - start
        )
    return {recording: row for row, recording in enumerate(complete_recordings)}, vectors


def load_track_vectors(
    db: Connection, model: Model, track_ids: Iterable[int]
) -> tuple[list[int], Floats]:
    """Return those of `track_ids` that have a vector for `model`, and their (n, D) vectors."""
    query = "SELECT t.id, recording FROM json_each(?) CROSS JOIN tracks t ON t.id = value"
    pairs = db.execute(query, (to_json_array(track_ids),)).fetchall()
    rows, vectors = load_vectors(db, model, (recording for _, recording in pairs if recording))
    pairs = [pair for pair in pairs if pair[1] in rows]
    return [track_id for track_id, _ in pairs], vectors[[rows[recording] for _, recording in pairs]]


def sample_vectors(db: Connection, model: Model, count: int) -> Floats:
    """Return the (n, D) vectors of a deterministic sample of up to `count` music recordings."""
    query = (
        f"SELECT id FROM recordings r WHERE {_IS_INDEXED_MUSIC_SQL} ORDER BY partial_hash LIMIT ?"
    )
    return load_vectors(db, model, fetch_column(db, query, count))[1]


def load_differences(db: Connection, model: Model) -> Floats:
    """Return an (m, 2, D) array: each sampled recording's vector, and its halves' difference."""
    query = f"""SELECT id FROM differences JOIN recordings r ON id = recording
        WHERE extractor = ? AND {_IS_INDEXED_MUSIC_SQL} ORDER BY r.partial_hash"""
    rows, differences = load_vectors(
        db, model, fetch_column(db, query, model.keys[0]), "differences"
    )
    vector_rows, vectors = load_vectors(db, model, rows)
    return np.stack([vectors, differences[[rows[recording] for recording in vector_rows]]], axis=1)


def _store_differences(
    db: Connection, recording: int, partial_hash: bytes, results: dict[int, ExtractorResult]
) -> None:
    """Store the differences in `results` if `partial_hash` is among the lowest hashes.

    This gives a bounded sample that does not depend on the order of analysis.
    """
    differences = {
        key: result.difference for key, result in results.items() if result.difference is not None
    }
    query = "SELECT partial_hash FROM differences WHERE extractor = ? ORDER BY 1 LIMIT 1 OFFSET ?"
    max_hash = fetch_scalar(db, query, next(iter(differences), 0), _MAX_DIFFERENCES - 1)
    if max_hash is None or partial_hash <= max_hash:
        for key, difference in differences.items():
            query = "DELETE FROM differences WHERE extractor = ? AND partial_hash > ?"
            db.execute(query, (key, max_hash))
            row = (key, partial_hash, recording, pack_vector(difference))
            db.execute("REPLACE INTO differences VALUES (?, ?, ?, ?)", row)
