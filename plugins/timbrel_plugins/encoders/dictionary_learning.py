"""Online dictionary learning: Mairal, Bach, Ponce and Sapiro (2010), started from k-means."""

import warnings
from collections.abc import Callable

import numpy as np
from numba import njit
from scipy import sparse
from sklearn.cluster import MiniBatchKMeans
from sklearn.exceptions import ConvergenceWarning

from timbrel.api import Floats, Ints, Training
from timbrel_plugins.encoders.encoding_kernels import normalize_rows

BATCH_SIZE = 512
_FRAMES_PER_ATOM = 250
_KMEANS_FRAMES_PER_ATOM = 20

SparseCoder = Callable[[Floats, Floats], sparse.csr_array]
"""Takes (n, d) frames and (d, k) atoms, and returns (n, k) codes."""


def learn_dictionary(
    training: Training, k: int, encode: SparseCoder, batch_count: int | None = None
) -> Floats:
    """Return (d, `k`) unit-norm atoms that minimize the reconstruction error of `encode`.

    Besides the frames, it stores k² + 2dk numbers, independent of `batch_count`.
    """
    frames, rng = training.frames, training.rng
    batch_count = batch_count or max(20, min(_FRAMES_PER_ATOM * k, 4 * len(frames)) // BATCH_SIZE)
    atoms = _compute_kmeans_centers(frames, k, rng)
    code_moments = np.zeros((k, k), np.float32)  # A in the paper
    cross_moments = np.zeros_like(atoms)  # B
    for step in range(batch_count):
        batch = frames.take(range(step * BATCH_SIZE, (step + 1) * BATCH_SIZE), axis=0, mode="wrap")
        codes = encode(batch, np.ascontiguousarray(atoms.T))
        # Early batches were encoded with poor atoms. Weighting each batch above the last forgets
        # them, as scaling A and B down would, without a pass over A.
        weight = np.float32(((step + 1) / batch_count) ** 3)
        _accumulate_moments(
            code_moments, cross_moments, batch, codes.indptr, codes.indices, codes.data, weight
        )
        _update_atoms(atoms, code_moments, cross_moments)
        if step % 50 == 49:
            _replace_unused_atoms(atoms, code_moments, frames, rng)
        training.report((step + 1) / batch_count)
    return np.ascontiguousarray(atoms.T)


def _compute_kmeans_centers(frames: Floats, k: int, rng: np.random.Generator) -> Floats:
    """Return (`k`, d) unit-norm cluster centers of (n, d) `frames`."""
    sample = frames.take(
        range(max(4 * BATCH_SIZE, _KMEANS_FRAMES_PER_ATOM * k)), axis=0, mode="wrap"
    )
    # The noise keeps centers distinct when a tiny library has fewer distinct frames than atoms.
    sample = normalize_rows(sample + rng.normal(0, 1e-3, sample.shape).astype(np.float32))
    kmeans = MiniBatchKMeans(
        k,
        init_size=3 * k,
        n_init=1,
        batch_size=2 * BATCH_SIZE,
        max_iter=1,
        compute_labels=False,
        random_state=int(rng.integers(2**31)),
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return normalize_rows(kmeans.fit(sample).cluster_centers_)


def _replace_unused_atoms(
    atoms: Floats, code_moments: Floats, frames: Floats, rng: np.random.Generator
) -> None:
    unused = np.flatnonzero(code_moments.diagonal() == 0)
    replacements = frames[rng.integers(len(frames), size=len(unused))]
    atoms[unused] = normalize_rows(
        replacements + rng.normal(0, 1e-3, replacements.shape).astype(np.float32)
    )


@njit(cache=True, nogil=True, fastmath=True)
def _accumulate_moments(
    code_moments: Floats,
    cross_moments: Floats,
    frames: Floats,
    row_starts: Ints,
    columns: Ints,
    values: Floats,
    weight: np.float32,
) -> None:
    for row in range(len(frames)):
        for i in range(row_starts[row], row_starts[row + 1]):
            value = weight * values[i]
            for j in range(row_starts[row], row_starts[row + 1]):
                code_moments[columns[i], columns[j]] += value * values[j]
            for axis in range(frames.shape[1]):
                cross_moments[columns[i], axis] += value * frames[row, axis]


@njit(cache=True, nogil=True, fastmath=True)
def _update_atoms(atoms: Floats, code_moments: Floats, cross_moments: Floats) -> None:
    """Update the (k, d) `atoms` in place, by one sweep of block coordinate descent."""
    k, d = atoms.shape
    atom_columns = np.ascontiguousarray(atoms.T)
    target = np.empty(d, np.float32)
    for j in range(k):
        overlap = code_moments[j]
        is_uncoupled = np.count_nonzero(overlap) <= 1  # always true for VQ
        for axis in range(d):
            other_atoms_sum = np.float32(0)
            if not is_uncoupled:
                for i in range(k):
                    other_atoms_sum += overlap[i] * atom_columns[axis, i]
                other_atoms_sum -= overlap[j] * atom_columns[axis, j]
            target[axis] = cross_moments[j, axis] - other_atoms_sum
        norm = np.sqrt(np.sum(target.astype(np.float64) ** 2))
        if norm > 0:
            for axis in range(d):
                atoms[j, axis] = atom_columns[axis, j] = target[axis] / norm
