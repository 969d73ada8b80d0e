"""Metric learning for a library, evaluated on held-out artists."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from timbrel.common.arrays import Floats, Ints, Mask
from timbrel.learning.folds import assign_group_folds
from timbrel.learning.linear_algebra import normalize_rows
from timbrel.learning.ranking_metrics import compute_auc, compute_average_precision
from timbrel.learning.search_space import compute_closeness, compute_hubness, compute_moments

_TRADE_OFFS = (10.0, 100.0, 1000.0)
_BLENDS = (1.0, 0.5, 0.2)
"""Weights of the learned metric in a blend with the identity. The trace penalty makes the metric
low-rank, which benefits the AUC more than the top results."""
_MAX_QUERIES = 300
_MIN_QUERIES = 15
_SIMILAR_ARTIST_COUNT = 10
_MIN_LISTENER_PLAYS = 10


class MetricTrial(NamedTuple):
    """A learned metric's factor, and the held-out (AUC, MAP) without and with it."""

    factor: Floats
    baseline_scores: tuple[float, float]
    learned_scores: tuple[float, float]

    @property
    def is_improvement(self) -> bool:
        """Whether the learned metric raises the AUC without lowering the MAP."""
        baseline, learned = self.baseline_scores, self.learned_scores
        return learned[0] > baseline[0] + 0.002 and learned[1] >= baseline[1]


def train_and_test_metric(
    points: Floats, relevant: Mask, artists: Ints, split: int = 0
) -> MetricTrial | None:
    """Train a metric on 3/5 of `artists`, select C on one fifth, and test on the last.

    `relevant` is an (n, n) mask over `points`, and `split` (0 to 4) rotates the fifths. Return None
    if a subset has too few usable queries, or if no metric was learned.
    """
    from timbrel.learning.mlr import factorize_metric, learn_metrics

    folds = (assign_group_folds(artists, 5) + split) % 5
    train, validation, test = (
        np.flatnonzero(subset) for subset in (folds > 1, folds == 1, folds == 0)
    )
    if (
        min(_find_usable_queries(relevant, subset).sum() for subset in (train, validation, test))
        < _MIN_QUERIES
    ):
        return None
    train = np.random.default_rng(0).permutation(train)
    usable = _find_usable_queries(relevant, train)
    train = train[np.argsort(~usable, kind="stable")]
    queries = relevant[np.ix_(train[: min(usable.sum(), _MAX_QUERIES)], train)]
    identity = np.eye(points.shape[1])
    candidates = [
        factorize_metric(blend * metric * len(metric) / np.trace(metric) + (1 - blend) * identity)
        for metric in learn_metrics(points[train], queries, _TRADE_OFFS)
        if np.trace(metric) > 1e-9
        for blend in _BLENDS
    ]
    if not candidates:
        return None
    factor = max(
        candidates,
        key=lambda candidate: sum(_score_ranking(points @ candidate, relevant, validation)),
    )
    return MetricTrial(
        factor,
        _score_ranking(points, relevant, test),
        _score_ranking(points @ factor, relevant, test),
    )


def find_similar_artists(
    plays: Iterable[tuple[str, str, float]], artist_indices: Mapping[str, int]
) -> Mask:
    """Return a square mask of each artist's nearest artists, by the Jaccard index of listeners.

    `plays` has (user, artist, play count) tuples. `artist_indices` maps the artists to rows.
    """
    from scipy import sparse

    user_indices: dict[str, int] = {}
    rows = [
        (artist_indices[name], user_indices.setdefault(user_name, len(user_indices)), play_count)
        for user_name, name, play_count in plays
        if name in artist_indices
    ]
    if not rows:
        return np.eye(len(artist_indices), dtype=bool)
    artist, user, count = zip(*rows, strict=True)
    totals = sparse.csr_array(
        (count, (artist, user)), shape=(len(artist_indices), len(user_indices))
    )
    # A listener needs several plays, unless the log's median count is lower.
    listens = (totals >= max(1e-9, min(_MIN_LISTENER_PLAYS, np.median(totals.data)))).astype(
        np.float32
    )
    shared_listeners = (listens @ listens.T).toarray()
    jaccard = shared_listeners / np.maximum(
        shared_listeners.diagonal() + shared_listeners.diagonal()[:, None] - shared_listeners, 1
    )
    rank = min(_SIMILAR_ARTIST_COUNT, len(artist_indices) // 4)
    thresholds = np.sort(jaccard, axis=1)[:, -1 - rank, None]
    return np.asarray(
        ((jaccard >= thresholds) & (jaccard > 0)) | np.eye(len(artist_indices), dtype=bool)
    )


def _find_usable_queries(relevant: Mask, subset: Ints) -> Mask:
    """Return a mask of the tracks in `subset` that have both relevant and irrelevant others."""
    relevant_counts = (relevant[np.ix_(subset, subset)] & ~np.eye(len(subset), dtype=bool)).sum(
        axis=1
    )
    return np.asarray((relevant_counts > 0) & (relevant_counts < len(subset) - 1))


def _score_ranking(projected: Floats, relevant: Mask, subset: Ints) -> tuple[float, float]:
    """Return the AUC and MAP within `subset` of the `projected` points, ranked by closeness."""
    points = normalize_rows(projected)
    point_hubness = compute_hubness(points[subset], *compute_moments(points))
    scores = compute_closeness(points[subset] @ points[subset].T, point_hubness, point_hubness)
    np.fill_diagonal(scores, -np.inf)
    off_diagonal = ~np.eye(len(subset), dtype=bool)
    is_relevant = relevant[np.ix_(subset, subset)] & off_diagonal
    aucs = compute_auc(scores, is_relevant, off_diagonal & ~is_relevant)
    return float(np.nanmean(aucs)), float(
        np.nanmean(compute_average_precision(scores, is_relevant))
    )
