"""A 2-D map of the search space: t-SNE positions landmarks, and other points are interpolated."""

from typing import NamedTuple

import numpy as np

from timbrel.common.arrays import Floats

MAX_LANDMARKS = 1000
_TEMPERATURE = 0.03
_MIN_TSNE_POINTS = 8
_BATCH_SIZE = 2048


class MapLayout(NamedTuple):
    """Landmarks: (m, d) points, and their (m, 2) positions from about −1 to 1."""

    points: Floats
    positions: Floats
    jitter: Floats
    """(d, 2) projection of a point's offset from its nearest landmark, to separate such points."""

    def needs_more_landmarks(self, track_count: int) -> bool:
        """Return whether the layout has too few landmarks for `track_count` tracks."""
        return len(self.points) < 0.7 * min(track_count, MAX_LANDMARKS)

    def project_points(self, points: Floats) -> Floats:
        """Return the (n, 2) map positions of the (n, d) `points`."""
        positions = np.empty((len(points), 2), np.float32)
        for start in range(0, len(points), _BATCH_SIZE):
            rows = points[start : start + _BATCH_SIZE]
            cosines = rows @ self.points.T
            nearest = cosines.argmax(axis=1)
            cosines -= cosines[np.arange(len(rows)), nearest][:, None]
            weights = np.exp(np.maximum(cosines / np.float32(_TEMPERATURE), -30))
            interpolated = weights @ self.positions / weights.sum(axis=1, keepdims=True)
            positions[start : start + _BATCH_SIZE] = (
                interpolated + (rows - self.points[nearest]) @ self.jitter
            )
        return positions


def fit_layout(_: object, points: Floats) -> MapLayout:
    """Fit a layout to (m, d) landmark `points`, m ≥ 1. This worker job ignores its context."""
    from sklearn.manifold import TSNE

    directions = np.random.default_rng(0).normal(size=(points.shape[1], 2)).astype(np.float32)
    positions = points @ directions
    if len(np.unique(points, axis=0)) >= _MIN_TSNE_POINTS:
        # The default learning rate is at least 50, which overshoots when there are few points.
        perplexity, learning_rate = min(30, len(points) / 4), min(50, len(points) / 12)
        tsne = TSNE(
            perplexity=perplexity, learning_rate=learning_rate, max_iter=500, random_state=0
        )
        positions = tsne.fit_transform(points)
    positions -= (positions.max(axis=0) + positions.min(axis=0)) / 2
    positions *= 0.95 / (np.abs(positions).max() + 1e-9)
    return MapLayout(points, positions.astype(np.float32), 0.025 * directions)
