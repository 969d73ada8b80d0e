"""Refines approximate LASSO solutions to exact ones, by an active-set method.

The active atoms are stored with their signs, so their weights are positive, and with the Cholesky
factor L of their Gram matrix. On a fixed set the optimum solves LLᵀw = Dᵀx − λ. An atom whose
weight reaches zero on the way to that optimum is removed. At the optimum, the atom that correlates
most with the residual is added. The objective decreases at each step, until no atom correlates by
more than λ, which is the optimality condition.
"""

import numpy as np
from numba import njit

from timbrel.api import Floats, Ints

_TOLERANCE = 1e-3
"""The fraction by which a correlation may exceed λ. The objective's error is about its square."""
_MIN_INDEPENDENT_NORM = 1e-9

ActiveSet = tuple[Floats, Floats, Floats, Ints]
"""Signed atoms (d + 1, d), L (d + 1, d + 1), weights, and signed column numbers counted from 1."""


@njit(cache=True, nogil=True, fastmath=True)
def refine_codes(
    frames: Floats, atoms: Floats, atom_rows: Floats, initial_codes: Floats, penalty: float
) -> tuple[Floats, Ints, Ints]:
    """Return the values, columns and row starts of the exact (n, k) codes, in CSR form.

    `frames` is (n, d), `atoms` is (d, k) and `atom_rows` its contiguous transpose, `initial_codes`
    is (n, k), and `penalty` is λ.
    """
    d, k = atoms.shape
    values = np.empty(len(frames) * d, np.float32)
    columns = np.empty(len(frames) * d, np.int32)
    row_starts = np.zeros(len(frames) + 1, np.int32)
    active_set = (
        np.empty((d + 1, d)),
        np.zeros((d + 1, d + 1)),
        np.empty(d + 1),
        np.empty(d + 1, np.int32),
    )
    _, _, weights, signed_columns = active_set
    scratch = np.empty(d + 1)
    correlations = np.empty(k, np.float32)
    for row in range(len(frames)):
        frame = frames[row].astype(np.float64)
        size = _initialize_active_set(initial_codes[row], atom_rows, active_set)
        for _ in range(20 * d):
            size = _minimize_on_active_set(frame, penalty, active_set, size, scratch)
            best_column = _find_most_correlated_atom(frame, atoms, active_set, size, correlations)
            if abs(correlations[best_column]) <= penalty * (1 + _TOLERANCE):
                break
            if _append_atom(atom_rows, best_column, correlations[best_column], active_set, size):
                size += 1
            elif not _exchange_atom(atom_rows, active_set, size, scratch):
                break
        end = row_starts[row]
        for i in range(size):
            if weights[i] > 0:
                values[end] = weights[i] * np.sign(signed_columns[i])
                columns[end] = abs(signed_columns[i]) - 1
                end += 1
        row_starts[row + 1] = end
    return values[: row_starts[-1]], columns[: row_starts[-1]], row_starts


@njit(cache=True, nogil=True, fastmath=True)
def _initialize_active_set(initial_code: Floats, atom_rows: Floats, active_set: ActiveSet) -> int:
    """Fill `active_set` with the largest atoms of `initial_code`, and return its size."""
    support = np.flatnonzero(initial_code)
    size = 0
    # Largest first: removing an atom is cheaper at a higher index.
    for column in support[
        np.argsort(-np.abs(initial_code[support]))[: 3 * atom_rows.shape[1] // 4]
    ]:
        if _append_atom(atom_rows, column, initial_code[column], active_set, size):
            active_set[2][size] = abs(initial_code[column])
            size += 1
    return size


@njit(cache=True, nogil=True, fastmath=True)
def _append_atom(
    atom_rows: Floats, column: int, sign: float, active_set: ActiveSet, size: int
) -> bool:
    """Write atom `column` at index `size`, with zero weight. Return whether it is independent."""
    signed_atoms, cholesky, weights, signed_columns = active_set
    direction = 1 if sign > 0 else -1
    for axis in range(signed_atoms.shape[1]):
        signed_atoms[size, axis] = direction * atom_rows[column, axis]
    weights[size], signed_columns[size] = 0.0, direction * (column + 1)
    for i in range(size):
        overlap = _dot_prefix(signed_atoms[i], signed_atoms[size], signed_atoms.shape[1])
        cholesky[size, i] = (overlap - _dot_prefix(cholesky[i], cholesky[size], i)) / cholesky[i, i]
    residual_norm = _dot_prefix(
        signed_atoms[size], signed_atoms[size], signed_atoms.shape[1]
    ) - _dot_prefix(cholesky[size], cholesky[size], size)
    cholesky[size, size] = np.sqrt(max(residual_norm, 0.0))
    return bool(size < signed_atoms.shape[1] and residual_norm > _MIN_INDEPENDENT_NORM)


@njit(cache=True, nogil=True, fastmath=True)
def _remove_atom(index: int, active_set: ActiveSet, size: int) -> None:
    """Remove the atom at `index`, and make L triangular again with Givens rotations."""
    signed_atoms, cholesky, weights, signed_columns = active_set
    for i in range(index, size - 1):
        for axis in range(signed_atoms.shape[1]):
            signed_atoms[i, axis] = signed_atoms[i + 1, axis]
        for j in range(i + 2):
            cholesky[i, j] = cholesky[i + 1, j]
        weights[i], signed_columns[i] = weights[i + 1], signed_columns[i + 1]
    for j in range(index, size - 1):
        length = np.sqrt(cholesky[j, j] ** 2 + cholesky[j, j + 1] ** 2)
        cos, sin = cholesky[j, j] / length, cholesky[j, j + 1] / length
        for i in range(j, size - 1):
            left, right = cholesky[i, j], cholesky[i, j + 1]
            cholesky[i, j], cholesky[i, j + 1] = cos * left + sin * right, cos * right - sin * left


@njit(cache=True, nogil=True, fastmath=True)
def _minimize_on_active_set(
    frame: Floats, penalty: float, active_set: ActiveSet, size: int, optimum: Floats
) -> int:
    """Move the weights to the optimum on `active_set`, and return its new size."""
    signed_atoms, cholesky, weights, _ = active_set
    while True:
        for i in range(size):
            correlation = _dot_prefix(signed_atoms[i], frame, len(frame)) - penalty
            optimum[i] = (correlation - _dot_prefix(cholesky[i], optimum, i)) / cholesky[i, i]
        _back_substitute(cholesky, optimum, size)
        step_size, leaving_index = 1.0, -1
        for i in range(size):
            if optimum[i] < 0 and weights[i] < step_size * (weights[i] - optimum[i]):
                step_size, leaving_index = weights[i] / (weights[i] - optimum[i]), i
        for i in range(size):
            weights[i] += step_size * (optimum[i] - weights[i])
        if leaving_index < 0:
            return size
        _remove_atom(leaving_index, active_set, size)
        size -= 1


@njit(cache=True, nogil=True, fastmath=True)
def _exchange_atom(
    atom_rows: Floats, active_set: ActiveSet, size: int, coefficients: Floats
) -> bool:
    """Swap in the appended, linearly dependent atom at equal fit. Return False if impossible."""
    _, cholesky, weights, signed_columns = active_set
    signed_column = signed_columns[size]
    coefficients[:size] = cholesky[size, :size]
    _back_substitute(cholesky, coefficients, size)
    step_size, leaving_index = 1e300, -1
    for i in range(size):
        if coefficients[i] > 1e-6 and weights[i] < step_size * coefficients[i]:
            step_size, leaving_index = weights[i] / coefficients[i], i
    if leaving_index < 0:
        return False
    for i in range(size):
        weights[i] -= step_size * coefficients[i]
    _remove_atom(leaving_index, active_set, size)
    _append_atom(atom_rows, abs(signed_column) - 1, float(signed_column), active_set, size - 1)
    weights[size - 1] = step_size
    return True


@njit(cache=True, nogil=True, fastmath=True)
def _find_most_correlated_atom(
    frame: Floats, atoms: Floats, active_set: ActiveSet, size: int, correlations: Floats
) -> int:
    """Fill `correlations` with those of the residual, and return the column of the largest."""
    signed_atoms, _, weights, _ = active_set
    residual = frame.copy()
    for i in range(size):
        for axis in range(len(frame)):
            residual[axis] -= weights[i] * signed_atoms[i, axis]
    correlations[:] = 0
    for axis in range(len(frame)):
        value, atom_components = np.float32(residual[axis]), atoms[axis]
        for j in range(len(atom_components)):
            correlations[j] += value * atom_components[j]
    # Without their sign bit, floats sort as integers, whose maximum the compiler vectorizes.
    bits = correlations.view(np.int32)
    max_key = 0
    for j in range(len(bits)):
        max_key = max(max_key, (int(bits[j] & 0x7FFFFFFF) << 32) | j)
    return max_key & 0xFFFFFFFF


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _back_substitute(cholesky: Floats, values: Floats, size: int) -> None:
    for i in range(size - 1, -1, -1):
        value = values[i] / cholesky[i, i]
        values[i] = value
        for j in range(i):
            values[j] -= value * cholesky[i, j]


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _dot_prefix(first: Floats, second: Floats, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += first[i] * second[i]
    return total
