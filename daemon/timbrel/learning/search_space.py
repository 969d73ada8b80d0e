"""The search space: from pooled vectors to points, and from points to closeness.

Each view is reduced, partly whitened and normalised. The views are joined, whitened by how much
they vary within a track, and reduced again. docs/method.md gives the reasons and the figures.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from timbrel.common.arrays import Floats, Ints, Learned
from timbrel.learning.linear_algebra import (
    compute_inverse_deviation,
    compute_principal_axes,
    normalize_rows,
    sigmoid,
)

DIMENSIONS = 128
MIN_FIT_TRACKS = 200
"""The starter space gives better results for a smaller library."""
MAX_FIT_TRACKS = 3000

_VIEW_DIMENSIONS = 96
_VIEW_WHITENING = 0.33
_NUISANCE_FLOOR = 3.0
_NEIGHBOR_SCATTER_WEIGHT = 0.8
_MAX_ANCHORS = 1024
_TEMPERATURE = 0.07
_SMOOTHING_WEIGHT = 0.6
_MAX_ANCHOR_COSINE = 0.9


class ViewPart(NamedTuple):
    """One view's section of a pooled vector."""

    size: int
    weight: float
    rescale: bool
    """Whether its entries have different units, and so are standardised."""
    tag_count: int = 0
    """The number of trailing entries that are tag probabilities, which the space ignores."""


@dataclass(frozen=True)
class SearchSpace:
    """A fitted projection of pooled vectors. The field names are stored as array names.

    D is the length of a pooled vector, and v the reduced width of a view.
    """

    bounds: Ints
    """(views + 1,) offsets of the views in a pooled vector."""
    centre: Floats
    """(D,)"""
    reduction: Floats
    """(D, v): the views' projections, stacked."""
    fusion: Floats
    """(views × v, DIMENSIONS)"""
    anchors: Floats
    """(a, DIMENSIONS) library points. Each point is smoothed towards its nearest anchors."""
    metric: Floats
    """(DIMENSIONS, DIMENSIONS) a learned metric's factor, or the identity."""
    mean: Floats
    """(DIMENSIONS,) of the points that it was fitted to."""
    covariance: Floats

    @classmethod
    def from_arrays(cls, arrays: Learned) -> SearchSpace:
        """Rebuild a space from the output of `to_arrays`. Other entries of `arrays` are ignored."""
        return cls(*(arrays[field.name] for field in fields(cls)))

    def to_arrays(self) -> Learned:
        """Return the space as named arrays."""
        return dict(vars(self))

    def embed(self, vectors: Floats) -> Floats:
        """Project (n, D) pooled `vectors` to (n, DIMENSIONS) points of unit length."""
        views = _reduce_views(vectors - self.centre, self.bounds, self.reduction)
        points = normalize_rows(normalize_rows(views).reshape(len(vectors), -1) @ self.fusion)
        return normalize_rows(_smooth_points(points, self.anchors) @ self.metric)

    def compute_hubness(self, points: Floats) -> Floats:
        """Return the (n, 2) hubness of `points`. See the function `compute_hubness`."""
        return compute_hubness(points, self.mean, self.covariance)

    def with_metric(self, factor: Floats, vectors: Floats) -> SearchSpace:
        """Return a copy with the metric `factor`, calibrated on the library sample `vectors`."""
        return _calibrate_space(replace(self, metric=factor.astype(np.float32)), vectors)


def compute_moments(points: Floats) -> tuple[Floats, Floats]:
    """Return the mean and covariance of the (n, d) `points`."""
    mean = points.mean(axis=0)
    return mean, (points - mean).T @ (points - mean) / len(points)


def compute_hubness(points: Floats, mean: Floats, covariance: Floats) -> Floats:
    """Return (n, 2): the mean and inverse deviation of each point's cosine with a library.

    Both follow from the library's `mean` and `covariance`, without pairwise comparisons.
    """
    variance = np.vecdot(points @ covariance, points)
    return np.stack([points @ mean, 1 / np.sqrt(variance + 1e-4)], axis=1)


def compute_closeness(cosines: Floats, seed_hubness: Floats, track_hubness: Floats) -> Floats:
    """Return the z-scores of the (seeds, n) `cosines`, averaged over both points of each pair.

    This is mutual proximity (Schnitzer et al. 2012) on the scale of its Gaussians. It discounts
    hubs, which are close to everything.
    """
    seed_z_scores = (cosines - seed_hubness[:, :1]) * seed_hubness[:, 1:]
    return np.asarray(0.5 * (seed_z_scores + (cosines - track_hubness[:, 0]) * track_hubness[:, 1]))


def closeness_to_score(closeness: Floats) -> Floats:
    """Map `closeness` to 0..1, with 0.5 for a typical pair and doubled odds per deviation."""
    return sigmoid(np.log(2) * closeness.astype(np.float64))


def fit_space(
    vectors: Floats, differences: Floats, parts: Sequence[ViewPart], *, allow_anchors: bool
) -> SearchSpace:
    """Fit a space to (n, D) pooled `vectors`, without labels.

    `differences` is (m, 2, D): for m tracks, the vector and the difference between its halves. Pass
    `allow_anchors=False` for a starter space, whose training tracks are not in the library.
    """
    bounds = np.cumsum([0] + [part.size for part in parts])
    center = vectors.mean(axis=0)
    centered = vectors - center
    width = max(_VIEW_DIMENSIONS, 2 * DIMENSIONS // (sum(p.weight > 0 for p in parts) or 1))
    reduction = np.zeros((len(center), width), np.float32)
    for part, (start, stop) in zip(parts, pairwise(bounds), strict=True):
        if part.weight:
            columns = slice(start, stop - part.tag_count)
            axes = _fit_view_axes(centered[:, columns], part.rescale, width)
            reduction[columns, : axes.shape[1]] = axes

    weights = np.repeat([part.weight for part in parts], width).astype(np.float32)
    concatenated = (
        normalize_rows(_reduce_views(centered, bounds, reduction)).reshape(-1, len(weights))
        * weights
    )
    lengths = np.linalg.norm(_reduce_views(differences[:, 0] - center, bounds, reduction), axis=2)
    within_track = _reduce_views(differences[:, 1], bounds, reduction) / (
        lengths[..., None] + 1e-12
    )
    within_track = within_track.reshape(-1, len(weights)) * weights

    with_anchors = allow_anchors and len(vectors) >= MIN_FIT_TRACKS
    fusion = np.zeros((len(weights), DIMENSIONS), np.float32)
    if (is_nonzero := concatenated.any(axis=0)).any():
        axes = _fit_fusion_axes(
            concatenated[:, is_nonzero], within_track[:, is_nonzero], with_anchors
        )
        fusion[is_nonzero, : axes.shape[1]] = weights[is_nonzero, None] * axes
    identity = np.eye(DIMENSIONS, dtype=np.float32)
    space = SearchSpace(
        bounds, center, reduction, fusion, identity[:0], identity, identity[0], identity
    )
    if with_anchors:
        space = replace(space, anchors=space.embed(vectors[:_MAX_ANCHORS]))
    return _calibrate_space(space, vectors)


def _reduce_views(centered: Floats, bounds: Ints, reduction: Floats) -> Floats:
    """Project each view of the (n, D) `centered` vectors, and return (n, views, v)."""
    spans = pairwise(bounds.tolist())
    return np.stack(
        [centered[:, start:stop] @ reduction[start:stop] for start, stop in spans], axis=1
    )


def _fit_view_axes(centered: Floats, rescale: bool, count: int) -> Floats:
    scale = (
        compute_inverse_deviation(centered) if rescale else np.ones(centered.shape[1], np.float32)
    )
    variances, axes = compute_principal_axes(centered * scale, count)
    return np.asarray(scale[:, None] * axes / variances**_VIEW_WHITENING)


def _fit_fusion_axes(concatenated: Floats, within_track: Floats, use_neighbors: bool) -> Floats:
    """Return the axes with high variance in `concatenated` relative to that in `within_track`."""
    nuisance = _compute_scatter(within_track) + _NUISANCE_FLOOR * np.eye(concatenated.shape[1])
    axes = _fit_whitened_axes(concatenated, nuisance)
    if not use_neighbors:
        return axes
    # Nearest neighbors often share an artist, so they serve as pseudo-labels.
    points = normalize_rows(concatenated @ axes)
    point_hubness = compute_hubness(points, *compute_moments(points))
    pair_closeness = compute_closeness(
        points[:_MAX_ANCHORS] @ points.T, point_hubness[:_MAX_ANCHORS], point_hubness
    )
    np.fill_diagonal(pair_closeness, -np.inf)
    neighbor_differences = (
        concatenated[:_MAX_ANCHORS, None]
        - concatenated[np.argpartition(pair_closeness, -2, axis=1)[:, -2:]]
    )
    return _fit_whitened_axes(
        concatenated,
        nuisance
        + _NEIGHBOR_SCATTER_WEIGHT * _compute_scatter(np.concatenate(neighbor_differences)),
    )


def _compute_scatter(differences: Floats) -> Floats:
    """Return the second moments of `differences`, scaled to a mean eigenvalue of one."""
    scatter = (differences.T @ differences).astype(np.float64)
    return np.asarray(scatter * len(scatter) / (np.trace(scatter) + 1e-30))


def _fit_whitened_axes(rows: Floats, nuisance: Floats) -> Floats:
    whitening = np.linalg.inv(np.linalg.cholesky(nuisance)).T.astype(np.float32)
    return np.asarray(whitening @ compute_principal_axes(rows @ whitening, DIMENSIONS)[1])


def _smooth_points(points: Floats, anchors: Floats) -> Floats:
    """Add a weighted mean of the nearest `anchors` to each of `points`, to reduce noise."""
    if not len(anchors):
        return points
    cosines = points @ anchors.T
    # Near-identical anchors are excluded, so that an anchor and its copies move equally.
    weights = np.exp(cosines / np.float32(_TEMPERATURE)) * (cosines < _MAX_ANCHOR_COSINE)
    weights *= _SMOOTHING_WEIGHT / (weights.sum(axis=1, keepdims=True) + 1e-20)
    return np.asarray(points + weights @ anchors)


def _calibrate_space(space: SearchSpace, vectors: Floats) -> SearchSpace:
    mean, covariance = compute_moments(space.embed(vectors))
    return replace(space, mean=mean, covariance=covariance)
