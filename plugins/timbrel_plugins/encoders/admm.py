"""The LASSO by ADMM (Boyd et al. 2011, section 6.4), for many frames at once.

ADMM finds most of a code's support in a few iterations, but needs hundreds to converge. It
therefore stops early, and `refine_codes` solves exactly from that support.
"""

import numpy as np
from numba import njit
from scipy import sparse

from timbrel.api import Floats
from timbrel_plugins.encoders.active_set import refine_codes

_RELAXATION = 1.7
_ITERATIONS = 10
_RHO_PER_PENALTY = 4.0
_BATCH_ROWS = 64
"""Frames iterated together: their state stays in the L2 cache."""


def solve_lasso(frames: Floats, atoms: Floats, penalty: float) -> sparse.csr_array:
    """Return the (n, k) minimizers of ½‖x − Dc‖² + λ‖c‖₁.

    `frames` is (n, d), `atoms` is D, of shape (d, k), and `penalty` is λ.
    """
    initial_codes = run_admm(frames, atoms, penalty, _ITERATIONS)
    csr_arrays = refine_codes(frames, atoms, np.ascontiguousarray(atoms.T), initial_codes, penalty)
    return sparse.csr_array(csr_arrays, shape=initial_codes.shape)


def run_admm(frames: Floats, atoms: Floats, penalty: float, iterations: int) -> Floats:
    """Return (n, k) approximate codes. A fixed `iterations` keeps the rows independent."""
    d, k = atoms.shape
    rho = _RHO_PER_PENALTY * penalty
    # By the inversion lemma, the k×k solve of the textbook is a d×d one.
    gram = (atoms @ atoms.T).astype(np.float64) + rho * np.eye(d)
    solver = (_RELAXATION * np.linalg.inv(gram)).astype(np.float32) @ atoms
    threshold = np.float32(penalty / rho)
    state = np.zeros((len(frames), k), np.float32)  # z + u, from which both follow
    for start in range(0, len(frames), _BATCH_ROWS):
        rows = slice(start, start + _BATCH_ROWS)
        residual = frames[rows]
        for _ in range(iterations):
            step = residual @ solver
            _update_state(state[rows], step, threshold)
            residual = frames[rows] - step @ atoms.T
    return np.asarray(state - state.clip(-threshold, threshold))


@njit(cache=True, nogil=True, fastmath=True)
def _update_state(state: Floats, step: Floats, threshold: np.float32) -> None:
    """Apply the z and u updates to `state`, and write z − u to `step` for the next solve."""
    for row in range(state.shape[0]):
        for column in range(state.shape[1]):
            dual = min(max(state[row, column], -threshold), threshold)
            value = state[row, column] + step[row, column] - np.float32(_RELAXATION) * dual
            state[row, column] = value
            step[row, column] = value - np.float32(2) * min(max(value, -threshold), threshold)
