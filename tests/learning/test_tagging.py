import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score

from timbrel.learning.folds import assign_group_folds, group_by_artist
from timbrel.learning.linear_algebra import normalize_rows
from timbrel.learning.logistic import compute_logits, fit_logistic
from timbrel.learning.ranking_metrics import compute_auc, compute_average_precision
from timbrel.learning.tag_fitting import Evidence, fit_tags, select_settings


def generate_points(rng, count=300, dimensions=16):
    return normalize_rows(rng.normal(size=(count, dimensions))).astype(np.float32)


def mask_to_evidence(positive):
    return np.where(np.atleast_2d(positive), Evidence.POSITIVE, Evidence.IMPLIED).astype(np.int8)


@settings(max_examples=20)
@given(st.integers(0, 99), st.sampled_from([0.05, 1.0, 30.0]), st.booleans())
def test_logistic_regression_agrees_with_scikit_learn(seed, strength, is_warm_start):
    rng = np.random.default_rng(seed)
    points = generate_points(rng)
    labels = points[:, :3].T + rng.normal(0, 0.2, (3, 300)) > 0.2
    weights = strength * rng.uniform(0.5, 2, labels.shape)
    start = rng.normal(0, 5, (3, 17)).astype(np.float32) if is_warm_start else None
    fitted = fit_logistic(points, np.where(labels, weights, -weights).astype(np.float32), start)
    for tag_weights, tag_labels, weight in zip(fitted, labels, weights, strict=True):
        reference = LogisticRegression(tol=1e-8, max_iter=1000).fit(points, tag_labels, weight)
        assert compute_logits(points, tag_weights) == pytest.approx(
            reference.decision_function(points), abs=0.05
        )


@given(st.integers(0, 99))
def test_measures_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    scores, relevant = rng.normal(size=(1, 50)), rng.permutation(50)[None] < 9
    assert compute_average_precision(scores, relevant) == pytest.approx(
        average_precision_score(relevant[0], scores[0])
    )
    tied = scores.round()
    assert compute_auc(tied, relevant, ~relevant) == pytest.approx(
        roc_auc_score(relevant[0], tied[0])
    )


@given(st.lists(st.lists(st.sampled_from("abcdefghijklmnop"), max_size=2), min_size=1))
def test_no_artist_is_in_two_folds(credits):
    folds = assign_group_folds(group_by_artist(credits), 3)
    pairs = {(name, fold) for names, fold in zip(credits, folds, strict=True) for name in names}
    assert len(pairs) == len({name for name, _ in pairs})


def test_held_out_auc_does_not_leak_through_artists():
    rng = np.random.default_rng(0)
    artists = np.arange(600) // 10
    points = normalize_rows(
        generate_points(rng, 60, 128)[artists] + 0.3 * generate_points(rng, 600, 128)
    )
    real, arbitrary = points[:, :40].sum(axis=1) > 0, artists % 2 == 0
    points[:, 0] += np.where(real, 0.3, -0.3)
    _, grouped_auc = select_settings(points, mask_to_evidence([real, arbitrary]), artists)
    _, ungrouped_auc = select_settings(points, mask_to_evidence([real, arbitrary]), np.arange(600))
    assert grouped_auc[0] > 0.9
    assert grouped_auc[1] < 0.7 < 0.95 < ungrouped_auc[1]


def test_selection_weakens_regularization_where_that_helps():
    rng = np.random.default_rng(0)
    points = generate_points(rng, 900, 8) * np.float32(0.1)
    shared_noise = rng.normal(0, 0.5, 900).astype(np.float32)
    positive = points[:, 0] > 0
    points[:, 0], points[:, 1] = (
        points[:, 0] / 2 + shared_noise,
        shared_noise,
    )  # only their difference is informative
    selected, _ = select_settings(points, mask_to_evidence(positive), np.arange(900))
    assert selected[0, 0] > 1


def test_tag_is_learned_from_three_examples_without_negatives():
    points = generate_points(np.random.default_rng(0))
    points[:60, 0] += 1
    evidence = np.full((1, 300), Evidence.UNKNOWN, np.int8)
    evidence[0, :3] = Evidence.POSITIVE
    scores = compute_logits(points, fit_tags(points, evidence, np.ones((1, 2)))[0])
    assert roc_auc_score(np.arange(3, 300) < 60, scores[3:]) > 0.95


def test_unknown_tracks_are_ignored_given_enough_negatives():
    points = generate_points(np.random.default_rng(0))
    evidence = mask_to_evidence(points[:, 0] > 0)
    evidence[0, 100:] = Evidence.UNKNOWN
    setting = np.ones((1, 2))
    assert fit_tags(points, evidence, setting) == pytest.approx(
        fit_tags(points[:100], evidence[:, :100], setting), abs=1e-3
    )
