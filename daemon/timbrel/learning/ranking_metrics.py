"""Ranking metrics for many queries at once. `scores` has one row per query."""

import numpy as np

from timbrel.common.arrays import Floats, Mask


def compute_auc(scores: Floats, relevant: Mask, irrelevant: Mask) -> Floats:
    """Return each row's fraction of correctly ordered `relevant`-`irrelevant` pairs, or NaN.

    Items in neither mask are ignored. This is the Mann-Whitney statistic, vectorized because
    scikit-learn takes a millisecond per row.
    """
    from scipy.stats import rankdata

    ranks = rankdata(np.where(relevant | irrelevant, scores, np.inf), axis=1)
    relevant_counts, irrelevant_counts = relevant.sum(axis=1), irrelevant.sum(axis=1)
    pair_counts = np.where(
        relevant_counts * irrelevant_counts, relevant_counts * irrelevant_counts, np.nan
    )
    return np.asarray(
        (np.vecdot(ranks, relevant) - relevant_counts * (relevant_counts + 1) / 2) / pair_counts
    )


def compute_average_precision(scores: Floats, relevant: Mask) -> Floats:
    """Return each row's mean precision at its `relevant` items, or NaN if it has none."""
    from sklearn.metrics import label_ranking_average_precision_score as score

    rows = zip(relevant[:, None], np.nan_to_num(scores)[:, None], strict=True)
    return np.array([score(mask, row) if mask.any() else np.nan for mask, row in rows])
