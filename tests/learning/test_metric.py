from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from timbrel.learning.linear_algebra import normalize_rows
from timbrel.learning.metric_learning import find_similar_artists, train_and_test_metric
from timbrel.learning.mlr import find_most_violated_constraint, learn_metrics
from timbrel.learning.search_space import ViewPart, closeness_to_score, compute_closeness, fit_space


@settings(max_examples=20)
@given(st.integers(0, 999))
def test_constraint_oracle_matches_a_loop_over_pairs(seed):
    rng = np.random.default_rng(seed)
    points, root = rng.normal(size=(12, 3)), rng.normal(size=(3, 3)) / 2
    metric, groups = root @ root.T, np.arange(12) % 3
    plane, loss, hinge = np.zeros((3, 3)), 0.0, 0.0
    for query in range(5):
        relevant = [i for i in range(12) if i != query and groups[i] == groups[query]]
        pairs = list(product(relevant, np.flatnonzero(groups != groups[query])))
        for i, j in pairs:
            gap = np.outer(points[query] - points[j], points[query] - points[j]) - np.outer(
                points[query] - points[i], points[query] - points[i]
            )
            if (margin := 1 - 2 * np.vdot(metric, gap)) > 0:
                plane += 2 * gap / len(pairs) / 5
                loss += 1 / len(pairs) / 5
                hinge += margin / len(pairs) / 5
    actual_plane, actual_loss = find_most_violated_constraint(
        points, groups[:5, None] == groups, metric
    )
    assert actual_plane == pytest.approx(plane)
    assert actual_loss == pytest.approx(loss)
    assert actual_loss - np.vdot(metric, actual_plane) == pytest.approx(hinge)


def generate_planted_points(rng, artist_count=100, dimensions=12):
    """Return points whose artists differ along three hidden axes, their artists, and those axes."""
    axes = np.linalg.qr(rng.normal(size=(dimensions, dimensions)))[0]
    artists = np.arange(4 * artist_count) // 4
    hidden = rng.normal(size=(len(artists), dimensions))
    hidden[:, :3] = rng.normal(size=(artist_count, 3))[artists] + 0.1 * hidden[:, :3]
    return hidden @ axes.T / np.sqrt(dimensions), artists, axes[:, :3]


def test_mlr_recovers_a_planted_metric():
    points, artists, axes = generate_planted_points(np.random.default_rng(0))
    (metric,) = learn_metrics(points, artists[:, None] == artists, [100.0])
    assert np.linalg.eigvalsh(metric).min() > -1e-9
    assert np.trace(axes.T @ metric @ axes) > 0.95 * np.trace(metric)


def test_metric_is_an_improvement_only_if_it_helps_held_out_artists():
    rng = np.random.default_rng(0)
    points, artists, _ = generate_planted_points(rng)
    assert train_and_test_metric(
        normalize_rows(points), artists[:, None] == artists, artists
    ).is_improvement
    isotropic_points = normalize_rows(
        rng.normal(size=(100, 12))[artists] + 0.1 * rng.normal(size=points.shape)
    )
    assert not train_and_test_metric(
        isotropic_points, artists[:, None] == artists, artists
    ).is_improvement
    assert (
        train_and_test_metric(
            normalize_rows(points[:20]), artists[:20, None] == artists[:20], artists[:20]
        )
        is None
    )


def test_artist_similarity_follows_shared_listeners():
    names = {f"artist {index}": index for index in range(8)}
    plays = [
        (f"fan {index // 2}.{user}", name, 50) for name, index in names.items() for user in range(3)
    ]
    plays += [("fan 0.0", "artist 7", 1), ("fan 0.0", "a stranger", 99)]
    pairs = np.arange(8) // 2
    assert np.array_equal(find_similar_artists(plays, names), pairs[:, None] == pairs)


def test_space_downweights_within_track_variation():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(150, 20)).astype(np.float32)
    difference = (rng.normal(size=vectors.shape) * (np.arange(20) == 0)).astype(np.float32)
    space = fit_space(
        vectors,
        np.stack([vectors, difference], axis=1),
        [ViewPart(20, 1, True)],
        allow_anchors=True,
    )
    cosines = [
        np.vecdot(space.embed(vectors), space.embed(vectors + 2 * step)).mean()
        for step in np.eye(20)[:2]
    ]
    assert 1 - cosines[0] < (1 - cosines[1]) / 3


@pytest.mark.parametrize("dimensions", [3, 100])
def test_a_typical_pair_scores_one_half_in_any_library(dimensions):
    vectors = np.random.default_rng(0).normal(size=(400, dimensions)).astype(np.float32)
    space = fit_space(
        vectors, np.empty((0, 2, dimensions)), [ViewPart(dimensions, 1, False)], allow_anchors=True
    )
    points = space.embed(vectors)
    point_hubness = space.compute_hubness(points)
    scores = closeness_to_score(compute_closeness(points @ points.T, point_hubness, point_hubness))
    assert 0 < scores.min() < scores.max() < 1
    assert np.quantile(scores, [0.16, 0.5, 0.84]) == pytest.approx([1 / 3, 1 / 2, 2 / 3], abs=0.04)
