"""Orderings of the index's rows: by similarity to seeds, by given scores, and by two at once."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple, override

import numpy as np

from timbrel.common.arrays import Floats, Ints
from timbrel.index.vector_index import Rows, VectorIndex
from timbrel.learning.linear_algebra import argsort_top_k, normalize_rows
from timbrel.learning.search_space import closeness_to_score, compute_closeness
from timbrel.learning.sign_bits import SIGN_BIT_COUNT, count_matching_bits

_MAX_FOREST_CANDIDATES = 3000
_UNLIKE_WEIGHT = 0.5
_SAMPLED_CANDIDATE_COUNT = 8
_ROUNDING_MARGIN = np.float32(1e-5)
_SHORTLIST_FACTOR, _MIN_SHORTLIST_SIZE = 10, 800
_SIMILARITY_EXPONENT = 3
"""Similarity scores only from 0.5 to 1 among the tracks that matter, and a tag from 0.1 to 0.9."""
_CENTER_SAMPLE_SIZE = 200
_MIN_CLUSTER_COSINE = 0.6
_MAX_CLUSTERS = 8


class Candidates(NamedTuple):
    """Rows that are worth ranking."""

    rows: Ints
    bound: float
    """No other row has a higher key. With the forest, that is only very likely."""


class Ranking(ABC):
    """An ordering of the rows of an index."""

    is_approximate = False
    """Whether `find_candidates` and `shortlist_rows` may miss some of the best rows."""

    @abstractmethod
    def compute_keys(self, rows: Rows) -> Floats:
        """Return the sort keys of `rows`: higher is better, and −inf excludes a row."""

    def to_scores(self, keys: Floats) -> Floats:
        """Convert `keys` to scores from 0 to 1."""
        return keys

    @cached_property
    def upper_bounds(self) -> Floats:
        """For every row, a value that its key does not exceed."""
        return self.compute_keys(slice(None)) + _ROUNDING_MARGIN

    def estimate_keys(self, rows: Rows) -> Floats:
        """Return values that are cheap to compute, and order `rows` roughly as their keys do."""
        return np.asarray(self.upper_bounds[rows])

    def find_candidates(self, count: int) -> Candidates:
        """Return about the best `count` rows, with less work than computing all keys."""
        return select_top_candidates(self.upper_bounds, count)

    def shortlist_rows(self, rows: Rows, count: int) -> Rows:
        """Return a subset of `rows` that very likely includes their best `count`."""
        size = _SHORTLIST_FACTOR * count + _MIN_SHORTLIST_SIZE
        if not self.is_approximate or (not isinstance(rows, slice) and len(rows) < 2 * size):
            return rows
        indices = select_top_candidates(self.estimate_keys(rows), size).rows
        return indices if isinstance(rows, slice) else rows[indices]


def select_top_candidates(values: Floats, count: int) -> Candidates:
    """Return the indices of about the `count` highest `values`, and a bound on the others.

    The threshold comes from a sample, which is several times as fast as partitioning all values.
    """
    if count >= len(values):
        return Candidates(np.arange(len(values)), -np.inf)
    step = count // _SAMPLED_CANDIDATE_COUNT | 1
    sample = values[::step].astype(np.float32)
    rank = max(0, len(sample) - 1 - count // step)
    threshold = np.partition(sample, rank)[rank].astype(values.dtype)
    return Candidates(np.flatnonzero(values >= threshold), float(threshold))


class SimilarityRanking(Ranking):
    """Ranks by closeness to the centroid of `seeds`, moved away from that of `unlike`."""

    def __init__(
        self,
        index: VectorIndex,
        seeds: Floats,
        unlike: Floats | None = None,
        row: int | None = None,
    ) -> None:
        """`row` is that of the seed, if it is a single track of the library."""
        self._index, self._table, self._row = index, index.table, row
        self.is_approximate = index.forest is not None
        if unlike is not None and len(unlike):
            offset = np.float32(_UNLIKE_WEIGHT) * normalize_rows(unlike.mean(axis=0))
            seeds, self._row = (normalize_rows(seeds.mean(axis=0)) - offset)[None], None
        if self._row is None:
            self._point = normalize_rows(seeds.mean(axis=0))
            self._hubness = index.space.compute_hubness(self._point[None])
        else:
            self._point, self._hubness = seeds[0], index.table.hubness[self._row, None]

    @override
    def compute_keys(self, rows: Rows) -> Floats:
        cosines = self._index.project(rows, self._point)[None]
        return np.asarray(compute_closeness(cosines, self._hubness, self._table.hubness[rows])[0])

    @override
    def to_scores(self, keys: Floats) -> Floats:
        return closeness_to_score(keys)

    @override
    def find_candidates(self, count: int) -> Candidates:
        forest, points = self._index.forest, self._table.points
        if forest is None or count > _MAX_FOREST_CANDIDATES:
            return super().find_candidates(count)
        rows = forest.find_candidates(points, self._point, count, self._row)
        if forest.size < len(points):
            delta_cosines = points[forest.size :] @ self._point
            # Only those that could displace one of the forest's, which are in ascending order.
            near = np.flatnonzero(delta_cosines >= points[rows[0]] @ self._point)
            if len(near):
                cosines = np.append(self._index.project(rows, self._point), delta_cosines[near])
                rows = np.append(rows, forest.size + near)[argsort_top_k(cosines, len(rows))]
        return Candidates(rows, -np.inf)

    @override
    def estimate_keys(self, rows: Rows) -> Ints:
        """Return how many sign bits `rows` share with the seeds. This reads 1/32 of a scan."""
        signs = self._table.signs
        selected = signs[rows] if isinstance(rows, slice) else signs.take(rows, 0)
        return count_matching_bits(selected, self._point)

    def estimate_scores_by_bit_count(self) -> Floats:
        """Return the score that each number of shared sign bits suggests."""
        cosines = np.cos(np.linspace(np.pi, 0, SIGN_BIT_COUNT + 1, dtype=np.float32))
        return self.to_scores(compute_closeness(cosines[None], self._hubness, self._hubness)[0])


class FixedRanking(Ranking):
    """Ranks `rows` by the given `scores`, and excludes the other rows of an index of `size`."""

    def __init__(self, size: int, rows: Ints, scores: Floats) -> None:
        self.upper_bounds = np.full(size, -np.inf, np.float32)
        self.upper_bounds[rows] = scores

    @override
    def compute_keys(self, rows: Rows) -> Floats:
        return np.asarray(self.upper_bounds[rows])


class CombinedRanking(Ranking):
    """Ranks by a geometric mean of the scores for `similarity` and for `tags`, weighted 3 to 1."""

    def __init__(self, similarity: SimilarityRanking, tags: Ranking) -> None:
        self._parts = self._similarity, self._tags = similarity, tags
        self.is_approximate = similarity.is_approximate

    @override
    def compute_keys(self, rows: Rows) -> Floats:
        similarity, tags = (part.to_scores(part.compute_keys(rows)) for part in self._parts)
        return np.where(similarity * tags > 0, similarity**_SIMILARITY_EXPONENT * tags, -np.inf)

    @override
    def to_scores(self, keys: Floats) -> Floats:
        return np.asarray(keys ** (1 / (_SIMILARITY_EXPONENT + 1)))

    @cached_property
    @override
    def upper_bounds(self) -> Floats:
        similarity, tags = (part.to_scores(part.upper_bounds) for part in self._parts)
        return np.asarray(similarity**_SIMILARITY_EXPONENT * tags, np.float32) + _ROUNDING_MARGIN

    @override
    def find_candidates(self, count: int) -> Candidates:
        if self.is_approximate:
            return Candidates(np.asarray(self.shortlist_rows(slice(None), count)), -np.inf)
        return super().find_candidates(count)

    @override
    def estimate_keys(self, rows: Rows) -> Floats:
        by_bit_count = self._similarity.estimate_scores_by_bit_count() ** _SIMILARITY_EXPONENT
        similarity = by_bit_count.astype(np.float32).take(self._similarity.estimate_keys(rows))
        return np.asarray(similarity * self._tags.to_scores(self._tags.upper_bounds[rows]))


def cluster_seeds(index: VectorIndex, seeds: Floats) -> list[list[int]]:
    """Group the indices of similar (n, d) `seeds`. The centroid of dissimilar ones is near none."""
    # In a starter space, all of a small library may lie to one side of the origin.
    sample = index.table.points[index.sample_rows(_CENTER_SAMPLE_SIZE)]
    seeds = seeds - sample.sum(axis=0) / (len(sample) + 1)
    clusters: list[list[int]] = []
    sums = np.zeros((_MAX_CLUSTERS, seeds.shape[1]), np.float32)
    for seed_index, seed in enumerate(normalize_rows(seeds)):
        cosines = normalize_rows(sums[: len(clusters)]) @ seed
        if cosines.max(initial=-1) < _MIN_CLUSTER_COSINE and len(clusters) < _MAX_CLUSTERS:
            nearest, clusters = len(clusters), [*clusters, []]
        else:
            nearest = int(cosines.argmax())
        clusters[nearest].append(seed_index)
        sums[nearest] += seed
    return clusters
