"""Forward feature selection, and choosing how many to keep (Nielsen 2005, section 5.6)."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from timbrel.common.arrays import Floats, Ints
from timbrel.learning.classifiers import Covariance, Method, count_parameters, fit_classifier
from timbrel.learning.folds import assign_group_folds

Criterion = Literal["validation", "aic", "bic"]
SELECTION_FOLD_COUNT = 3
_MAX_RANKING_ROWS = 4000
_RANKING_ITERATIONS = 20
_CURVE_ITERATIONS = 80


class ClassifierTrial(NamedTuple):
    """The scores of one classifier on the first `size` features, as written to the curves file.

    `training` and `validation` are error rates over windows.
    """

    method: Method
    covariance: Covariance
    size: int
    training: float
    validation: float
    aic: float
    bic: float


def rank_features(
    rows: Floats, classes: Ints, count: int, report: Callable[[float], None]
) -> list[int]:
    """Return `count` columns of `rows`, selected greedily by the hybrid model's likelihood."""
    sample = np.random.default_rng(0).permutation(len(rows))[:_MAX_RANKING_ROWS]
    rows, classes = rows[sample], classes[sample]
    selected: list[int] = []

    def score_column(column: int) -> float:
        columns = rows[:, [*selected, column]]
        fitted = fit_classifier(columns, classes, "hybrid", "full", _RANKING_ITERATIONS)
        return _compute_log_likelihood(fitted.predict_log_posteriors(columns), classes)

    while len(selected) < count:
        selected.append(
            max(
                (column for column in range(rows.shape[1]) if column not in selected),
                key=score_column,
            )
        )
        report(len(selected) / count)
    return selected


def assign_stratified_folds(classes: Ints, sources: Ints) -> Ints:
    """Return a fold per window, without splitting `sources`, and with all `classes` in each."""
    folds = np.empty(len(classes), np.int64)
    for class_index in np.unique(classes):
        folds[classes == class_index] = assign_group_folds(
            sources[classes == class_index], SELECTION_FOLD_COUNT
        )
    return folds


def evaluate_classifier(
    rows: Floats, classes: Ints, folds: Ints, method: Method, covariance: Covariance
) -> ClassifierTrial:
    """Return the error rates, AIC and BIC of a classifier. `rows` must not overlap in time."""

    def fit_and_predict(train: slice | Ints, test: slice | Ints) -> Floats:
        fitted = fit_classifier(rows[train], classes[train], method, covariance, _CURVE_ITERATIONS)
        return fitted.predict_log_posteriors(rows[test])

    training_posteriors = fit_and_predict(slice(None), slice(None))
    held_out_posteriors = np.empty_like(training_posteriors)
    for fold in range(SELECTION_FOLD_COUNT):
        held_out_posteriors[folds == fold] = fit_and_predict(folds != fold, folds == fold)
    deviance = -2 * _compute_log_likelihood(training_posteriors, classes)
    parameter_count = count_parameters(
        method, covariance, training_posteriors.shape[1], rows.shape[1]
    )
    training, validation = (
        float(np.mean(log_posteriors.argmax(axis=1) != classes))
        for log_posteriors in (training_posteriors, held_out_posteriors)
    )
    aic, bic = deviance + 2 * parameter_count, deviance + parameter_count * float(np.log(len(rows)))
    return ClassifierTrial(method, covariance, rows.shape[1], training, validation, aic, bic)


def select_best_trial(trials: Sequence[ClassifierTrial], criterion: Criterion) -> ClassifierTrial:
    """Return the trial with the lowest `criterion`. Ties go to the one with fewest features."""
    return min(trials, key=lambda trial: (getattr(trial, criterion), trial.size))


def _compute_log_likelihood(log_posteriors: Floats, classes: Ints) -> float:
    return float(log_posteriors[np.arange(len(classes)), classes].sum())
