"""Training a `KindModel` on labeled directories, and comparing the classifiers."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from timbrel.common.arrays import Floats, Ints
from timbrel.common.errors import TimbrelError, UnreadableError
from timbrel.evaluation.jobs import collect_results
from timbrel.evaluation.report import format_markdown_table
from timbrel.learning.classifiers import COVARIANCES, METHODS, fit_classifier
from timbrel.learning.feature_selection import (
    SELECTION_FOLD_COUNT,
    ClassifierTrial,
    Criterion,
    assign_stratified_folds,
    evaluate_classifier,
    rank_features,
    select_best_trial,
)
from timbrel.learning.linear_algebra import compute_inverse_deviation
from timbrel.pipeline.excerpts import ExcerptPlan
from timbrel.pipeline.extraction import AudioSegment, run_extractors
from timbrel.pipeline.kind_classifier import (
    KIND_MODEL_FORMAT_VERSION,
    KindModel,
    WindowFeatureExtractor,
    standardize_windows,
)
from timbrel.pipeline.trainer import ProgressCallback
from timbrel.protocol import KINDS
from timbrel.workers.worker_context import WorkerContext
from timbrel.workers.worker_pool import JobExecutor

_MAX_WINDOWS_PER_FILE = 24
_MIN_VARIANCE = 0.01
_PRIORS = (0.475, 0.475, 0.05)
"""The class priors. Libraries contain little noise, and ambient music resembles it."""


class LabeledWindows(NamedTuple):
    """The (n, d) features of non-overlapping windows, with (n,) class and source indices."""

    rows: Floats
    classes: Ints
    sources: Ints


def _extract_file_windows(context: WorkerContext, path: bytes) -> Floats:
    """Return the (n, d) window features of the file at `path`, or no rows if it is unreadable."""
    try:
        with context.open_file(path) as audio_file:
            plan = ExcerptPlan(audio_file.get_claimed_duration())
            extractor = WindowFeatureExtractor(
                context.voicing_feature, plan, context.guard, _MAX_WINDOWS_PER_FILE
            )
            return np.asarray(
                run_extractors([extractor], [AudioSegment(audio_file.read())])[0].value
            )
    except UnreadableError:
        return np.empty((0, 0))


def gather_windows(
    executor: JobExecutor, files: Sequence[Mapping[bytes, bytes]], report: ProgressCallback
) -> LabeledWindows:
    """Extract the windows of `files`, which has one path-to-source mapping for each of `KINDS`."""
    entries = [(kind, *pair) for kind, paths in enumerate(files) for pair in paths.items()]
    jobs = [executor.submit(_extract_file_windows, path) for _, path, _ in entries]
    rows, classes, sources = [], [], []
    source_indices: dict[tuple[int, bytes], int] = {}
    for (kind, _, source), file_rows in zip(
        entries, collect_results(jobs, "Analysing", report), strict=True
    ):
        for row in file_rows:
            rows.append(row)
            classes.append(kind)
            sources.append(source_indices.setdefault((kind, source), len(source_indices)))
    for kind, name in enumerate(KINDS):
        if sum(source_kind == kind for source_kind, _ in source_indices) < SELECTION_FOLD_COUNT:
            raise TimbrelError(
                f"`{name}` needs at least {SELECTION_FOLD_COUNT} readable recordings"
            )
    return LabeledWindows(np.array(rows), np.array(classes), np.array(sources))


def assign_sources(directory: bytes, paths: Sequence[bytes]) -> dict[bytes, bytes]:
    """Map each of `paths` to its subdirectory of `directory`, or to itself if there are too few."""
    sources = {path: os.path.relpath(path, directory).split(b"/")[0] for path in paths}
    has_enough_sources = len(set(sources.values())) >= SELECTION_FOLD_COUNT
    return sources if has_enough_sources else {path: path for path in paths}


def train_kind_model(
    context: WorkerContext,
    executor: JobExecutor,
    windows: LabeledWindows,
    max_features: int,
    criterion: Criterion,
) -> tuple[KindModel, list[ClassifierTrial], list[str]]:
    """Return the best model by `criterion`, all trials, and the feature names in rank order."""
    feature = context.voicing_feature
    center = windows.rows.mean(axis=0)
    scale = compute_inverse_deviation(windows.rows - center)
    rows, classes = standardize_windows(windows.rows, center, scale), windows.classes
    report = partial(context.report_progress, "Selecting features")
    ranked_columns = rank_features(rows, classes, min(max_features, rows.shape[1]), report)
    folds = assign_stratified_folds(classes, windows.sources)
    jobs = [
        executor.submit(
            _run_trial_job, rows[:, ranked_columns[:size]], classes, folds, method, covariance
        )
        for method, covariance, size in product(
            METHODS, COVARIANCES, range(1, len(ranked_columns) + 1)
        )
    ]
    trials = list(collect_results(jobs, "Comparing classifiers", context.report_progress))
    selected_trial = select_best_trial(trials, criterion)
    selected_columns, names = (
        ranked_columns[: selected_trial.size],
        [feature.columns[column] for column in ranked_columns],
    )
    fitted = fit_classifier(
        rows[:, selected_columns], classes, selected_trial.method, selected_trial.covariance
    )
    fitted = fitted._replace(constant=fitted.constant + np.log(_PRIORS / np.bincount(classes)))
    class_rows = [rows[classes == item][:, selected_columns] for item in range(len(KINDS))]
    covariances = [
        np.cov(item.T) + _MIN_VARIANCE * np.eye(len(selected_columns)) for item in class_rows
    ]
    gaussians = (np.array([item.mean(axis=0) for item in class_rows]), np.linalg.inv(covariances))
    arrays = (
        np.round(item, 5).tolist()
        for item in (center[selected_columns], scale[selected_columns], *fitted, *gaussians)
    )
    return (
        KindModel(
            KIND_MODEL_FORMAT_VERSION, feature.version, names[: selected_trial.size], *arrays
        ),
        trials,
        names,
    )


def format_comparison(trials: Sequence[ClassifierTrial], criterion: Criterion) -> str:
    """Return a Markdown table with each classifier's best trial by `criterion`."""
    rows = [["Classifier", "Covariance", "Features", "Training", "Validation", "AIC", "BIC"]]
    for curve in _group_by_classifier(trials):
        best = select_best_trial(curve, criterion)
        errors = (f"{best.training:.2%}", f"{best.validation:.2%}")
        rows.append([*map(str, best[:3]), *errors, f"{best.aic:.0f}", f"{best.bic:.0f}"])
    return format_markdown_table(rows)


def plot_curves(trials: Sequence[ClassifierTrial], path: Path) -> None:
    """Plot error rates, AIC and BIC against the feature count to `path`. Requires Matplotlib."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 3.6), layout="constrained")
    titles = {"training": "Training error", "validation": "Validation error"}
    titles |= {"aic": "AIC", "bic": "BIC"}
    for (measure, title), axes in zip(titles.items(), figure.subplots(1, 4), strict=True):
        for curve in _group_by_classifier(trials):
            method, covariance = curve[0][:2]
            style = f"C{METHODS.index(method)}{('-', '--', ':')[COVARIANCES.index(covariance)]}"
            values = [getattr(trial, measure) for trial in curve]
            axes.plot(
                [trial.size for trial in curve], values, style, label=f"{method}, {covariance}"
            )
        axes.set(title=title, xlabel="Features", yscale="log")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=90)


def _group_by_classifier(trials: Sequence[ClassifierTrial]) -> list[list[ClassifierTrial]]:
    classifiers = product(METHODS, COVARIANCES)
    return [[trial for trial in trials if trial[:2] == classifier] for classifier in classifiers]


def _run_trial_job(_: WorkerContext, *arguments: Any) -> ClassifierTrial:
    return evaluate_classifier(*arguments)
