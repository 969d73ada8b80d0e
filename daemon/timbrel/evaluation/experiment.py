"""One evaluation run: analyze a collection through every view, then score each recipe."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain
from typing import NamedTuple

import numpy as np

from timbrel.common.errors import TimbrelError, UnreadableError
from timbrel.evaluation import scoring
from timbrel.evaluation.ground_truth import GroundTruth, build_ground_truth
from timbrel.evaluation.jobs import collect_results
from timbrel.formats.label_files import LabelRow
from timbrel.formats.track_description import TrackDescription, parse_metadata
from timbrel.learning.search_space import MAX_FIT_TRACKS, compute_closeness
from timbrel.pipeline.excerpts import ExcerptPlan
from timbrel.pipeline.extraction import AudioSegment, run_extractors
from timbrel.pipeline.extractors import ExtractorResult
from timbrel.pipeline.model_file import iter_starter_models
from timbrel.pipeline.recipe import Recipe, View
from timbrel.pipeline.trainer import concatenate_results, fit_space_to_results
from timbrel.pipeline.view_extractors import TrainedView, ViewExtractor
from timbrel.workers.training_samples import make_trainer
from timbrel.workers.worker_context import WorkerContext
from timbrel.workers.worker_pool import JobExecutor

_MIN_TRACKS = 10
_FILES_PER_JOB = 16


class _AnalyzedFile(NamedTuple):
    path: bytes
    description: TrackDescription
    seconds: float
    results: list[ExtractorResult]
    """One result per view."""

    def select_views(self, indices: list[int]) -> _AnalyzedFile:
        return self._replace(results=[self.results[index] for index in indices])


@dataclass(frozen=True)
class Experiment:
    """The recipes to evaluate, and the collection and labels to evaluate them on."""

    recipes: Sequence[Recipe]
    paths: Sequence[bytes]
    label_rows: Mapping[bytes, list[LabelRow]]
    training_paths: Sequence[bytes] | None
    """If None, starter models are used where they fit, and `paths` for the rest."""
    min_examples: int
    split_count: int
    seed: int

    def run(
        self, context: WorkerContext, executor: JobExecutor
    ) -> tuple[dict[str, scoring.Samples], GroundTruth]:
        """Return the metric samples of each recipe and of chance, and the ground truth."""
        views: list[View] = []
        for view in (view for recipe in self.recipes for view in recipe.views):
            views += [] if view in views else [view]
        trainer = make_trainer(context, self.training_paths or self.paths, self.seed)
        trained = trainer.train_views(views, [] if self.training_paths else iter_starter_models())
        batches = batched(self.paths, _FILES_PER_JOB, strict=False)
        analysis_jobs = [executor.submit(_analyze_files, trained, batch) for batch in batches]
        analyzed_files = list(
            chain(*collect_results(analysis_jobs, "Analysing", context.report_progress))
        )
        if len(analyzed_files) < _MIN_TRACKS:
            raise TimbrelError(
                f"found {len(analyzed_files)} readable tracks; the minimum is {_MIN_TRACKS}"
            )
        descriptions = {file.path: file.description for file in analyzed_files}
        truth = build_ground_truth(descriptions, self.label_rows, self.min_examples)
        jobs = {}
        for recipe in self.recipes:
            recipe_files = [
                file.select_views(list(map(views.index, recipe.views))) for file in analyzed_files
            ]
            jobs[recipe.name] = executor.submit(
                _score_recipe, recipe, recipe_files, truth, self.split_count
            )
        systems = dict(
            zip(
                jobs,
                collect_results(jobs.values(), "Measuring", context.report_progress),
                strict=True,
            )
        )
        return systems | {"chance": scoring.score_random_ranking(truth)}, truth


def _analyze_files(
    context: WorkerContext, views: Sequence[TrainedView], paths: Sequence[bytes]
) -> list[_AnalyzedFile]:
    """Run all `views` on one decode of each of `paths`, skipping unreadable files."""
    analyzed_files = []
    for path in paths:
        with suppress(UnreadableError), context.open_file(path) as audio_file:
            extractors = [
                ViewExtractor(view, ExcerptPlan(audio_file.get_claimed_duration()), context.guard)
                for view in views
            ]
            results = [
                result._replace(summary=None)
                for result in run_extractors(extractors, [AudioSegment(audio_file.read())])
            ]
            analyzed_files.append(
                _AnalyzedFile(
                    path,
                    parse_metadata(audio_file.read_metadata()),
                    audio_file.seconds_read,
                    results,
                )
            )
    return analyzed_files


def _score_recipe(
    _: WorkerContext,
    recipe: Recipe,
    analyzed_files: list[_AnalyzedFile],
    truth: GroundTruth,
    split_count: int,
) -> scoring.Samples:
    """Fit a search space for `recipe` as the daemon does, and return its metric samples."""
    sample = np.random.default_rng(0).permutation(len(analyzed_files))[:MAX_FIT_TRACKS]
    space = fit_space_to_results(
        recipe.views, [analyzed_files[index].results for index in sample], allow_anchors=True
    )
    points = space.embed(np.array([concatenate_results(file.results) for file in analyzed_files]))
    hubness = space.compute_hubness(points)
    same_artist = truth.artists[:, None] == truth.artists
    # The median is reported, since a worker's first file includes the time to load the kernels.
    time_ratios = [
        sum(view.seconds for view in file.results) / file.seconds for file in analyzed_files
    ]
    return (
        scoring.score_tag_ranking(partial(scoring.rank_by_tag_models, points, truth), truth)
        | scoring.score_metric_learning(points, truth, same_artist, split_count)
        | scoring.score_neighbors(compute_closeness(points @ points.T, hubness, hubness), truth)
        | {"encoding_ms": np.array([[60_000 * np.median(time_ratios)]])}
    )
