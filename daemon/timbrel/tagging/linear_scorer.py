"""Scales a phrase's weights to one library, so that they give log-odds for ranking."""

from typing import NamedTuple

import numpy as np

from timbrel.common.arrays import Floats
from timbrel.index.vector_index import LOGIT_STEPS
from timbrel.learning.linear_algebra import sigmoid
from timbrel.tagging.score_weights import MEASURED_PREFIX, ScoreWeights

_MIN_DEVIATIONS = {
    "measured:fast": 0.08,
    "measured:loud": 1.5,
    "measured:bright": 0.02,
    "measured:percussive": 0.1,
    "measured:tempo": 10.0,
    "measured:major": 0.4,
}
"""Added in quadrature to each column's standard deviation, so that a column which hardly varies in
a small or uniform library is not amplified."""
_MIN_TAG_DEVIATION = 0.4 * LOGIT_STEPS
_MIN_SUM_DEVIATION = 0.3

_MUSICNN_TAGS_BY_THRESHOLD = {
    -0.6: "classical, hip-hop, indian, jazz, opera, piano, strings, techno, violin",
    -1.2: "blues, drums, electronic, flute, guitar, rock",
    -2.6: "60s, 70s, 80s, 90s, acoustic, alternative rock, chillout, classic rock, easy listening, "
    "electro, electronica, hard rock, heavy metal, house, indie rock, instrumental, oldies",
    -3.2: "beautiful, indie pop, intense, mellow, progressive rock, solo",
    -4.0: "00s, party, sad, sexy",
    -4.8: "catchy, happy",
}
"""The log-odds at which a tag counts as detected. Listeners apply some tags so rarely that the
network's probability stays low even where they fit."""
_THRESHOLDS = {
    f"musicnn:{tag}": threshold
    for threshold, tags in _MUSICNN_TAGS_BY_THRESHOLD.items()
    for tag in tags.split(", ")
}
_DEFAULT_THRESHOLD = -1.9
_DETECTION_SLOPE = 3.0

_RELATIVE_SPREAD = 1.7
"""The logistic of 1.7 z is within 0.01 of the normal distribution function."""
_ABSOLUTE_SPREADS = (1.0, 3.0)
_RELATIVE_SHARE = 0.25
"""The share of a varied library that a mood or an occasion is taken to fit."""
_UNDETECTED_SHARE = 0.01
"""The share that fits a mood even if none of the genres that it rests on is detected."""
_MIN_POSITIVE_SHARE = 0.2
"""A mood with less of its weight on tags that must be present is purely relative."""
_TOP_SHARE = 0.05
_FULL_SUPPORT = 0.15
"""The mean detection of a mood's tags, in its best tracks, from which the mood is fully present."""
_SUBGENRE_FACTOR = 0.5
"""The evidence for a defined entry is only that of its parents, of which it is a part."""
_APPROXIMATE_FACTOR = 0.3
_SHARE_BOUNDS = (1e-4, 0.95)


class LinearScorer(NamedTuple):
    """A linear function from base scores to the log-odds that a phrase fits a track."""

    slopes: Floats
    """(columns,), per unit of each column as it is stored."""
    offset: float
    fill_values: Floats
    """(columns,): the library's means, which replace NaN."""
    match_share: float
    """The estimated share of the library that the phrase fits."""
    is_weak: bool
    """Whether the phrase fits none of the sampled tracks."""

    def compute_log_odds(self, values: Floats) -> Floats:
        """Return (n,) log-odds for the (n, columns) base scores `values`."""
        values = np.asarray(values, np.float32)
        log_odds = values @ self.slopes
        if (incomplete := np.isnan(log_odds)).any():
            rows = values[incomplete]
            log_odds[incomplete] = np.where(np.isnan(rows), self.fill_values, rows) @ self.slopes
        return np.asarray(log_odds + np.float32(self.offset))


def fit_scorer(weights: ScoreWeights, sample: Floats) -> LinearScorer:
    """Return the scorer of `weights` for a library, given an (n, columns) `sample` of its rows.

    The slopes standardize each column. The offset makes the sample's mean probability equal to the
    share of tracks that the networks' absolute outputs support, so that all scores are low in a
    library that lacks the phrase.
    """
    values = np.asarray(sample, np.float32)
    known_counts = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    means = (np.nansum(values, axis=0) / known_counts).astype(np.float32)
    if not len(values):
        return LinearScorer(np.zeros_like(means), 0.0, means, 0.0, True)
    centered = np.nan_to_num(values - means)
    min_deviations = [_MIN_DEVIATIONS.get(name, _MIN_TAG_DEVIATION) for name in weights.score_names]
    variances = np.square(centered).sum(axis=0) / known_counts + np.square(min_deviations)
    slopes = (np.array(weights.weights) / np.sqrt(variances)).astype(np.float32)
    sums = centered @ slopes
    margins = _compute_margins(weights, values)
    if weights.is_absolute:
        evidence = _compute_evidence(weights, margins)
        spread = float(np.clip(evidence.std(), *_ABSOLUTE_SPREADS))
        share = float(sigmoid(evidence).mean())
        share *= _SUBGENRE_FACTOR if weights.source == "defined" else 1
    else:
        spread, share = _RELATIVE_SPREAD, _estimate_relative_share(weights, margins, sums)
    if weights.is_approximate:
        share = _APPROXIMATE_FACTOR * min(share, _RELATIVE_SHARE)
    scale = spread / max(float(sums.std()), _MIN_SUM_DEVIATION)
    slopes, sums = scale * slopes, scale * sums
    shift = _solve_shift(sums, float(np.clip(share, *_SHARE_BOUNDS)))
    is_weak = share < _RELATIVE_SHARE and float(sums.max()) + shift < 0
    return LinearScorer(slopes, shift - float(slopes @ means), means, share, is_weak)


def _compute_margins(weights: ScoreWeights, values: Floats) -> Floats:
    """Return the (n, columns) log-odds that each network tag is detected in each row."""
    thresholds = [_THRESHOLDS.get(name, _DEFAULT_THRESHOLD) for name in weights.score_names]
    margins = _DETECTION_SLOPE * (values / LOGIT_STEPS - np.array(thresholds, np.float32))
    return np.nan_to_num(margins, nan=-12).clip(-12, 12)


def _compute_evidence(weights: ScoreWeights, margins: Floats) -> Floats:
    """Return the (n,) log-odds that each row has a tag of every group of `weights.evidence`."""
    groups = ([weights.columns.index(column) for column in group] for group in weights.evidence)
    detections = np.array([margins[:, group].max(axis=1) for group in groups])
    # Between the mean and the minimum, since a network often misses one part of a hybrid.
    return np.asarray(detections.mean(axis=0) + detections.min(axis=0)) / 2


def _estimate_relative_share(weights: ScoreWeights, margins: Floats, sums: Floats) -> float:
    """Return the share of rows that fit a mood: less if even the highest `sums` lack its tags."""
    is_tag = [not name.startswith(MEASURED_PREFIX) for name in weights.score_names]
    positive_weights = np.maximum(weights.weights, 0) * is_tag
    if weights.source == "measured":
        return 0.5
    max_share = _RELATIVE_SHARE
    if weights.evidence:
        detected_share = float(sigmoid(_compute_evidence(weights, margins)).mean())
        max_share = min(max_share, _UNDETECTED_SHARE + detected_share)
    if positive_weights.sum() < _MIN_POSITIVE_SHARE * np.abs(weights.weights).sum():
        return max_share
    top_rows = np.argsort(-sums)[: 1 + int(_TOP_SHARE * len(sums))]
    support = np.average(sigmoid(margins[top_rows]).mean(axis=0), weights=positive_weights)
    return min(max_share, _RELATIVE_SHARE * (float(support) / _FULL_SUPPORT) ** 2)


def _solve_shift(log_odds: Floats, share: float) -> float:
    """Return the constant to add to `log_odds` so that their mean probability is `share`."""
    low, high = -24.0, 24.0
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (middle, high) if sigmoid(log_odds + middle).mean() < share else (low, middle)
    return (low + high) / 2
