"""L2-regularised logistic regression, for many tags at once."""

import numpy as np

from timbrel.common.arrays import Floats

_BIAS_INPUT = 0.3
"""The constant input, about as large as the leading axes of a point, to condition the problem."""
_TOLERANCE = 3e-3
_MAX_ITERATIONS = 200
_MAX_STEP = 4.0
"""In logits. The local curvature is a poor estimate over a longer step."""


def fit_logistic(
    points: Floats,
    costs: Floats,
    initial_weights: Floats | None = None,
    offsets: Floats | float = 0.0,
) -> Floats:
    """Return (tags, d + 1) weights for (n, d) `points`. The last column is the bias.

    For each tag, this minimizes ½‖w‖² + Σ |cost| · log(1 + exp(−sign(cost) · logit)). `costs` is
    (tags, n), and the (tags, n) `offsets` are added to the logits. Each conjugate-gradient
    iteration takes two matrix products for all tags, and `initial_weights` is a warm start.
    """
    inputs = np.hstack([points, np.full((len(points), 1), _BIAS_INPUT, np.float32)])
    scale = np.append(np.ones(points.shape[1]), _BIAS_INPUT).astype(np.float32)
    penalty = (scale == 1).astype(np.float32)
    weights = (
        np.zeros((len(costs), len(scale)), np.float32)
        if initial_weights is None
        else initial_weights / scale
    )
    half_costs = np.abs(costs) / 2
    target_term = (costs / 2) @ inputs
    half_logits = (weights / 2) @ inputs.T + offsets / 2
    tolerance = _TOLERANCE**2 * np.minimum(np.vecdot(target_term, target_term), 100) + 1e-12
    direction = previous_gradient = np.zeros_like(weights)
    for _ in range(_MAX_ITERATIONS):
        tanh_logits = np.tanh(half_logits)  # 2p − 1
        weighted_tanh = half_costs * tanh_logits
        gradient = weighted_tanh @ inputs - target_term + penalty * weights
        if (np.vecdot(gradient, gradient) < tolerance).all():
            break
        beta = np.vecdot(gradient, gradient - previous_gradient) / (
            np.vecdot(previous_gradient, previous_gradient) + 1e-20
        )
        direction, previous_gradient = beta.clip(0, 2)[:, None] * direction - gradient, gradient
        logit_direction = direction @ inputs.T
        curvature = (
            np.vecdot((half_costs - weighted_tanh * tanh_logits) * logit_direction, logit_direction)
            / 2
        )
        curvature += np.vecdot(penalty * direction, direction) + 1e-20
        max_step = _MAX_STEP / (np.linalg.norm(direction, axis=1) + 1e-20)
        step = (-np.vecdot(gradient, direction) / curvature).clip(-max_step, max_step)[:, None]
        weights = weights + step * direction
        half_logits += (step / 2) * logit_direction
    return np.asarray(weights * scale)


def compute_logits(points: Floats, weights: Floats) -> Floats:
    """Return the (n, tags) log-odds of `points`, or (n,) if `weights` is for one tag."""
    return np.asarray(points @ weights[..., :-1].T + weights[..., -1])
