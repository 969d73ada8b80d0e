"""An immutable Annoy forest with a nearest-neighbor graph, which together find candidate rows.

The forest alone needs thousands of distance computations for a recall of 0.95. A few steps of beam
search on the graph reach that with a tenth of them.
"""

from pathlib import Path

import numpy as np
from annoy import AnnoyIndex

from timbrel.common.arrays import Floats, Ints

_TREE_COUNT = 12
_NEIGHBOR_COUNT = 24
_BUILD_SEARCH_K = 1000
_MIN_SEARCH_K = 4000
_BEAM_STEPS = 3
_SENTINEL_ROW = np.array([-1], np.int32)
_MIN_GRAPH_BEAM_WIDTH = 36
_MIN_FOREST_BEAM_WIDTH = 100
_MAX_GRAPH_ONLY_ROWS = 120_000
"""With more rows, a beam that starts from a row's stored neighbors has a recall below 0.95."""


class Forest:
    """A memory-mapped forest over rows 0 to `size` − 1, with their (size, m) `neighbors`."""

    def __init__(self, path: Path, neighbors: Ints, dimensions: int) -> None:
        self._annoy = AnnoyIndex(dimensions, "angular")
        self._annoy.load(str(path))
        self._neighbors = neighbors
        self.size = len(neighbors)

    def find_candidates(self, points: Floats, point: Floats, count: int, row: int | None) -> Ints:
        """Return rows of the (n, d) `points` that likely include the `count` nearest to `point`.

        `row` is the row of `point`, if it is one of `points`.
        """
        count = max(count, _MIN_GRAPH_BEAM_WIDTH)
        beam = self._neighbors[row] if row is not None and row < self.size else _SENTINEL_ROW[:0]
        if not len(beam) or count > 2 * _NEIGHBOR_COUNT or self.size > _MAX_GRAPH_ONLY_ROWS:
            # Annoy's default `search_k` reads about one leaf, and misses half of the neighbors.
            count = max(count, _MIN_FOREST_BEAM_WIDTH, round(self.size**0.5 / 4))
            search_k = max(_MIN_SEARCH_K, round(16 * self.size**0.5), 2 * count * _TREE_COUNT)
            beam = np.append(beam, self._annoy.get_nns_by_vector(point.tolist(), count, search_k))
        for _ in range(_BEAM_STEPS):
            rows = np.concatenate([_SENTINEL_ROW, beam, self._neighbors.take(beam, axis=0).ravel()])
            rows.sort()
            rows = rows[1:][rows[1:] != rows[:-1]]  # `np.unique` takes five times as long
            order = (points.take(rows, axis=0) @ point).argsort()
            beam = rows[order[-count:]]
        # Extra rows are returned because this order ignores the hubness correction.
        return np.asarray(rows[order[-2 * count :]])


def build_forest(points: Floats, path: Path) -> Ints:
    """Save a deterministic forest over (n, d) `points` to `path`. Return the (n, m) neighbors."""
    annoy = _build_annoy_index(points, _TREE_COUNT)
    annoy.save(str(path))
    neighbors = np.empty((len(points), _NEIGHBOR_COUNT), np.int32)
    for row in range(len(points)):
        nearest = annoy.get_nns_by_item(row, _NEIGHBOR_COUNT, _BUILD_SEARCH_K)
        neighbors[row] = nearest + [row] * (_NEIGHBOR_COUNT - len(nearest))
    return neighbors


def check_annoy() -> bool:
    """Return whether Annoy finds the true neighbors. Its builds by some compilers do not."""
    points = np.random.default_rng(0).normal(size=(200, 4))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    nearest = _build_annoy_index(points, 3).get_nns_by_vector(points[0].tolist(), 5, 300)
    return len(set(nearest) & set(np.argsort(-points @ points[0])[:5].tolist())) >= 4


def _build_annoy_index(points: Floats, tree_count: int) -> AnnoyIndex:
    annoy = AnnoyIndex(points.shape[1], "angular")
    annoy.set_seed(1)
    for row in reversed(range(len(points))):  # the last row first, so that Annoy allocates once
        annoy.add_item(row, points[row].tolist())
    annoy.build(tree_count, n_jobs=1)
    return annoy
