from itertools import product

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import PolynomialFeatures

from timbrel.learning import feature_selection
from timbrel.learning.classifiers import COVARIANCES, METHODS, fit_classifier

RNG = np.random.default_rng(0)
CLASSES = RNG.integers(3, size=3000)
MIXES = np.eye(3) + 0.4 * RNG.normal(size=(3, 3, 3))
# Heavy tails, so that a Gaussian is the wrong model.
ROWS = np.einsum("nd,nde->ne", RNG.laplace(size=(3000, 3)), MIXES[CLASSES]) / 2 + np.eye(3)[CLASSES]


def fit_posteriors(method, covariance):
    return np.exp(fit_classifier(ROWS, CLASSES, method, covariance).predict_log_posteriors(ROWS))


@pytest.mark.parametrize(
    ("covariance", "reference"),
    [
        ("full", QuadraticDiscriminantAnalysis),
        ("common", LinearDiscriminantAnalysis),
        ("diagonal", GaussianNB),
    ],
)
def test_generative_classifier_matches_scikit_learn(covariance, reference):
    expected = reference().fit(ROWS, CLASSES).predict_proba(ROWS)
    assert np.abs(fit_posteriors("generative", covariance) - expected).mean() < 1e-3


def test_discriminative_classifier_matches_scikit_learn():
    terms = PolynomialFeatures(2).fit_transform(ROWS)
    expected = LogisticRegression(alpha=5, max_iter=999).fit(terms, CLASSES).predict_proba(terms)
    assert np.abs(fit_posteriors("discriminative", "full") - expected).mean() < 0.01


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_hybrid_likelihood_is_near_discriminative_and_above_generative(covariance):
    generative, discriminative, hybrid = (
        np.log(fit_posteriors(method, covariance)[np.arange(3000), CLASSES]).mean()
        for method in METHODS
    )
    assert hybrid > generative
    assert hybrid > discriminative - 0.02


def test_selection_finds_the_informative_features():
    rows = np.hstack([RNG.normal(size=(3000, 3)), ROWS])
    order = feature_selection.rank_features(rows, CLASSES, 6, lambda fraction: None)
    assert set(order[:3]) == {3, 4, 5}
    folds = feature_selection.assign_stratified_folds(
        CLASSES, sources := 3 * (np.arange(3000) // 100) + CLASSES
    )
    assert len(set(zip(sources, folds, strict=True))) == len(set(sources))
    assert set(zip(CLASSES, folds, strict=True)) == set(product(range(3), repeat=2))
    trials = [
        feature_selection.evaluate_classifier(
            rows[:, order[:size]], CLASSES, folds, "hybrid", "full"
        )
        for size in range(1, 7)
    ]
    assert [
        feature_selection.select_best_trial(trials, criterion).size for criterion in ("aic", "bic")
    ] == [3, 3]
    assert feature_selection.select_best_trial(trials, "validation").size >= 3
