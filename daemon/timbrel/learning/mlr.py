"""Metric Learning to Rank with the AUC loss: McFee and Lanckriet (2010).

With δ the squared distance under W, this minimises over positive semidefinite W

    tr(W)/m + C · mean_q mean_{i relevant, j not} max(0, 1 − 2(δ(q,j) − δ(q,i)))

by cutting planes with one slack variable, and ADMM for each restricted problem (Lim, McFee and
Lanckriet 2013).
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from timbrel.common.arrays import Floats, Mask

_TOLERANCE = 5e-3
_MAX_ROUNDS = 40
_MAX_ADMM_STEPS = 10
_MAX_INACTIVE_ROUNDS = 25


def find_most_violated_constraint(
    points: Floats, relevant: Mask, metric: Floats
) -> tuple[Floats, float]:
    """Return the cutting plane ⟨W, Ψ⟩ ≥ Δ − ξ that `metric` violates most, as (Ψ, Δ).

    `points` is (n, m). Row q of the (queries, n) mask `relevant` belongs to point q, and needs an
    item of each kind besides q itself.
    """
    query_count = len(relevant)
    off_diagonal = ~np.eye(query_count, len(points), dtype=bool)
    positive, negative = relevant & off_diagonal, ~relevant & off_diagonal
    projected = points @ metric.astype(points.dtype)
    # The query's squared norm is omitted, since it does not affect the order.
    keys = np.vecdot(projected, points) - 2 * projected[:query_count] @ points.T + 0.5 * positive
    order = np.argsort(keys, axis=1)
    is_positive = np.take_along_axis(positive, order, axis=1)
    is_negative = np.take_along_axis(negative, order, axis=1)
    negatives_before = is_negative.cumsum(axis=1, dtype=np.int32)
    cumulative_positives = is_positive.cumsum(axis=1, dtype=np.int32)
    pair_counts = cumulative_positives[:, -1:] * negatives_before[:, -1:]
    positive_violations = is_positive * negatives_before
    negative_violations = is_negative * (cumulative_positives[:, -1:] - cumulative_positives)
    weights = np.empty(keys.shape, points.dtype)
    np.put_along_axis(
        weights, order, 2 * (positive_violations - negative_violations) / pair_counts, axis=1
    )
    cross = points[:query_count].T @ (weights @ points)
    plane = (cross + cross.T - (points.T * weights.sum(axis=0)) @ points) / query_count
    return plane.astype(np.float64), float(
        (positive_violations.sum(axis=1) / pair_counts[:, 0]).mean()
    )


def learn_metrics(points: Floats, relevant: Mask, trade_offs: Iterable[float]) -> Iterator[Floats]:
    """Yield an (m, m) metric for each C in `trade_offs`, reusing the cutting planes found."""
    solver = _RestrictedProblem(points.shape[1])
    metric = solver.metric
    for trade_off in trade_offs:
        for round_index in range(_MAX_ROUNDS):
            plane, loss = find_most_violated_constraint(points, relevant, metric)
            if round_index and loss - np.vdot(metric, plane) <= solver.compute_slack() + _TOLERANCE:
                break
            solver.add_plane(plane, loss)
            metric = solver.solve(trade_off)
        yield metric


def factorize_metric(metric: Floats) -> Floats:
    """Return the symmetric L with `metric` = LLᵀ, so that `points @ L` has Euclidean distances."""
    values, vectors = np.linalg.eigh(metric)
    return np.asarray((vectors * np.sqrt(values.clip(0))) @ vectors.T)


class _RestrictedProblem:
    """The optimization problem restricted to the cutting planes found so far."""

    def __init__(self, size: int) -> None:
        self.metric = np.eye(size)  # Z, the copy of W that is kept positive semidefinite
        self._dual = np.zeros((size, size))
        self._rho = 0.1 / size
        self._planes = np.empty((0, size * size))
        self._losses = np.empty(0)
        self._inactive_rounds = np.empty(0)

    def add_plane(self, plane: Floats, loss: float) -> None:
        is_active = self._inactive_rounds < _MAX_INACTIVE_ROUNDS
        self._planes = np.vstack([self._planes[is_active], plane.ravel()])
        self._losses = np.append(self._losses[is_active], loss)
        self._inactive_rounds = np.append(self._inactive_rounds[is_active], 0)

    def compute_slack(self) -> float:
        return float((self._losses - self._planes @ self.metric.ravel()).max(initial=0))

    def solve(self, trade_off: float) -> Floats:
        size = len(self.metric)
        gram = self._planes @ self._planes.T
        root = np.linalg.cholesky(gram + (1e-9 * np.trace(gram) + 1e-18) * np.eye(len(gram)))
        for _ in range(_MAX_ADMM_STEPS):
            free = self.metric - self._dual - np.eye(size) / (size * self._rho)
            linear = self._rho * (self._planes @ free.ravel() - self._losses)
            multipliers = _solve_capped_quadratic(root, linear, trade_off)
            unconstrained = free + (multipliers @ self._planes).reshape(size, size) / self._rho
            values, vectors = np.linalg.eigh(unconstrained + self._dual)
            previous_metric, self.metric = self.metric, (vectors * values.clip(0)) @ vectors.T
            self._dual += unconstrained - self.metric
            primal = np.linalg.norm(unconstrained - self.metric) / (
                np.linalg.norm(self.metric) + 1e-9
            )
            dual = np.linalg.norm(self.metric - previous_metric) / (
                np.linalg.norm(self._dual) + 1e-9
            )
            if max(primal, dual) < 1e-3:
                break
            # The dual variable is scaled by ρ, so the two change together.
            rho_factor = 2.0 if primal > 10 * dual else 0.5 if dual > 10 * primal else 1.0
            self._rho, self._dual = self._rho * rho_factor, self._dual / rho_factor
        self._inactive_rounds = np.where(multipliers > 0, 0, self._inactive_rounds + 1)
        return self.metric


def _solve_capped_quadratic(root: Floats, linear: Floats, cap: float) -> Floats:
    """Minimise ½ αᵀ(root · rootᵀ)α + linearᵀα subject to α ≥ 0 and Σα ≤ cap."""
    target = -solve_triangular(root, linear, lower=True, check_finite=False)
    max_iterations = 50 * len(root)
    solution, _ = nnls(root.T, target, maxiter=max_iterations)
    if solution.sum() > cap:
        # The cap is met with equality, which one heavily weighted least-squares row enforces.
        row_weight = 1e3 * (np.abs(root).max() + np.sqrt(np.abs(linear).max() / cap))
        rows = np.vstack([root.T, np.full(len(root), row_weight)])
        solution, _ = nnls(rows, np.append(target, row_weight * cap), maxiter=max_iterations)
    return np.asarray(solution)
