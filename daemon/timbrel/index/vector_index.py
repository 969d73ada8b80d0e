"""The indexed tracks at one revision: an immutable forest, rows added since, and tombstones."""

from collections.abc import Collection, Sequence
from copy import replace
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from timbrel.common.arrays import Floats, Ints, Mask
from timbrel.index.forest import Forest
from timbrel.learning.search_space import DIMENSIONS, SearchSpace
from timbrel.learning.sign_bits import compute_sign_bits
from timbrel.pipeline.model_file import Model
from timbrel.protocol import KINDS, Kind
from timbrel.storage.analysis import analysis_results
from timbrel.storage.catalog.track_facts import FACT_SCORE_NAMES, load_fact_scores
from timbrel.storage.database import Connection

LOGIT_STEPS = 12
"""The number of quantization steps in one unit of a pretrained tag's log-odds."""
_GATHER_CHUNK_ROWS = 512
_NEVER_REMOVED = np.iinfo(np.int64).max
Rows = slice | Ints


class IndexTable(NamedTuple):
    """One row for each version of each track, in order of revision."""

    tracks: Ints
    points: Floats
    """(n, DIMENSIONS)"""
    hubness: Floats
    """(n, 2)"""
    signs: Ints
    """(n, 2): 128 bits, from which the angle between two points can be estimated."""
    descriptors: Floats
    """(n, m): the measurements that the model has words for, and then `FACT_SCORE_NAMES`."""
    pretrained: Ints
    """(n, t): the log-odds of the model's `score_names`, in signed bytes."""
    kinds: Ints
    """Indices into `KINDS`, so that music is 0."""

    def take(self, rows: Rows | Mask) -> IndexTable:
        """Return a table of `rows`."""
        return IndexTable(*(column[rows] for column in self))


class _SharedBuffers(NamedTuple):
    """Arrays with spare capacity, which an index shares with its later versions.

    A later version writes only beyond the rows or the revision that an earlier version reads.
    """

    table: IndexTable
    removed: Ints
    """The revision at which each row became a tombstone."""
    previous: Ints
    """The row that each row's track had before, or −1."""
    latest: Ints
    """Each track's last row, by track ID, or −1."""

    @classmethod
    def allocate(cls, table: IndexTable, row_capacity: int, id_capacity: int) -> _SharedBuffers:
        """Return buffers that hold `table`, for `row_capacity` rows and `id_capacity` IDs."""
        # Pages that are never written to take no memory.
        # A query reads a few of the pretrained tags for all rows, so each tag is contiguous.
        columns = [
            np.empty(
                (row_capacity, *column.shape[1:]),
                column.dtype,
                order="F" if column is table.pretrained else "C",
            )
            for column in table
        ]
        for column, values in zip(columns, table, strict=True):
            column[: len(values)] = values
        latest = np.full(id_capacity, -1, np.int32)
        latest[table.tracks] = np.arange(len(table.tracks))
        removed, previous = (
            np.full(row_capacity, _NEVER_REMOVED),
            np.full(row_capacity, -1, np.int32),
        )
        return cls(IndexTable(*columns), removed, previous, latest)


@dataclass(frozen=True, eq=False)
class VectorIndex:
    """An immutable index. `apply_revisions` returns the next; call it only on the newest."""

    model_id: int
    model: Model
    space: SearchSpace
    forest: Forest | None
    revision: int
    table: IndexTable
    count: int
    """The number of live rows."""
    saved_count: int
    """The number of rows that were loaded from a saved index."""
    _buffers: _SharedBuffers

    @classmethod
    def create(
        cls,
        model_id: int,
        model: Model,
        space: SearchSpace,
        table: IndexTable | None = None,
        revision: int = 0,
        forest: Forest | None = None,
    ) -> VectorIndex:
        """Return an index of `table`, which has no tombstones, or with None an empty index."""
        pooled, facts = (
            np.empty((0, len(columns)), np.float32) for columns in (space.centre, FACT_SCORE_NAMES)
        )
        table = table or _build_table(model, space, [], pooled, facts)
        size = len(table.tracks)
        buffers = _SharedBuffers.allocate(table, 2 * size, int(table.tracks.max(initial=0)) + 1)
        return cls(
            model_id,
            model,
            space,
            forest,
            revision,
            buffers.table.take(slice(size)),
            size,
            size,
            buffers,
        )

    @property
    def size(self) -> int:
        """The number of rows, tombstones included."""
        return len(self.table.tracks)

    @property
    def uncompacted_count(self) -> int:
        """The number of tombstones, and of rows that were added since the index was saved."""
        return 2 * self.size - self.count - self.saved_count

    def get_live_mask(self, rows: Rows = slice(None), kinds: Collection[Kind] = KINDS) -> Mask:
        """Return the mask of those `rows` that are not tombstones and are of one of `kinds`."""
        is_kind_included = np.array([kind in kinds for kind in KINDS])
        is_live = self._buffers.removed[: self.size][rows] > self.revision
        return np.asarray(is_live & is_kind_included.take(self.table.kinds[rows]))

    def find_rows(self, track_ids: Sequence[int] | Ints) -> Ints:
        """Return the live row of each of `track_ids`, or −1."""
        rows = self._find_last_rows(np.asarray(track_ids, np.int64))
        return (
            np.where(self._buffers.removed[rows] > self.revision, rows, -1) if self.size else rows
        )

    def find_live_rows(self, track_ids: Sequence[int] | Ints) -> Ints:
        """Return the live rows of those `track_ids` that have one."""
        rows = self.find_rows(track_ids)
        return np.asarray(rows[rows >= 0])

    def sample_rows(self, count: int, kinds: Collection[Kind] = KINDS[:1]) -> Ints:
        """Return up to `count` evenly spaced live rows that are of one of `kinds`."""
        rows = np.arange(min(self.size, count)) * self.size // max(1, min(self.size, count))
        return np.asarray(rows[self.get_live_mask(rows, kinds)])

    def project(self, rows: Rows, direction: Floats) -> Floats:
        """Return the dot product of the point in each of `rows` with the vector `direction`."""
        points = self.table.points
        if isinstance(rows, slice) or len(rows) <= _GATHER_CHUNK_ROWS:
            return np.asarray(points[rows] @ direction)
        # In chunks, so that the gathered points stay in the CPU cache.
        chunks = (
            rows[start : start + _GATHER_CHUNK_ROWS]
            for start in range(0, len(rows), _GATHER_CHUNK_ROWS)
        )
        return np.concatenate([points.take(chunk, axis=0) @ direction for chunk in chunks])

    def apply_revisions(self, db: Connection) -> VectorIndex:
        """Return an index that includes the changes in `db` since `revision`."""
        index = self
        for batch in analysis_results.iter_revisions(db, self.revision):
            rows, vectors = analysis_results.load_vectors(
                db, self.model, (change.recording for change in batch if change.recording)
            )
            indexed_changes = [change for change in batch if change.recording in rows]
            pooled = vectors[[rows[change.recording or 0] for change in indexed_changes]]
            facts = load_fact_scores(db, [change.track for change in indexed_changes])
            index = index._apply_batch(
                batch, _build_table(self.model, self.space, indexed_changes, pooled, facts)
            )
        return index

    def find_changes_since(self, earlier: VectorIndex) -> tuple[list[int], list[int]]:
        """Return the IDs of the tracks added since the version `earlier`, and of those removed."""
        if self is earlier:
            return [], []
        added = self.table.tracks[earlier.size :][self.get_live_mask(slice(earlier.size, None))]
        added_ids, removed_ids = added[earlier.find_rows(added) < 0], added[:0]
        if self.count != earlier.count + len(added_ids):
            removed_ids = earlier.table.tracks[
                earlier.get_live_mask() & ~self.get_live_mask(slice(earlier.size))
            ]
        return added_ids.tolist(), removed_ids[self.find_rows(removed_ids) < 0].tolist()

    def _find_last_rows(self, track_ids: Ints) -> Ints:
        """Return the last row, live or not, that each of `track_ids` has in this version, or −1."""
        latest = self._buffers.latest
        rows = np.where(track_ids < len(latest), latest.take(track_ids, mode="clip"), -1)
        while (is_newer := rows >= self.size).any():
            rows[is_newer] = self._buffers.previous[rows[is_newer]]
        return rows

    def _apply_batch(
        self, batch: Sequence[analysis_results.TrackRevision], added: IndexTable
    ) -> VectorIndex:
        """Return the next version, in which `added` replaces the rows of the tracks in `batch`."""
        track_ids = np.array([change.track for change in batch])
        replaced_rows, previous = self.find_live_rows(track_ids), self._find_last_rows(added.tracks)
        buffers, start, stop = self._buffers, self.size, self.size + len(added.tracks)
        if stop > len(buffers.removed) or track_ids.max() >= len(buffers.latest):
            id_capacity = max(len(buffers.latest), 2 * int(track_ids.max()) + 1)
            if stop > len(buffers.removed):
                buffers = _SharedBuffers.allocate(self.table, 2 * stop, id_capacity)
                buffers.removed[:start] = self._buffers.removed[:start]
            else:
                buffers = buffers._replace(
                    latest=np.pad(
                        buffers.latest, (0, id_capacity - len(buffers.latest)), constant_values=-1
                    ),
                )
        for column, values in zip(buffers.table, added, strict=True):
            column[start:stop] = values
        buffers.previous[start:stop], buffers.removed[replaced_rows] = previous, batch[-1].revision
        buffers.latest[added.tracks] = np.arange(start, stop)
        table = buffers.table.take(slice(stop))
        count = self.count + stop - start - len(replaced_rows)
        return replace(
            self, revision=batch[-1].revision, table=table, count=count, _buffers=buffers
        )


def _build_table(
    model: Model,
    space: SearchSpace,
    changes: Sequence[analysis_results.TrackRevision],
    pooled: Floats,
    facts: Floats,
) -> IndexTable:
    """Return the rows for n `changes`, from their (n, D) vectors `pooled` and their `facts`."""
    points = space.embed(pooled) if changes else np.empty((0, DIMENSIONS), np.float32)
    probabilities = model.get_tag_probabilities(pooled).clip(1e-4, 1 - 1e-4)
    return IndexTable(
        np.array([change.track for change in changes], np.int64),
        points,
        space.compute_hubness(points),
        compute_sign_bits(points),
        np.hstack([pooled[:, [index for _, _, index in model.manifest.words]], facts]),
        np.rint(LOGIT_STEPS * np.log(probabilities / (1 - probabilities))).astype(np.int8),
        np.array([KINDS.index(change.kind) for change in changes], np.uint8),
    )
