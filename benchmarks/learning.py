"""Encoders, dictionary training and tag models, beside SPAMS, NumPy and scikit-learn.

python benchmarks/learning.py MUSIC
"""

import os
import sys
import time
from functools import partial

import numpy as np
import spams
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from harness import find_music_files, print_row
from timbrel.api import Training
from timbrel.learning import tag_fitting
from timbrel.learning.linear_algebra import normalize_rows
from timbrel.learning.logistic import compute_logits
from timbrel.learning.ranking_metrics import compute_auc
from timbrel.pipeline.excerpts import ExcerptPlan
from timbrel.pipeline.extraction import AudioSegment, run_extractors
from timbrel.pipeline.framing import BLOCK_FRAMES
from timbrel.pipeline.model_file import find_starter_model
from timbrel.pipeline.recipe import find_recipe
from timbrel.pipeline.view_extractors import FeatureExtractor
from timbrel.workers.worker_context import WorkerContext
from timbrel_plugins.encoders.admm import solve_lasso
from timbrel_plugins.encoders.dictionary_encoders import Lasso
from timbrel_plugins.encoders.dictionary_learning import BATCH_SIZE, learn_dictionary

ATOM_COUNT = 1024


def measure_best_time(function, rounds=3):
    """Return the minimum seconds that `function` takes in `rounds` calls, and its result."""
    times = []
    for _ in range(rounds):
        start_time = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start_time)
    return min(times), result


def load_starter_view(context, name):
    return find_starter_model(find_recipe(name, {}, context.registry)).load_views(context.registry)[
        0
    ]


def extract_frames(context, view, music_directory):
    """Return shuffled (n, 39) frames of 30 s of each track."""
    track_frames = []
    for path in find_music_files(music_directory, min_seconds=60):
        with context.open_file(os.fsencode(path)) as audio_file:
            extractor = FeatureExtractor(view.view.feature, ExcerptPlan(30), context.guard)
            track_frames.append(
                view.transform_features(
                    run_extractors([extractor], [AudioSegment(audio_file.read(20, 50))])[0].value
                )
            )
    return np.random.default_rng(0).permutation(np.concatenate(track_frames))


def split_into_blocks(frames):
    return np.split(frames, range(BLOCK_FRAMES, len(frames), BLOCK_FRAMES))


def encode_blocks(encoder, frames, learned):
    return [encoder.encode(block, learned) for block in split_into_blocks(frames)]


def compute_objective(frames, atoms, codes, penalty):
    residual = frames - codes @ atoms.T
    return float((0.5 * (residual**2).sum() + penalty * abs(codes).sum()) / len(frames))


def solve_with_spams(frames, atoms, penalty):
    return spams.lasso(frames.T, D=np.asfortranarray(atoms), lambda1=penalty, numThreads=1).T


def benchmark_lasso(frames, atoms):
    print_row("λ", "frames/s", "SPAMS", "ratio", "objective above SPAMS")
    for penalty in (1.0, 0.1):
        encoder, learned = Lasso(penalty=penalty), {"atoms": atoms}
        seconds, _ = measure_best_time(partial(encode_blocks, encoder, frames, learned))
        spams_seconds, spams_codes = measure_best_time(
            partial(solve_with_spams, frames, atoms, penalty)
        )
        objective_value = compute_objective(frames, atoms, encoder.encode(frames, learned), penalty)
        excess = (
            f"{objective_value / compute_objective(frames, atoms, spams_codes, penalty) - 1:.4%}"
        )
        print_row(
            penalty,
            round(len(frames) / seconds),
            round(len(frames) / spams_seconds),
            spams_seconds / seconds,
            excess,
        )


def benchmark_pooled_encoders(context, frames):
    def encode_vq(block, atoms):
        return np.bincount(
            np.argpartition(block @ atoms, -8, axis=1)[:, -8:].ravel(), minlength=ATOM_COUNT
        )

    def encode_cosine(block, atoms):
        cosines = normalize_rows(block) @ atoms
        return (np.sign(cosines) * np.maximum(np.abs(cosines) - 0.4, 0)).sum(axis=0)

    print_row("with pooling", "µs a frame", "NumPy", "ratio")
    for name, reference in (("paper", encode_vq), ("cosine", encode_cosine)):
        trained = load_starter_view(context, name)
        view, learned, blocks = trained.view, trained.learned, split_into_blocks(frames)

        def run_plugin(view=view, learned=learned, blocks=blocks):
            return [view.pooling.summarise(view.encoder.encode(block, learned)) for block in blocks]

        def run_reference(reference=reference, learned=learned, blocks=blocks):
            return [reference(block, learned["atoms"]) for block in blocks]

        plugin_time, reference_time = (
            1e6 * measure_best_time(function, 5)[0] / len(frames)
            for function in (run_plugin, run_reference)
        )
        print_row(view.encoder.name, plugin_time, reference_time, reference_time / plugin_time)


def benchmark_dictionary(frames, held_out):
    def encode(batch, atoms):
        return solve_lasso(batch, atoms, 1.0)

    def train_timbrel(batches):
        return learn_dictionary(
            Training(frames, np.random.default_rng(0)), ATOM_COUNT, encode, batches
        )

    def train_spams(batches):
        options = {"lambda1": 1.0, "batchsize": BATCH_SIZE, "numThreads": 1, "verbose": False}
        return spams.trainDL(frames.T, K=ATOM_COUNT, iter=batches, **options)

    train_timbrel(2)
    print_row("dictionary", "batches", "seconds", "held-out objective")
    for name, train, batches in (
        ("SPAMS", train_spams, 150),
        ("Timbrel", train_timbrel, 150),
        ("Timbrel", train_timbrel, 300),
    ):
        seconds, atoms = measure_best_time(partial(train, batches), 1)
        objective_value = compute_objective(
            held_out, atoms, solve_with_spams(held_out, atoms, 1.0), 1.0
        )
        print_row(name, batches, seconds, f"{objective_value:.3f}")


def benchmark_tag_models(tag_count=140, track_count=3000):
    """The points and labels are synthetic, with about the AUC of real ones."""
    rng = np.random.default_rng(0)
    points = normalize_rows(
        rng.normal(size=(2 * track_count, 128)) / np.arange(8, 136) ** 0.5
    ).astype(np.float32)
    latent_scores = normalize_rows(rng.normal(size=(tag_count, 128))) @ points.T * 128**0.5
    positive = latent_scores + 1.5 * rng.normal(size=latent_scores.shape) > rng.uniform(
        2, 3.6, (tag_count, 1)
    )
    train, test, relevant = points[:track_count], points[track_count:], positive[:, track_count:]
    evidence = np.where(
        positive[:, :track_count], tag_fitting.Evidence.POSITIVE, tag_fitting.Evidence.IMPLIED
    )
    settings = np.tile(tag_fitting.DEFAULT_COST_SETTING, (tag_count, 1))

    def fit_reference():
        costs = tag_fitting.compute_costs(evidence, settings)
        return [LogisticRegression().fit(train, cost > 0, np.abs(cost)) for cost in costs]

    reference_seconds, models = measure_best_time(fit_reference)
    seconds, weights = measure_best_time(lambda: tag_fitting.fit_tags(train, evidence, settings))
    evidence[0, np.argmin(positive[0])] = tag_fitting.Evidence.POSITIVE
    refit_seconds, _ = measure_best_time(
        lambda: tag_fitting.fit_tags(train, evidence[:1], settings[:1], weights[:1])
    )
    scores = (
        compute_logits(test, weights).T,
        np.array([model.decision_function(test) for model in models]),
    )
    aucs = [
        float(compute_auc(system_scores, relevant, ~relevant).mean()) for system_scores in scores
    ]
    print_row(f"{tag_count} tags, {track_count} tracks", "ms", "AUC")
    print_row("Timbrel", 1000 * seconds, aucs[0])
    print_row("scikit-learn", round(1000 * reference_seconds), aucs[1])
    print_row("Timbrel, after one new label", 1000 * refit_seconds, "")


if __name__ == "__main__":
    threadpool_limits(1)
    context = WorkerContext()
    view = load_starter_view(context, "lasso")
    frames = extract_frames(context, view, sys.argv[1])
    benchmark_lasso(frames[:3072], view.learned["atoms"])
    benchmark_pooled_encoders(context, frames[:50_000])
    benchmark_dictionary(frames[3072:], frames[:3072])
    benchmark_tag_models()
