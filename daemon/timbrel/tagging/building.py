"""Worker jobs that build a new index or new tag models. They open the database read-only."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from timbrel.common.arrays import Floats
from timbrel.common.errors import TimbrelError
from timbrel.index.derived_files import SavedIndex, SpaceFit, load_index, save_index
from timbrel.index.relevance import RelevanceConfig, sample_relevant_tracks
from timbrel.index.vector_index import VectorIndex
from timbrel.learning.folds import group_by_artist
from timbrel.learning.metric_learning import train_and_test_metric
from timbrel.learning.search_space import MAX_FIT_TRACKS, MIN_FIT_TRACKS, SearchSpace, fit_space
from timbrel.pipeline.model_file import Model
from timbrel.storage.analysis import analysis_results, stored_models
from timbrel.storage.catalog import track_queries
from timbrel.storage.database import Connection, open_read_only
from timbrel.tagging.snapshot import load_snapshot, save_tags
from timbrel.tagging.tag_scorer import TagScorer
from timbrel.tagging.vocabulary import Vocabulary

MIN_ROWS_FOR_BOUNDS = 5000
"""Below this row count, no bounds are saved: a query scores a tag in under a millisecond."""
_MAX_BOUNDS_BYTES = 48 * 2**20


@dataclass(frozen=True)
class BuildSettings:
    """The database path, output directory and configuration values of a build job."""

    database: Path
    directory: Path
    roots: Sequence[bytes]
    relevance: RelevanceConfig
    words: Mapping[str, str]
    with_forest: bool


def get_min_fit_size(model: Model) -> int:
    """Return the minimum track count at which a fitted space replaces the space of `model`."""
    return min(MIN_FIT_TRACKS, model.manifest.track_count + 1) if model.space.fusion.any() else 1


def compact_index(_: object, settings: BuildSettings, generation: SavedIndex) -> SavedIndex:
    """Save `generation` with its delta merged and tombstones dropped, in the same space."""
    with closing(open_read_only(settings.database)) as db:
        index = load_index(db, settings.directory, generation, with_forest=False)
    return save_index(settings.directory, index, generation.fit, settings.with_forest)


def refit_index(
    _: object, settings: BuildSettings, model_id: int, relevance: str | None
) -> SavedIndex:
    """Fit a space to a sample of the vectors of `model_id`, and save an index of all of them.

    If `relevance` is not None, also train a metric, and apply it if it improves retrieval.
    """
    with closing(open_read_only(settings.database)) as db:
        model, revision = (
            stored_models.load_model(db, model_id),
            analysis_results.get_last_revision(db),
        )
        sample, space = analysis_results.sample_vectors(db, model, MAX_FIT_TRACKS), model.space
        if len(sample) >= get_min_fit_size(model):
            space = fit_space(
                sample,
                analysis_results.load_differences(db, model),
                model.parts,
                allow_anchors=True,
            )
        metric = SpaceFit().metric
        if relevance is not None and len(sample):
            try:
                space, metric = _evaluate_learned_metric(db, settings, model, space, sample)
            except (TimbrelError, OSError) as error:
                metric |= {"problem": str(error)}
        index = VectorIndex.create(model_id, model, space).apply_revisions(db)
    fit = SpaceFit(max(1, index.count), revision, relevance, metric)
    return save_index(settings.directory, index, fit, settings.with_forest)


def refit_tags(
    _: object, settings: BuildSettings, generation: SavedIndex, previous: str | None, select: bool
) -> str:
    """Fit all tag models, score the most common tags, and return the derived file's name.

    `previous` names the file that supplies warm starts and hyperparameters, and `select` enables
    hyperparameter selection.
    """
    with closing(open_read_only(settings.database)) as db:
        index = load_index(db, settings.directory, generation, with_forest=False)
        previous_snapshot = load_snapshot(
            settings.directory, previous, index, Vocabulary(index.model, settings.words)
        )
        snapshot = previous_snapshot.with_tags(previous_snapshot.tags.refit_all(db, index, select))
        learned_tags = [
            tag
            for tag in snapshot.tags.models
            if not snapshot.tags.vocabulary.get_refinable_prior(tag)
        ]
        learned_tags.sort(key=lambda tag: -snapshot.tags.models[tag].fit.example_count)
        max_scored_tags = (
            _MAX_BOUNDS_BYTES // index.saved_count
            if index.saved_count >= MIN_ROWS_FOR_BOUNDS
            else 0
        )
        scored_tags = {
            tag: TagScorer(db, snapshot, tag).scored for tag in learned_tags[:max_scored_tags]
        }
        return save_tags(settings.directory, snapshot, scored_tags)


def _evaluate_learned_metric(
    db: Connection, settings: BuildSettings, model: Model, space: SearchSpace, sample: Floats
) -> tuple[SearchSpace, dict[str, Any]]:
    """Return `space`, with a learned metric if that scores better, and a report for `status`."""
    track_ids, relevant = sample_relevant_tracks(db, settings.relevance, settings.roots)
    stored_ids, vectors = analysis_results.load_track_vectors(db, model, track_ids)
    stored_indices = np.flatnonzero(np.isin(track_ids, stored_ids))
    artist_groups = group_by_artist(track_queries.get_credits(db, stored_ids))
    trial = (
        train_and_test_metric(
            space.embed(vectors), relevant[np.ix_(stored_indices, stored_indices)], artist_groups
        )
        if stored_ids
        else None
    )
    if trial is None:
        return space, SpaceFit().metric
    report = {
        "name": "learned" if trial.is_improvement else "unsupervised",
        "source": settings.relevance.source,
        "auc": {"unsupervised": trial.baseline_scores[0], "learned": trial.learned_scores[0]},
        "map": {"unsupervised": trial.baseline_scores[1], "learned": trial.learned_scores[1]},
    }
    return space.with_metric(trial.factor, sample) if trial.is_improvement else space, report
