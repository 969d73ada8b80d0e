"""Evaluation measures. Each is an array of samples, so that systems can be compared pairwise."""

from collections.abc import Callable

import numpy as np

from timbrel.common.arrays import Floats, Ints, Mask
from timbrel.evaluation.ground_truth import GroundTruth
from timbrel.learning import tag_fitting
from timbrel.learning.linear_algebra import sigmoid
from timbrel.learning.logistic import compute_logits
from timbrel.learning.metric_learning import train_and_test_metric
from timbrel.learning.ranking_metrics import compute_auc, compute_average_precision

type Samples = dict[str, Floats]
"""(groups, items) values per measure, averaged within groups and then across. NaN is missing."""

_TOP_K = 10


def average_samples(samples: Floats) -> float | None:
    """Return the mean of the group means of `samples`, or None if all are NaN."""
    groups = [np.nanmean(group) for group in samples if np.isfinite(group).any()]
    return float(np.mean(groups)) if groups else None


def _rank_top_k(scores: Floats, count: int) -> Ints:
    return np.argsort(-scores, axis=1, kind="stable")[:, :count]


def score_neighbors(closeness: Floats, truth: GroundTruth) -> Samples:
    """Score query by example, from the (n, n) `closeness` of each track to each other."""
    diagonal = np.eye(len(closeness), dtype=bool)
    same_artist = truth.artists[:, None] == truth.artists
    scores = np.where(diagonal, -np.inf, closeness)
    top_k = min(_TOP_K, len(closeness) - 1)
    is_retrieved = np.isin(np.arange(len(scores)), _rank_top_k(scores, top_k))
    other_artist_neighbors = _rank_top_k(np.where(same_artist, -np.inf, closeness), top_k)
    genres = truth.tags[truth.is_genre]
    return {
        "genre_p10": np.where(genres, genres[:, other_artist_neighbors].mean(axis=2), np.nan),
        "artist_map": compute_average_precision(scores, same_artist & ~diagonal)[None],
        "orphans": (~is_retrieved).astype(float)[None],
    }


def score_tag_ranking(rank: Callable[[Mask], Floats], truth: GroundTruth) -> Samples:
    """Score query by tag. `rank` trains on a mask of tracks, and scores (tags, other tracks)."""
    samples: dict[str, list[Floats]] = {"tag_p10": [], "tag_map": [], "tag_auc": []}
    for fold in np.unique(truth.folds) if len(truth.tags) else []:
        train = truth.folds != fold
        scores, relevant = rank(train), truth.tags[:, ~train]
        top_relevant = np.take_along_axis(relevant, _rank_top_k(scores, _TOP_K), 1)
        samples["tag_p10"].append(np.where(relevant.any(axis=1), top_relevant.mean(axis=1), np.nan))
        samples["tag_map"].append(compute_average_precision(scores, relevant))
        samples["tag_auc"].append(compute_auc(scores, relevant, ~relevant))
    return {name: np.array(values) for name, values in samples.items()}


def rank_by_tag_models(points: Floats, truth: GroundTruth, train: Mask) -> Floats:
    """Fit tag models to the `train` mask, and return the other tracks' semantic multinomials."""
    positive = truth.tags[:, train]
    evidence = np.where(
        positive, tag_fitting.Evidence.POSITIVE, tag_fitting.Evidence.IMPLIED
    ).astype(np.int8)
    settings, _ = tag_fitting.select_settings(points[train], evidence, truth.artists[train])
    weights = tag_fitting.fit_tags(points[train], evidence, settings)
    positive_indices = list(map(np.flatnonzero, positive))
    weights += tag_fitting.compute_cooccurrence_gains(
        weights, positive.sum(axis=1), positive_indices, positive.shape[1]
    )
    held_out = points[~train]
    return np.asarray(
        sigmoid(compute_logits(held_out, weights)).T
        / tag_fitting.compute_normalizer(held_out, weights)
    )


def score_metric_learning(
    points: Floats, truth: GroundTruth, relevant: Mask, split_count: int
) -> Samples:
    """Score query-by-example AUC on held-out artists, without and with MLR."""
    trials = [
        train_and_test_metric(points, relevant, truth.artists, split)
        for split in range(split_count)
    ]
    pairs = [
        (trial.baseline_scores[0], trial.learned_scores[0]) for trial in trials if trial is not None
    ]
    if not pairs:  # too few artists to train a metric, so only the baseline is measured
        off_diagonal = ~np.eye(len(points), dtype=bool)
        return {
            "qbe_auc": compute_auc(
                points @ points.T, relevant & off_diagonal, ~relevant & off_diagonal
            )[None]
        }
    baseline, learned = np.array(pairs).T
    return {"qbe_auc": baseline[None], "qbe_auc_mlr": learned[None]}


def score_random_ranking(truth: GroundTruth) -> Samples:
    """Score random rankings, as a baseline."""
    rng = np.random.default_rng(0)
    track_count = len(truth.artists)
    return (
        score_tag_ranking(lambda train: rng.random((len(truth.tags), int((~train).sum()))), truth)
        | score_neighbors(rng.random((track_count, track_count)), truth)
        | {"qbe_auc": np.array([[0.5]])}
    )


def compute_paired_p_value(first: Floats, second: Floats) -> float | None:
    """Return the two-tailed p-value of a paired t-test, or None if there are too few pairs."""
    from scipy.stats import ttest_1samp

    if first.shape != second.shape:
        return None
    differences = (first - second)[np.isfinite(first - second)]
    if len(differences) < 2 or np.ptp(differences) < 1e-12:
        return None
    return float(ttest_1samp(differences, 0).pvalue)
