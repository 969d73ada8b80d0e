"""The three classifiers that Nielsen (2005) compares. Each is a softmax of quadratic forms.

The generative method fits a Gaussian to each class. The discriminative method fits the forms
directly, by conditional likelihood. The hybrid method, the thesis's "new model", keeps the Gaussian
parameters and trains them by conditional likelihood.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import numpy as np

from timbrel.common.arrays import Floats, Ints

Method = Literal["generative", "discriminative", "hybrid"]
Covariance = Literal["full", "common", "diagonal"]
METHODS: tuple[Method, ...] = get_args(Method)
COVARIANCES: tuple[Covariance, ...] = get_args(Covariance)

_RIDGE = 1e-4
"""Added to a covariance's diagonal to keep it invertible. It assumes standardized features."""
_WEIGHT_DECAY = 2e-3
"""Keeps trained weights small where the classes do not overlap."""

_Parameters = list[Floats]
_Backward = Callable[[Floats], _Parameters]
"""Maps the (n, classes) gradient with respect to the logits to that of the parameters."""


class QuadraticClassifier(NamedTuple):
    """The logit of class c is x' A[c] x + b[c]' x + k[c]."""

    quadratic: Floats
    linear: Floats
    constant: Floats

    def compute_logits(self, rows: Floats) -> Floats:
        """Return the (n, classes) logits of the (n, d) `rows`."""
        quadratic_terms = np.vecdot(rows @ self.quadratic, rows).T
        return np.asarray(quadratic_terms + rows @ self.linear.T + self.constant)

    def predict_log_posteriors(self, rows: Floats) -> Floats:
        """Return the (n, classes) log probabilities of the (n, d) `rows`."""
        logits = self.compute_logits(
            rows
        )  # SciPy's log_softmax would add its import to every start
        return np.asarray(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))


def count_parameters(
    method: Method, covariance: Covariance, class_count: int, feature_count: int
) -> int:
    """Return the number of free parameters of a classifier, for AIC and BIC."""
    symmetric_size = feature_count * (feature_count + 1) // 2
    quadratic_per_class = {"full": symmetric_size, "common": 0, "diagonal": feature_count}[
        covariance
    ]
    if method == "discriminative":  # adding one form to all classes changes nothing
        return (class_count - 1) * (quadratic_per_class + feature_count + 1)
    return (
        class_count * (quadratic_per_class + feature_count + 1)
        - 1
        + symmetric_size * (covariance == "common")
    )


def fit_classifier(
    rows: Floats, classes: Ints, method: Method, covariance: Covariance, iterations: int = 200
) -> QuadraticClassifier:
    """Fit a classifier to (n, d) standardized `rows` and their (n,) zero-based `classes`."""
    one_hot = np.eye(classes.max() + 1)[classes]
    counts = one_hot.sum(axis=0)
    means = one_hot.T @ rows / counts[:, None]
    scatters = _compute_scatter(rows - means[:, None], one_hot)
    divisors = counts.mean() if covariance == "common" else counts[:, None, None]
    covariances = _constrain_matrices(scatters, covariance) / divisors + _RIDGE * np.eye(
        rows.shape[1]
    )
    factors = np.linalg.cholesky(np.linalg.inv(covariances))
    log_weights = np.log(counts) + np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)

    def build_from_forms(parameters: _Parameters) -> tuple[QuadraticClassifier, _Backward]:
        return QuadraticClassifier(*parameters), lambda logit_gradient: [
            _constrain_matrices(_compute_scatter(rows, logit_gradient), covariance),
            logit_gradient.T @ rows,
            logit_gradient.sum(axis=0),
        ]

    def build_from_gaussians(parameters: _Parameters) -> tuple[QuadraticClassifier, _Backward]:
        factors, means, log_weights = parameters
        precisions = factors @ factors.mT
        linear = (precisions @ means[..., None])[..., 0]

        def backward(logit_gradient: Floats) -> _Parameters:
            weight_gradient = logit_gradient.sum(axis=0)
            weighted_offsets = logit_gradient.T @ rows - weight_gradient[:, None] * means
            factor_gradient = _constrain_matrices(
                _compute_scatter(rows - means[:, None], logit_gradient) @ factors, covariance
            )
            return [
                -factor_gradient,
                (precisions @ weighted_offsets[..., None])[..., 0],
                weight_gradient,
            ]

        return QuadraticClassifier(
            -precisions / 2, linear, log_weights - np.vecdot(linear, means) / 2
        ), backward

    initial = [factors, means, log_weights - log_weights.mean()]
    generative = build_from_gaussians(initial)[0]
    if method == "generative":
        return generative
    if method == "hybrid":
        return _maximize_likelihood(build_from_gaussians, initial, rows, one_hot, iterations)
    return _maximize_likelihood(
        build_from_forms, [np.zeros_like(array) for array in generative], rows, one_hot, iterations
    )


def _maximize_likelihood(
    build: Callable[[_Parameters], tuple[QuadraticClassifier, _Backward]],
    initial: _Parameters,
    rows: Floats,
    one_hot: Floats,
    iterations: int,
) -> QuadraticClassifier:
    """Optimize the `initial` parameters by L-BFGS. `build` maps parameters to a classifier."""
    from scipy.optimize import minimize

    split_indices = np.cumsum([array.size for array in initial])[:-1]

    def unflatten(flat: Floats) -> _Parameters:
        return [
            part.reshape(array.shape)
            for part, array in zip(np.split(flat, split_indices), initial, strict=True)
        ]

    def compute_loss(flat: Floats) -> tuple[float, Floats]:
        classifier, backward = build(unflatten(flat))
        log_posteriors = classifier.predict_log_posteriors(rows)
        gradient = np.concatenate(
            backward((np.exp(log_posteriors) - one_hot) / len(rows)), axis=None
        )
        value = -(log_posteriors * one_hot).sum() / len(rows)
        return float(value + _WEIGHT_DECAY / 2 * flat @ flat), gradient + _WEIGHT_DECAY * flat

    flat = np.concatenate(initial, axis=None)
    solution = minimize(
        compute_loss, flat, jac=True, method="L-BFGS-B", options={"maxiter": iterations}
    )
    return build(unflatten(solution.x))[0]


def _compute_scatter(rows: Floats, weights: Floats) -> Floats:
    """Return (classes, d, d) weighted sums of outer products. `weights` is (n, classes)."""
    return np.asarray((rows * weights.T[..., None]).mT @ rows)


def _constrain_matrices(matrices: Floats, covariance: Covariance) -> Floats:
    """Project (classes, d, d) `matrices` onto the structure that `covariance` allows."""
    if covariance == "common":
        return np.repeat(matrices.mean(axis=0, keepdims=True), len(matrices), axis=0)
    return matrices * np.eye(matrices.shape[1]) if covariance == "diagonal" else matrices
