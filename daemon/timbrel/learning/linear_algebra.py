"""Linear algebra that several learners share."""

import numpy as np

from timbrel.common.arrays import Floats, Ints

_RANK_TOLERANCE = 1e-6


def compute_principal_axes(centered: Floats, count: int) -> tuple[Floats, Floats]:
    """Return the (r,) variances and (d, r) axes of (n, d) `centered` rows, largest first.

    r is the smaller of `count` and the rank. The sign of each axis is deterministic.
    """
    row_count, column_count = centered.shape
    gram = centered @ centered.T if row_count < column_count else centered.T @ centered
    values, vectors = np.linalg.eigh(gram.astype(np.float64))
    kept = np.flatnonzero(values > max(_RANK_TOLERANCE * values[-1], 1e-20))[::-1][:count]
    values, axes = values[kept], vectors[:, kept]
    if row_count < column_count:
        axes = centered.T @ (axes / np.sqrt(values))
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(kept))])
    return (values / row_count).astype(np.float32), axes.astype(np.float32)


def compute_inverse_deviation(centered: Floats) -> Floats:
    """Return (d,) scales that give `centered` unit variance, bounded for constant columns."""
    deviation = centered.std(axis=0, dtype=np.float64)
    return np.asarray(1 / np.maximum(deviation, 1e-4 * deviation.mean() + 1e-12), np.float32)


def normalize_rows(rows: Floats) -> Floats:
    """Scale `rows` to unit length along the last axis. Zero rows stay zero."""
    return np.asarray(rows / np.sqrt(np.vecdot(rows, rows) + 1e-30)[..., None])


def sigmoid(logits: Floats) -> Floats:
    """Return 1 / (1 + exp(−x)), without overflow."""
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logits))


def argsort_top_k(scores: Floats, count: int) -> Ints:
    """Return the indices of the `count` highest `scores`, highest first."""
    if count < len(scores):
        top_indices = np.sort(np.argpartition(scores, len(scores) - count)[len(scores) - count :])
        return np.asarray(top_indices[np.argsort(-scores[top_indices], kind="stable")])
    return np.argsort(-scores, kind="stable")
