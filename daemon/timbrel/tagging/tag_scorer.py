"""How well one tag fits each track, from 0 to 1.

A tag's value for a track is its entry in the semantic multinomial, or for a tag with a prior the
square root of its odds, so that an unlikely term still orders tracks beside a likely one. The score
compares that value with a typical one.
"""

from typing import Any

import numpy as np

from timbrel.common.arrays import Floats, Ints
from timbrel.index.vector_index import Rows
from timbrel.learning import tag_fitting
from timbrel.learning.linear_algebra import sigmoid
from timbrel.storage.catalog import tag_queries
from timbrel.storage.database import Connection
from timbrel.tagging.snapshot import ScoredTag, Snapshot
from timbrel.tagging.tag_models import TagModel
from timbrel.tagging.vocabulary import SAMPLE_SIZE, Prior, ScaledPrior

_MAX_ROWS_TO_LOOK_UP = 300
_MAX_GROWTH_FACTOR = 1.25
"""A tag is scored anew once the index has grown by this factor."""
_LABEL_MARGIN = np.float32(0.1)
"""Given labels take the top and the bottom tenth of the scale, and predictions the rest."""
_SCORE_KNOTS, _BYTE_KNOTS = (0, 0.9, 1), (0, 144, 255)
"""Scores and their bytes. The top tenth has more bytes, since all labelled tracks are in it."""
_MIN_LABELED_BYTE = 150
_EVEN_ODDS_BYTE = 80
_MAX_WEAK_BYTE = 67
"""The byte of a prior's probability of 0.3."""
_BYTES = np.arange(256)
_MAX_SCORES = np.interp(_BYTES, _BYTE_KNOTS, _SCORE_KNOTS) + 1e-5
_MAX_NEGATED_SCORES = 1 - np.interp(_BYTES - 1, _BYTE_KNOTS, _SCORE_KNOTS) + 1e-5
LOG_BOUNDS = {
    True: np.where(_BYTES > 0, np.log(_MAX_SCORES), -np.inf).astype(np.float32),
    False: np.where(_BYTES < _MIN_LABELED_BYTE, np.log(_MAX_NEGATED_SCORES), -np.inf).astype(
        np.float32
    ),
}
"""For a positive and a negated tag: the log of the highest score that each byte represents."""


def get_current_model(db: Connection, snapshot: Snapshot, key: str, revision: int) -> TagModel:
    """Return the model of the tag `key`, fitted anew unless it is at the tag's `revision`."""
    scored = snapshot.get_scored_tag(key)
    model = scored.model if scored else snapshot.tags.models.get(key)
    if model is not None and model.fit.revision == revision:
        return model
    return snapshot.tags.fit_tag(db, snapshot.index, key, model)


def select_prior(
    snapshot: Snapshot, key: str, model: TagModel, fallback: Prior | None = None
) -> ScaledPrior | None:
    """Return the prior that `model` adds to. `fallback` applies only while it has no example."""
    vocabulary = snapshot.tags.vocabulary
    if model.fit.example_count:
        prior = vocabulary.get_refinable_prior(key)
    else:
        prior = vocabulary.get_prior(key) or fallback
    return prior and vocabulary.scale_prior(snapshot.index, prior)


def predict_probabilities(
    snapshot: Snapshot, model: TagModel, prior: ScaledPrior | None, rows: Rows
) -> tuple[str, Floats]:
    """Return the source of a tag's probabilities, and its probability for each of `rows`."""
    logits = _compute_logits(snapshot, model, prior, rows)
    if prior is None:
        return "predicted", tag_fitting.calibrate_logits(logits, model.fit.positive_rate)
    return "predicted" if model.fit.example_count else prior.prior.source, sigmoid(logits)


def serialize_verdict(tag: str, source: str, probability: float) -> dict[str, Any]:
    """Return the protocol's map for one tag of one track."""
    return {"tag": tag, "source": source, "probability": probability}


class TagScorer:
    """Scores the tag `key` for the rows of `snapshot`. See `select_prior` for `fallback`."""

    def __init__(
        self, db: Connection, snapshot: Snapshot, key: str, fallback: Prior | None = None
    ) -> None:
        self._db, self._snapshot, self._key = db, snapshot, key
        revision, cached = tag_queries.get_tag_revision(db, key), snapshot.get_scored_tag(key)
        if (
            cached
            and cached.model.fit.revision == revision
            and snapshot.index.size <= _MAX_GROWTH_FACTOR * cached.sampled_size
            and (cached.prior or cached.model.fit.example_count)
        ):
            self.scored = cached
        else:
            self.scored = self._fit_tag(revision, fallback)
        if (first_row := len(self.scored.bounds)) < snapshot.index.size:
            bounds = np.append(self.scored.bounds, self._compute_bounds(first_row))
            self.scored = self.scored._replace(bounds=bounds)
        self.bounds = self.scored.bounds[: snapshot.index.size]

    @property
    def can_rank(self) -> bool:
        """Whether the tag has a prior or an example. Otherwise all rows score the same."""
        return bool(self.scored.prior or self.scored.model.fit.example_count)

    @property
    def is_weak(self) -> bool:
        """Whether no row has the label or fits well."""
        return bool(self.bounds.max(initial=0) <= _MAX_WEAK_BYTE)

    def get_match_mask(self) -> Ints:
        """Return, for every row, whether it has the label or is likelier than not to fit."""
        return np.asarray(self.bounds > _EVEN_ODDS_BYTE)

    def compute_scores(self, rows: Rows, is_positive: bool) -> Floats:
        """Return the scores of `rows`, which are 0 where a label contradicts `is_positive`."""
        bounds = self.bounds[rows]
        labels = (bounds >= _MIN_LABELED_BYTE, bounds == 0)
        return self._score_rows(rows, is_positive, *(labels if is_positive else labels[::-1]))

    def compute_verdicts(self, rows: Ints) -> list[tuple[str, float]]:
        """Return the source and the probability of the tag for each of `rows`."""
        source, predicted = predict_probabilities(
            self._snapshot, self.scored.model, self.scored.prior, rows
        )
        return [
            (source, probability) if 0 < bound < _MIN_LABELED_BYTE else ("given", float(bound > 0))
            for bound, probability in zip(
                self.bounds[rows].tolist(), predicted.tolist(), strict=True
            )
        ]

    def _fit_tag(self, revision: int, fallback: Prior | None) -> ScoredTag:
        snapshot, index = self._snapshot, self._snapshot.index
        model = get_current_model(self._db, snapshot, self._key, revision)
        typical_value = 1.0
        if (prior := select_prior(snapshot, self._key, model, fallback)) is None:
            values = self._compute_values(model, None, index.sample_rows(SAMPLE_SIZE))
            typical_value = float(values.sum() / max(1, len(values))) + 1e-12
        return ScoredTag(model, prior, typical_value, index.size, np.empty(0, np.uint8))

    def _compute_values(self, model: TagModel, prior: ScaledPrior | None, rows: Rows) -> Floats:
        logits = _compute_logits(self._snapshot, model, prior, rows)
        if prior is None:
            return np.asarray(sigmoid(logits) / self._snapshot.normalizer[rows])
        return np.asarray(np.exp(logits.clip(-16, 16) / 2))

    def _score_rows(
        self, rows: Rows, is_positive: bool, agreeing: Ints, contradicting: Ints
    ) -> Floats:
        """Return the scores of `rows`. The last two arguments select those that have labels."""
        values = self._compute_values(self.scored.model, self.scored.prior, rows)
        typical_value = np.float32(self.scored.typical_value)
        shares = (values if is_positive else typical_value) / (values + typical_value)
        scores = _LABEL_MARGIN + (1 - 2 * _LABEL_MARGIN) * shares
        scores[agreeing] = 1 - _LABEL_MARGIN * (1 - scores[agreeing])
        scores[contradicting] = 0
        return np.asarray(scores)

    def _compute_bounds(self, first_row: int) -> Ints:
        """Return a byte for each row from `first_row`, which bounds its score."""
        index, track_ids = self._snapshot.index, None
        if index.size - first_row <= _MAX_ROWS_TO_LOOK_UP:
            track_ids = index.table.tracks[first_row:].tolist()
        answers = tag_queries.get_answers(self._db, self._key, track_ids)
        offsets = index.find_rows(list(answers)) - first_row
        is_yes = np.array(list(answers.values()), bool)
        agreeing, contradicting = (offsets[(offsets >= 0) & mask] for mask in (is_yes, ~is_yes))
        scores = self._score_rows(slice(first_row, None), True, agreeing, contradicting)
        slopes = np.diff(_BYTE_KNOTS) / np.diff(_SCORE_KNOTS)
        low_slope, high_slope = slopes.astype(np.float32)
        # The larger of the two lines is the interpolation, at a fraction of the cost of np.interp.
        upper_line = _BYTE_KNOTS[-1] - high_slope * (1 - scores)
        return np.asarray(np.ceil(np.maximum(low_slope * scores, upper_line)), np.uint8)


def _compute_logits(
    snapshot: Snapshot, model: TagModel, prior: ScaledPrior | None, rows: Rows
) -> Floats:
    index, weights = snapshot.index, model.weights
    if prior is None:
        return np.asarray(index.project(rows, weights[:-1]) + weights[-1])
    logits = prior.compute_logits(index, rows)
    if weights[:-1].any():  # labels change which tracks have the tag, but not how many
        logits += index.project(rows, weights[:-1]) - index.space.mean @ weights[:-1]
    return logits
