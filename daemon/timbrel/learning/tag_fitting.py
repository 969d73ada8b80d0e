"""Tag models: Vaizman, McFee and Lanckriet (2014), sections III-A and IV-B."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from timbrel.common.arrays import Floats, Ints
from timbrel.learning.folds import assign_group_folds
from timbrel.learning.linear_algebra import sigmoid
from timbrel.learning.logistic import compute_logits, fit_logistic
from timbrel.learning.ranking_metrics import compute_auc

DEFAULT_COST_SETTING = (1.0, 1.0)
"""The costs of a false negative and of a false positive, relative to the regularizer."""
MIN_EXAMPLES_FOR_SELECTION = 6
MIN_NEGATIVES = 5

_SETTINGS_GRID = [DEFAULT_COST_SETTING] + [
    (strength, strength * ratio)
    for strength in (0.3, 1.0, 3.0, 10.0, 30.0)
    for ratio in (1.0, 3.0)
    if (strength, ratio) != DEFAULT_COST_SETTING
]
_FOLD_COUNT = 3
_CLASS_WEIGHT = 15.0
_COOCCURRENCE_WEIGHT = 2.0
_WEIGHT_AGAINST_PRIOR = 3.0
"""The maximum weight of one label for a tag that has a prior."""
_CALIBRATION_SLOPE = 0.8
_MIN_POSITIVE_RATE = 0.05
_MAX_BATCH_ELEMENTS = 2**21


class Evidence(IntEnum):
    """The label status of a track for one tag."""

    UNUSED = 0
    POSITIVE = 1
    REJECTED = 2
    """The user labeled the track as not having the tag."""
    IMPLIED = 3
    """The track has other labels of the same facet, but not this one."""
    UNKNOWN = 4
    """The track is in a library sample that substitutes for missing negatives."""


def compute_costs(evidence: Ints, settings: Floats) -> Floats:
    """Return (tags, n) signed costs for (tags, n) `evidence` and (tags, 2) `settings`.

    The classes are balanced regardless of their sizes. Rejections are upweighted against many
    implied negatives. Since they are hard negatives, unknown tracks supplement them.
    """
    counts = np.stack([np.count_nonzero(evidence == value, axis=1) for value in range(5)], axis=1)
    _, positive, rejected, implied, unknown = counts.T.astype(np.float64)
    negative_shortfall = np.maximum(0, 1 - (implied + rejected / 10) / MIN_NEGATIVES)
    rejection_weight = np.maximum(1, implied / (rejected + 20))
    weighted_negatives = rejection_weight * rejected + implied
    shares = np.stack(
        [
            rejection_weight * rejected,
            implied,
            (unknown > 0) * negative_shortfall * (weighted_negatives + 1),
        ],
        axis=1,
    )
    shares /= shares.sum(axis=1, keepdims=True) + 1e-12
    totals = np.column_stack([0 * positive, settings[:, 0], -settings[:, 1:] * shares])
    cost_by_evidence = (
        _CLASS_WEIGHT * np.sqrt(positive + 1)[:, None] * totals / np.maximum(counts, 1)
    )
    return np.take_along_axis(cost_by_evidence.astype(np.float32), evidence.astype(np.intp), axis=1)


def compute_label_weight(label_count: Floats | int) -> Floats:
    """Return the weight, from 0 to 1, of `label_count` labels against a tag's prior."""
    return np.asarray(
        np.minimum(
            1, _WEIGHT_AGAINST_PRIOR * label_count / (_CLASS_WEIGHT * np.sqrt(label_count + 1))
        )
    )


def fit_tags(
    points: Floats,
    evidence: Ints,
    settings: Floats,
    initial_weights: Floats | None = None,
    priors: Floats | None = None,
) -> Floats:
    """Return (tags, d + 1) weights for (n, d) `points` and (tags, n) `evidence`.

    `priors` holds (tags, n) log-odds to which the model adds, or NaN for a tag without a prior.
    """
    signed_costs, offsets = compute_costs(evidence, settings), np.zeros(evidence.shape, np.float32)
    if priors is not None and (has_prior := np.isfinite(priors).any(axis=1)).any():
        offsets[has_prior] = priors[has_prior] - priors[has_prior].mean(axis=1, keepdims=True)
        signed_costs[has_prior] *= compute_label_weight((signed_costs[has_prior] > 0).sum(axis=1))[
            :, None
        ].astype(np.float32)
    # With only one class the bias would diverge, so such a tag gets zero weights.
    has_both_classes = (signed_costs > 0).any(axis=1, keepdims=True) & (signed_costs < 0).any(
        axis=1, keepdims=True
    )
    return np.asarray(
        fit_logistic(points, signed_costs * has_both_classes, initial_weights, offsets)
        * has_both_classes
    )


def estimate_positive_rate(evidence: Ints) -> float:
    """Estimate a tag's prevalence from (n,) `evidence`, with a floor if any track is unknown."""
    _, positive, rejected, implied, unknown = np.bincount(evidence, minlength=len(Evidence))
    rate = (positive + 0.5) / (positive + rejected + implied + unknown + 1)
    return float(max(rate, _MIN_POSITIVE_RATE) if unknown else rate)


def calibrate_logits(logits: Floats, positive_rate: float) -> Floats:
    """Convert the `logits` of a class-balanced model to probabilities at `positive_rate`."""
    return sigmoid(
        _CALIBRATION_SLOPE * logits + np.float32(np.log(positive_rate / (1 - positive_rate)))
    )


def select_settings(
    points: Floats, evidence: Ints, artists: Ints, priors: Floats | None = None
) -> tuple[Floats, Floats]:
    """Cross-validate the settings grid for each tag, in folds that do not split `artists`.

    Return (tags, 2) settings and their (tags,) held-out AUC, or NaN where it is undefined. A
    setting replaces the default only if it is better by a margin that shrinks with more examples.
    """
    positive = evidence == Evidence.POSITIVE
    negative = (evidence == Evidence.REJECTED) | (evidence == Evidence.IMPLIED)
    priors = np.full(evidence.shape, np.nan) if priors is None else priors
    folds = assign_group_folds(artists, _FOLD_COUNT)
    scores = np.full((len(_SETTINGS_GRID), _FOLD_COUNT, len(evidence)), np.nan)
    for fold in range(_FOLD_COUNT):
        is_test = folds == fold
        has_positives = positive[:, ~is_test].any(axis=1)
        weights = None
        for setting_index, setting in enumerate(_SETTINGS_GRID):
            settings = np.tile(setting, (len(evidence), 1))
            weights = fit_tags(
                points[~is_test], evidence[:, ~is_test], settings, weights, priors[:, ~is_test]
            )
            held_out = compute_logits(points[is_test], weights).T + np.nan_to_num(
                priors[:, is_test]
            )
            aucs = compute_auc(held_out, positive[:, is_test], negative[:, is_test])
            scores[setting_index, fold, has_positives] = aucs[has_positives]
    fold_counts = np.isfinite(scores).sum(axis=1)
    means = np.where(fold_counts, np.nansum(scores, axis=1) / np.maximum(fold_counts, 1), np.nan)
    positive_counts = positive.sum(axis=1)
    means[:, positive_counts < MIN_EXAMPLES_FOR_SELECTION] = np.nan
    margin = np.outer(np.arange(len(_SETTINGS_GRID)) > 0, 0.15 / np.sqrt(positive_counts + 1))
    best_indices = np.nan_to_num(means - margin).argmax(axis=0)
    return np.array(_SETTINGS_GRID)[best_indices], means[best_indices, np.arange(len(best_indices))]


def compute_cooccurrence_gains(
    weights: Floats, example_counts: Ints, positives: Sequence[Ints], track_count: int
) -> Floats:
    """Return the (tags, d + 1) amounts to add to `weights` from co-occurring tags.

    Tags such as "fierce" and "hostile" label similar tracks, so each is evidence for the other. The
    gain shrinks with a tag's entry in `example_counts`. `positives` holds the indices of each tag's
    tracks, in a sample of `track_count` tracks.
    """
    from scipy import sparse

    positive_counts = np.array([len(indices) for indices in positives], np.float32)
    starts = np.append(0, positive_counts.cumsum(dtype=np.int64))
    ones = np.ones(starts[-1], np.float32)
    membership = sparse.csr_array(
        (ones, np.concatenate(positives), starts), (len(positive_counts), track_count)
    )
    rates, by_track = positive_counts / max(1, track_count), membership.T.tocsr()
    deviations = np.sqrt(positive_counts * (1 - rates)) + np.float32(1e-9)
    gains, batch_size = np.empty_like(weights), max(1, _MAX_BATCH_ELEMENTS // len(positive_counts))
    # In batches, since the matrix of all tag pairs can take gigabytes.
    for rows in (
        slice(start, start + batch_size) for start in range(0, len(positive_counts), batch_size)
    ):
        covariance = (membership[rows] @ by_track).toarray() - np.outer(
            positive_counts[rows], rates
        )
        affinity = np.maximum(covariance / np.outer(deviations[rows], deviations), 0) ** 2
        np.fill_diagonal(affinity[:, rows], 0)
        gains[rows] = affinity @ weights / (affinity.sum(axis=1, keepdims=True) + 0.1)
    return np.asarray(
        gains * (_COOCCURRENCE_WEIGHT * 40 / (40 + example_counts))[:, None], np.float32
    )


def compute_normalizer(points: Floats, weights: Floats) -> Floats:
    """Return the (n,) divisors that turn the tag probabilities of `points` into multinomials.

    The semantic multinomial has an extra outcome, "no tag", with a mass of one per tag. Without it,
    a library's only tag would score every track equally.
    """
    no_tag_mass = max(1, len(weights))
    batch_size = max(1, min(4096, _MAX_BATCH_ELEMENTS // no_tag_mass))
    batches = (
        points[start : start + batch_size] for start in range(0, len(points) + 1, batch_size)
    )
    return np.concatenate(
        [no_tag_mass + sigmoid(compute_logits(batch, weights)).sum(axis=1) for batch in batches]
    )
