"""The extractors that run a view: feature or embedding, then encoder, then pooling."""

import sys
import time
from dataclasses import dataclass
from typing import override

import numpy as np

from timbrel.api import FRAME_RATE, Block, Codes, Embedding, Feature, Floats, Learned
from timbrel.common.errors import PluginError
from timbrel.pipeline.excerpts import ExcerptPlan
from timbrel.pipeline.extractors import Extractor, ExtractorResult, PassSummary, WindowSamples
from timbrel.pipeline.framing import SILENCE_THRESHOLD, FeatureStream
from timbrel.pipeline.plugin_guard import PluginGuard, describe_plugin, require_finite
from timbrel.pipeline.recipe import View

_MAX_VECTOR_VALUE = 1e30


@dataclass(frozen=True)
class TrainedView:
    """A view with its trained arrays."""

    view: View
    offset: Floats | None
    """(d,) subtracted from feature vectors."""
    transform: Floats | None
    """(d,) scales or a (d, pca) matrix, applied after `offset`."""
    learned: Learned

    def transform_features(self, vectors: Floats) -> Floats:
        """Return the (n, d) feature `vectors` standardized and projected, for the encoder."""
        if self.offset is None or self.transform is None:
            return np.ascontiguousarray(vectors)
        centered: Floats = vectors - self.offset
        return centered * self.transform if self.transform.ndim == 1 else centered @ self.transform


class FeatureExtractor(Extractor):
    """Collects all (n, d) vectors of a feature or an embedding, for training and for checks."""

    def __init__(self, feature: Feature | Embedding, plan: ExcerptPlan, guard: PluginGuard) -> None:
        self._feature, self._guard = feature, guard
        self._vectors: list[Floats] = []
        if isinstance(feature, Embedding):
            self.windows = plan.get_pass_windows(feature.windows, feature.seconds)
            self.sample_rate = feature.sample_rate
        else:
            self.reads_blocks, self._stream = True, FeatureStream(feature, guard)

    @override
    def push_block(self, block: Block) -> None:
        if (vectors := self._stream.push_block(block)) is not None:
            self._add_vectors(vectors)

    @override
    def mark_discontinuity(self) -> None:
        self._stream.mark_discontinuity()

    @override
    def compute_result(self, window_samples: WindowSamples) -> ExtractorResult:
        self._flush_vectors(window_samples)
        return ExtractorResult(np.concatenate(self._vectors))

    def _add_vectors(self, vectors: Floats) -> None:
        self._vectors.append(vectors)

    def _flush_vectors(self, window_samples: WindowSamples) -> Floats:
        """Add the remaining vectors, and return an embedding's (n, tags) probabilities."""
        plugin = self._feature
        if not isinstance(plugin, Embedding):
            if (vectors := self._stream.flush()) is not None:
                self._add_vectors(vectors)
            return np.empty((0, 0))
        if not self.windows:
            return np.empty((0, len(plugin.tags)))
        sample_count = round(plugin.seconds * plugin.sample_rate)
        waves = np.array(
            [np.resize(samples, sample_count) for _, samples in window_samples]
            or np.zeros((1, sample_count)),
            np.float32,
        )
        is_audible = waves.std(axis=1) > SILENCE_THRESHOLD
        waves = waves[is_audible] if is_audible.any() else waves[:1]
        rows = self._guard.call_for_matrix(
            plugin, plugin.embed, len(waves), waves, self._guard.load_weights(plugin)
        )
        require_finite(plugin, rows)
        vectors, tag_probabilities = np.split(rows, [rows.shape[1] - len(plugin.tags)], axis=1)
        if (
            rows.shape[1] <= len(plugin.tags)
            or not ((tag_probabilities >= 0) & (tag_probabilities <= 1)).all()
        ):
            raise PluginError(
                f"{describe_plugin(plugin)} must return at least one column, and after it a "
                "probability from 0 to 1 for each of its tags"
            )
        self._add_vectors(vectors)
        return np.asarray(tag_probabilities)


class ViewExtractor(FeatureExtractor):
    """Encodes and pools the vectors. An embedding's mean probabilities follow the pooled vector."""

    def __init__(
        self,
        trained: TrainedView,
        plan: ExcerptPlan,
        guard: PluginGuard,
        previous_summary: PassSummary | None = None,
    ) -> None:
        super().__init__(feature := trained.view.feature, plan, guard)
        self._trained, self.view, self._previous_summary = trained, trained.view, previous_summary
        expected_count: float = len(self.windows)
        if isinstance(feature, Feature):
            expected_count = (plan.analyzed_seconds * FRAME_RATE - feature.span) / feature.step
        self._first_half_count = max(1, round(expected_count / 2))
        """The number of vectors in the first half."""
        self._excerpts_to_middle = 0
        if plan.excerpt_count and isinstance(feature, Feature):
            # Windows never span excerpts, so the count is set at the middle discontinuity.
            self._first_half_count, self._excerpts_to_middle = (
                sys.maxsize,
                len(plan.excerpt_indices) // 2,
            )
        self._half_summaries: list[Floats] = []
        self._vector_count = self._count_at_discontinuity = self._code_size = 0
        self._encoding_seconds = 0.0

    @override
    def mark_discontinuity(self) -> None:
        super().mark_discontinuity()
        if self._vector_count > self._count_at_discontinuity:
            self._count_at_discontinuity = self._vector_count
            self._excerpts_to_middle -= 1
            if self._excerpts_to_middle == 0:
                self._first_half_count = self._vector_count

    @override
    def compute_result(self, window_samples: WindowSamples) -> ExtractorResult:
        tag_sums = self._flush_vectors(window_samples).sum(axis=0)
        counts = np.array(
            [
                min(self._first_half_count, self._vector_count),
                max(0, self._vector_count - self._first_half_count),
            ]
        )
        if self._previous_summary is not None:
            # Both passes cover the whole track, so their corresponding halves can be merged.
            previous_counts, previous_tag_sums, *halves = self._previous_summary
            counts, tag_sums = counts + previous_counts.astype(int), tag_sums + previous_tag_sums
            for half, summary in enumerate(halves):
                self._merge_summary(half, summary)
        merged, count, difference = self._half_summaries[0], int(counts.sum()), None
        if len(self._half_summaries) == 2:
            vectors = map(self._finish_pooling, self._half_summaries, counts.tolist(), strict=True)
            difference = np.append(np.subtract(*vectors), 0 * tag_sums)
            merged = self._guard.call(
                self.view.pooling, self.view.pooling.merge, *self._half_summaries
            )
        vector = np.append(self._finish_pooling(merged, count), tag_sums / count).astype(np.float32)
        return ExtractorResult(
            vector, difference, [counts, tag_sums, *self._half_summaries], self._encoding_seconds
        )

    @override
    def _add_vectors(self, vectors: Floats) -> None:
        frames = self._guard.call(self._feature, self._trained.transform_features, vectors)
        start_time = time.perf_counter()
        split_index = max(0, self._first_half_count - self._vector_count)
        for half, rows in enumerate([frames[:split_index], frames[split_index:]]):
            if len(rows):
                self._add_codes(half, self._encode_rows(rows))
        self._vector_count += len(frames)
        self._encoding_seconds += time.perf_counter() - start_time

    def _encode_rows(self, rows: Floats) -> Codes:
        encoder, learned = self.view.encoder, self._trained.learned
        codes: Codes = self._guard.call_for_matrix(
            encoder, encoder.encode, len(rows), rows, learned
        )
        self._code_size = self._code_size or codes.shape[1]
        if codes.shape[1] != self._code_size:
            raise PluginError(f"{describe_plugin(encoder)} returned codes of different lengths")
        return codes

    def _add_codes(self, half: int, codes: Codes) -> None:
        pooling, call = self.view.pooling, self._guard.call
        summary = call(pooling, pooling.summarise, codes)
        if not call(pooling, lambda: np.isfinite(summary).all()):
            # Codes are large, so they are checked only to attribute a non-finite summary.
            require_finite(self.view.encoder, codes)
        self._merge_summary(half, summary)

    def _merge_summary(self, half: int, summary: Floats) -> None:
        if half < len(self._half_summaries):
            pooling = self.view.pooling
            self._half_summaries[half] = self._guard.call(
                pooling, pooling.merge, self._half_summaries[half], summary
            )
        else:
            self._half_summaries.append(summary)

    def _finish_pooling(self, summary: Floats, count: int) -> Floats:
        pooling = self.view.pooling
        vector = self._guard.call(pooling, pooling.finish, summary, count)
        if not isinstance(vector, np.ndarray) or vector.ndim != 1 or not len(vector):
            raise PluginError(f"{describe_plugin(pooling)} must finish with a 1-D array")
        if not np.abs(vector).max() < _MAX_VECTOR_VALUE:
            raise PluginError(f"{describe_plugin(pooling)} returned NaN or infinity")
        return vector.astype(np.float32)
