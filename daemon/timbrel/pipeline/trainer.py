"""Training views and models from short segments of many tracks, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from timbrel.api import Audio, Embedding, Encoder, Feature, Floats, Learned, Training
from timbrel.common.errors import PluginError, TimbrelError, UnreadableError
from timbrel.learning.linear_algebra import compute_inverse_deviation, compute_principal_axes
from timbrel.learning.search_space import SearchSpace, fit_space
from timbrel.pipeline.excerpts import ExcerptPlan
from timbrel.pipeline.extraction import AudioSegment, run_extractors
from timbrel.pipeline.extractors import Extractor, ExtractorResult
from timbrel.pipeline.model_file import Model
from timbrel.pipeline.plugin_guard import PluginGuard, describe_plugin
from timbrel.pipeline.recipe import Recipe, View
from timbrel.pipeline.view_extractors import FeatureExtractor, TrainedView, ViewExtractor

type SegmentLoader = Callable[[], list[Audio]]
"""Decodes one segment when it is called, or raises `UnreadableError`."""
type ProgressCallback = Callable[[str, float], None]
"""Receives the name of a step and its completed fraction."""

_MAX_SAMPLED_FRAMES = 250_000
_MAX_SAMPLED_VALUES = 25_000_000
"""The limit on sampled float32 values per feature: 100 MB."""


class Trainer:
    """Trains on one set of segments. Results are deterministic for a given `seed`."""

    def __init__(
        self,
        get_segments: Callable[[], Sequence[SegmentLoader]],
        seed: int,
        guard: PluginGuard,
        report: ProgressCallback,
    ) -> None:
        """`get_segments` is called only if something has to be trained or measured."""
        self._get_segments, self._seed = get_segments, seed
        self._guard, self._report = guard, report

    def train_views(
        self, views: Sequence[View], reusable_models: Iterable[Model] = ()
    ) -> list[TrainedView]:
        """Train `views`, once per training key, copying the arrays that `reusable_models` have."""
        views_by_key = {view.compute_training_key(): view for view in views}
        trained = {
            key: TrainedView(view, None, None, {})
            for key, view in views_by_key.items()
            if not view.is_trainable
        }
        for model in reusable_models:
            for key in views_by_key.keys() & model.manifest.training_keys - trained.keys():
                trained[key] = model.get_trained_view(views_by_key[key], key)
        if untrained := {key: view for key, view in views_by_key.items() if key not in trained}:
            frames = self._sample_frames(
                list(dict.fromkeys(view.feature for view in untrained.values()))
            )
            trained |= {
                key: self._train_view(view, frames[view.feature]) for key, view in untrained.items()
            }
        return [replace(trained[view.compute_training_key()], view=view) for view in views]

    def train_model(
        self, recipe: Recipe, track_count: int, reusable_models: Iterable[Model] = ()
    ) -> Model:
        """Train the views of `recipe`, and fit a starter space to the segments' pooled vectors."""
        views = self.train_views(recipe.views, reusable_models)
        # The space ignores a view of weight 0, so only the length of its vector is needed.
        placeholders = {
            index: ExtractorResult(*np.zeros((2, view.vector_size), np.float32))
            for index, view in enumerate(recipe.views)
            if view.vector_size and not view.spec.weight
        }
        computed_views = [view for index, view in enumerate(views) if index not in placeholders]
        pooled = list(self._iter_results("Fitting the projection", ViewExtractor, computed_views))
        for results, (index, placeholder) in product(pooled, placeholders.items()):
            results.insert(index, placeholder)
        return Model.build(
            recipe,
            views,
            fit_space_to_results(recipe.views, pooled, allow_anchors=False),
            track_count,
        )

    def train_model_without_space(
        self, recipe: Recipe, track_count: int, reusable_models: Sequence[Model]
    ) -> Model:
        """Train the views of `recipe` with a placeholder space, for the library to refit."""
        views = self.train_views(recipe.views, reusable_models)
        sizes = {
            key: part.size
            for model in reusable_models
            for key, part in zip(model.keys, model.parts, strict=True)
        }
        keys = Model.compute_keys(recipe, views)
        if new_views := {
            key: view for key, view in zip(keys, views, strict=True) if key not in sizes
        }:
            first_results = next(
                self._iter_results("Measuring the views", ViewExtractor, list(new_views.values()))
            )
            sizes |= {
                key: len(result.value) for key, result in zip(new_views, first_results, strict=True)
            }
        zeros = [ExtractorResult(np.zeros(sizes[key], np.float32)) for key in keys]
        return Model.build(
            recipe,
            views,
            fit_space_to_results(recipe.views, [zeros], allow_anchors=False),
            track_count,
        )

    def _iter_results(
        self, step: str, create_extractor: Callable[..., Extractor], plugins: Sequence[object]
    ) -> Iterator[list[ExtractorResult]]:
        """Yield one list of results per readable segment, with one result for each of `plugins`."""
        segments, results = self._get_segments(), None
        for done_count, load_segment in enumerate(segments, 1):
            with suppress(UnreadableError):
                chunks = load_segment()
                plan = ExcerptPlan(sum(len(audio.channels[0]) / audio.rate for audio in chunks))
                results = run_extractors(
                    [create_extractor(plugin, plan, self._guard) for plugin in plugins],
                    [AudioSegment(chunks)],
                )
                yield results
            self._report(step, done_count / len(segments))
        if results is None:
            raise TimbrelError("there is no readable audio to train on")

    def _sample_frames(
        self, features: list[Feature | Embedding]
    ) -> dict[Feature | Embedding, Floats]:
        """Return shuffled (n, d) vectors for each of `features`, drawn evenly from the segments."""
        rng = np.random.default_rng(self._seed)
        samples: dict[Feature | Embedding, list[Floats]] = {feature: [] for feature in features}
        for results in self._iter_results("Sampling frames", FeatureExtractor, features):
            for feature, (vectors, *_) in zip(features, results, strict=True):
                max_per_segment = min(
                    _MAX_SAMPLED_FRAMES, _MAX_SAMPLED_VALUES // vectors.shape[1]
                ) // len(self._get_segments())
                samples[feature].append(rng.permutation(vectors)[: max_per_segment + 1].copy())
        return {
            feature: rng.permutation(np.concatenate(samples.pop(feature))) for feature in features
        }

    def _train_view(self, view: View, vectors: Floats) -> TrainedView:
        trained = TrainedView(view, *_fit_standardization(view, vectors), {})
        step = f"Training {describe_plugin(view.encoder)} on `{view.feature.name}`"
        rng = np.random.default_rng(self._seed)
        training = Training(trained.transform_features(vectors), rng, partial(self._report, step))
        learned = self._guard.call(view.encoder, view.encoder.train, training)
        return replace(trained, learned=validate_learned_arrays(view.encoder, learned))


def concatenate_results(results: Sequence[ExtractorResult]) -> Floats:
    """Return a recipe's (D,) pooled vector, from the `results` of its views."""
    return np.concatenate([result.value for result in results])


def fit_space_to_results(
    views: Sequence[View],
    track_results: Sequence[Sequence[ExtractorResult]],
    *,
    allow_anchors: bool,
) -> SearchSpace:
    """Fit a search space to `track_results`, which has one result per track and view."""
    vectors = np.array([concatenate_results(results) for results in track_results])
    differences = [
        (concatenate_results(results), np.concatenate(halves))
        for results in track_results
        if len(halves := [result.difference for result in results if result.difference is not None])
        == len(views)
    ]
    parts = [
        view.get_vector_part(len(result.value))
        for view, result in zip(views, track_results[0], strict=True)
    ]
    pairs = np.array(differences, np.float32).reshape(-1, 2, vectors.shape[1])
    return fit_space(vectors, pairs, parts, allow_anchors=allow_anchors)


def validate_learned_arrays(encoder: Encoder, learned: Learned) -> Learned:
    """Return `learned`, or raise `PluginError` for `encoder` if a model file cannot store it."""
    if not isinstance(learned, dict) or not all(
        isinstance(array, np.ndarray) and array.dtype.kind in "fiub" and np.isfinite(array).all()
        for array in learned.values()
    ):
        raise PluginError(f"{describe_plugin(encoder)} must train a dict of finite NumPy arrays")
    return learned


def _fit_standardization(view: View, vectors: Floats) -> tuple[Floats | None, Floats | None]:
    """Return the `offset` and `transform` of a `TrainedView`, fitted to (n, d) `vectors`."""
    spec = view.spec
    if not spec.standardise and spec.pca is None:
        return None, None
    offset = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
    centered = vectors - offset
    scale = compute_inverse_deviation(centered) if spec.standardise else np.ones_like(offset)
    if spec.pca is None:
        return offset, scale
    centered *= scale
    variances, axes = compute_principal_axes(centered, spec.pca)
    transform = np.zeros((len(offset), min(spec.pca, len(offset))), np.float32)
    transform[:, : len(variances)] = scale[:, None] * axes / variances ** (spec.whiten / 2)
    return offset, transform
