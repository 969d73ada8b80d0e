"""Classification of a track as music, speech or noise, from a bounded sample of windows."""

from collections.abc import Sequence
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import override

import msgspec
import numpy as np

from timbrel.api import FRAME_RATE, Feature, Floats
from timbrel.common.errors import TimbrelError
from timbrel.learning.classifiers import QuadraticClassifier
from timbrel.pipeline.excerpts import ExcerptPlan
from timbrel.pipeline.extractors import (
    Extractor,
    ExtractorResult,
    PassSummary,
    WindowSamples,
    compute_extractor_key,
)
from timbrel.pipeline.framing import iter_blocks
from timbrel.pipeline.plugin_guard import PluginGuard
from timbrel.pipeline.plugin_registry import PluginRegistry
from timbrel.protocol import KINDS, Kind

KIND_MODEL_FORMAT_VERSION = 1
KIND_FEATURE_NAME = "voicing"
KIND_TAGS = frozenset({"music", "speech"})
"""An embedding that has these tags gives a second opinion, through `is_music_by_tags`."""
_MIN_WINDOWS, _MAX_WINDOWS = 4, 8
_SECONDS_PER_WINDOW = 15
_MIN_CONFIDENCE = {"speech": 0.58, "noise": 0.85}
"""The mean non-music probability that each kind requires. Hiding a song is the worse error."""
_MUSIC_OVERRIDE_THRESHOLDS = {"speech": 0.7, "noise": 0.4}
"""The probability of music at which the linear classifiers override the quadratic one."""
_NOISE_OVERRIDE_THRESHOLD = 0.88
_MIN_MUSIC_PROBABILITY = 1 / 3
"""YAMNet gives field recordings and speech less than 0.25 in 99 of 100 cases."""
_MAX_Z_SCORE = 5.0
"""Standardized features are clipped to this many standard deviations."""
_OUTLIER_DISTANCE = 5.0
"""The squared Mahalanobis distance per feature beyond which a window is an outlier of a class."""


class LinearClassifier(msgspec.Struct, frozen=True):
    """A softmax classifier over `KINDS`. The field names are stored, and hashed into a key."""

    centre: list[float]
    scale: list[float]
    weights: list[list[float]]
    bias: list[float]

    def predict_probabilities(self, rows: Floats) -> Floats:
        """Return the (n, kinds) probabilities of the (n, d) `rows`."""
        from scipy.special import softmax

        standardized = standardize_windows(rows[:, : len(self.centre)], self.centre, self.scale)
        return np.asarray(softmax(standardized @ self.weights + self.bias, axis=1))


class KindModel(msgspec.Struct, frozen=True, dict=True, omit_defaults=True):
    """A classifier of windows into `KINDS`. The field names are stored, and hashed into `key`."""

    format: int
    feature_version: int
    columns: list[str]
    centre: list[float]
    scale: list[float]
    quadratic: list[list[list[float]]]
    linear: list[list[float]]
    constant: list[float]
    means: list[list[float]]
    precisions: list[list[list[float]]]
    """With `means`, the Gaussian of each class's training windows."""
    all_features: LinearClassifier | None = None
    """A second classifier of windows, trained on a wider range of songs and noise."""
    network: tuple[str, LinearClassifier] | None = None
    """The name of an embedding, and a third classifier, of a track's mean vector in it."""

    @classmethod
    def load(cls, path: str | None, registry: PluginRegistry) -> KindModel:
        """Read the output of `timbreld train --kinds` at `path`, or else the bundled model."""
        file = Path(path) if path else resources.files(__package__) / "starters" / "kinds.json"
        feature = registry.create_plugin(Feature, KIND_FEATURE_NAME, {})
        try:
            model = msgspec.json.decode(file.read_bytes(), type=cls)
            if (model.format, model.feature_version) != (
                KIND_MODEL_FORMAT_VERSION,
                feature.version,
            ):
                raise TimbrelError(f"{file} is from another version of Timbrel; train it again")
            model.predict_probabilities(feature, np.zeros((1, len(feature.columns))))
        except ValueError as error:
            raise TimbrelError(f"{file} is not a model of kinds, or is damaged") from error
        return model

    @cached_property
    def key(self) -> int:
        """The key of this model's extractor."""
        return compute_extractor_key(self, _MIN_CONFIDENCE)

    def sum_probabilities(self, feature: Feature, windows: Floats) -> Floats:
        """Return (2, kinds): both classifiers' probabilities, summed over (n, d) `windows`."""
        quadratic = self.predict_probabilities(feature, windows)
        linear = (
            self.all_features.predict_probabilities(windows) if self.all_features else quadratic
        )
        return np.array([quadratic.sum(axis=0), linear.sum(axis=0)])

    def classify_track(self, totals: Floats, embedding: Floats | None = None) -> Kind:
        """Return a track's kind from its summed probabilities `totals` and mean `embedding`."""
        quadratic, linear = totals / (totals.sum(axis=1, keepdims=True) + 1e-12)
        kind = KINDS[int(quadratic.argmax())]
        if quadratic[1:].sum() < _MIN_CONFIDENCE.get(kind, 0):
            kind = "music"
        if self.all_features is None:
            return kind
        if self.network and embedding is not None:
            # In a geometric mean, a confident classifier outweighs an uncertain one.
            linear = np.sqrt(linear * self.network[1].predict_probabilities(embedding[None])[0])
            linear /= linear.sum() + 1e-12
        if linear[KINDS.index("noise")] > _NOISE_OVERRIDE_THRESHOLD:
            return "noise"
        return "music" if linear[0] >= _MUSIC_OVERRIDE_THRESHOLDS.get(kind, 0) else kind

    def predict_probabilities(self, feature: Feature, windows: Floats) -> Floats:
        """Return the quadratic classifier's (n, kinds) probabilities for (n, d) `windows`."""
        selected = windows[:, [feature.columns.index(name) for name in self.columns]]
        classifier = QuadraticClassifier(
            *map(np.array, (self.quadratic, self.linear, self.constant))
        )
        rows = standardize_windows(selected, self.centre, self.scale)
        probabilities = np.exp(classifier.predict_log_posteriors(rows))
        # A quadratic classifier is overconfident far from its data, so outliers count as music.
        offsets = rows - np.array(self.means)[:, None]
        probabilities *= (
            _OUTLIER_DISTANCE * len(rows.T)
            > np.vecdot(offsets @ np.array(self.precisions), offsets).T
        )
        probabilities[:, 0] = 1 - probabilities[:, 1:].sum(axis=1)
        return np.asarray(probabilities)


def is_music_by_tags(tags: Sequence[str], vector: Floats) -> bool:
    """Return whether a view's `vector`, which ends with the probabilities of `tags`, is music."""
    probabilities = dict(zip(tags, vector[-len(tags) :].tolist(), strict=True))
    return bool(probabilities["music"] > max(_MIN_MUSIC_PROBABILITY, probabilities["speech"]))


def standardize_windows(
    windows: Floats, center: Floats | list[float], scale: Floats | list[float]
) -> Floats:
    """Return `(windows - center) * scale` as float64, with outliers clipped."""
    return np.asarray(((windows - center) * scale).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE), np.float64)


class WindowFeatureExtractor(Extractor):
    """Computes (n, d) feature vectors for up to `count` windows, omitting mostly silent ones."""

    def __init__(self, feature: Feature, plan: ExcerptPlan, guard: PluginGuard, count: int) -> None:
        self._feature, self._guard = feature, guard
        self.windows = plan.get_pass_windows(count, (feature.span + 2) / FRAME_RATE)

    @override
    def compute_result(self, window_samples: WindowSamples) -> ExtractorResult:
        feature, span = self._feature, self._feature.span
        audible_blocks = [
            block for _, samples in window_samples for block in iter_blocks([samples])
        ]
        usable_blocks = [
            block for block in audible_blocks if 2 * len(block.waves) > span
        ] or audible_blocks
        if not usable_blocks:
            return ExtractorResult(np.empty((0, len(feature.columns))))
        descriptions = [
            self._guard.call(feature, feature.describe, block) for block in usable_blocks
        ]
        windows = np.array([rows.take(range(span), axis=0, mode="wrap") for rows in descriptions])
        return ExtractorResult(
            self._guard.call_for_matrix(feature, feature.combine, len(windows), windows)
        )


class KindExtractor(WindowFeatureExtractor):
    """Computes a track's `kind` from the mean probabilities of its windows."""

    def __init__(
        self,
        model: KindModel,
        feature: Feature,
        plan: ExcerptPlan,
        guard: PluginGuard,
        previous_summary: PassSummary | None = None,
    ) -> None:
        super().__init__(feature, plan, guard, count_kind_windows(plan))
        self._model = model
        self._previous_totals = (
            previous_summary[0] if previous_summary else np.zeros((2, len(KINDS)))
        )

    @override
    def compute_result(self, window_samples: WindowSamples) -> ExtractorResult:
        totals = self._previous_totals + self._model.sum_probabilities(
            self._feature, super().compute_result(window_samples).value
        )
        return ExtractorResult({"kind": self._model.classify_track(totals)}, summary=[totals])


def count_kind_windows(plan: ExcerptPlan) -> int:
    """Return the number of windows to classify for the track that `plan` describes."""
    return int(np.clip(plan.duration / _SECONDS_PER_WINDOW, _MIN_WINDOWS, _MAX_WINDOWS))
