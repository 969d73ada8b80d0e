import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LassoLars

from timbrel.api import Training
from timbrel_plugins.encoders.admm import run_admm
from timbrel_plugins.encoders.dictionary_encoders import VQ, Cosine, Lasso
from timbrel_plugins.poolings import PPK, MaxAbs, Mean


def make_frames_and_atoms(seed, d=39, k=256, n=20):
    rng = np.random.default_rng(seed)
    atoms = rng.normal(size=(d, k)).astype(np.float32)
    return 2 * rng.normal(size=(n, d)).astype(np.float32), atoms / np.linalg.norm(atoms, axis=0)


def compute_objective(frames, atoms, codes, penalty):
    return 0.5 * ((frames - codes @ atoms.T) ** 2).sum(1) + penalty * np.abs(codes).sum(1)


def solve_with_lars(frames, atoms, penalty):
    solver = LassoLars(penalty / len(atoms), fit_intercept=False, max_iter=5000)
    return solver.fit(atoms.astype(float), frames.T.astype(float)).coef_


@given(st.integers(0, 99), st.integers(1, 300), st.integers(1, 80))
def test_vq_picks_the_nearest_codewords(seed, k, tau):
    tau = min(tau, k)
    frames, atoms = make_frames_and_atoms(seed, k=k)
    codes = VQ(k, tau).encode(frames, {"atoms": atoms}).toarray()
    distances = np.linalg.norm(frames[:, :, None] - atoms, axis=1)
    assert ((codes > 0).sum(1) == tau).all()
    assert (codes * distances).sum(1) == pytest.approx(
        np.sort(distances)[:, :tau].mean(1), rel=1e-5
    )


def test_vq_breaks_ties():
    frames, atoms = make_frames_and_atoms(0)
    assert (VQ(256).encode(0 * frames, {"atoms": atoms}).toarray().max(1) == 1 / 8).all()


def test_cosine_follows_its_formula():
    frames, atoms = make_frames_and_atoms(1)
    cosines = frames @ atoms / np.linalg.norm(frames, axis=1, keepdims=True)
    expected = np.sign(cosines) * np.maximum(np.abs(cosines) - 0.2, 0)
    assert Cosine(256, 0.2).encode(frames, {"atoms": atoms}) == pytest.approx(expected, abs=1e-6)


@settings(max_examples=25)
@given(st.integers(0, 99), st.sampled_from([0.01, 0.1, 1.0, 100.0]), st.sampled_from([8, 39, 1024]))
def test_lasso_reaches_the_objective_of_an_exact_solver(seed, penalty, k):
    frames, atoms = make_frames_and_atoms(seed, k=k, n=4)
    codes = Lasso(k, penalty).encode(frames, {"atoms": atoms}).toarray()
    optimum = compute_objective(frames, atoms, solve_with_lars(frames, atoms, penalty), penalty)
    assert (compute_objective(frames, atoms, codes, penalty) <= optimum * 1.0001).all()


def test_lasso_handles_duplicate_atoms():
    frames, atoms = make_frames_and_atoms(2, k=64)
    codes = Lasso(128).encode(frames, {"atoms": np.hstack([atoms, atoms])}).toarray()
    actual = compute_objective(frames, np.hstack([atoms, atoms]), codes, 0.1)
    assert actual == pytest.approx(
        compute_objective(frames, atoms, solve_with_lars(frames, atoms, 0.1), 0.1), rel=1e-3
    )


def test_admm_converges_without_refinement():
    frames, atoms = make_frames_and_atoms(3)
    actual = compute_objective(frames, atoms, run_admm(frames, atoms, 1.0, 500), 1.0)
    assert actual == pytest.approx(
        compute_objective(frames, atoms, solve_with_lars(frames, atoms, 1.0), 1.0), rel=1e-3
    )


@pytest.mark.parametrize(("encoder", "active_count"), [(VQ(48), 1), (Lasso(48), 3)])
def test_training_recovers_planted_atoms(encoder, active_count):
    rng = np.random.default_rng(0)
    _, planted = make_frames_and_atoms(4, d=24, k=32)
    frames = (
        planted.T[rng.integers(32, size=(8000, active_count))]
        * rng.uniform(3, 6, (8000, active_count, 1))
    ).sum(1)
    atoms = encoder.train(Training(frames.astype(np.float32), rng))["atoms"]
    assert np.linalg.norm(atoms, axis=0) == pytest.approx(1, abs=1e-5)
    assert np.mean(np.abs(planted.T @ atoms).max(1) > 0.95) > 0.9


@pytest.mark.parametrize("array_type", [np.asarray, sparse.csr_array])
def test_codeword_poolings(array_type):
    codes = np.array([[0, -3, 1], [0, 2, 7]], np.float32)
    actual = [
        pooling.finish(pooling.summarise(array_type(codes)), 2).tolist()
        for pooling in (Mean(), MaxAbs(), PPK())
    ]
    assert actual == [[0, -0.5, 4], [0, 3, 7], pytest.approx([0, -(0.5**0.5), 2])]
