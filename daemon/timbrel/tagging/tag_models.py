"""The tag models of one index: fitting all of them, or one."""

from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property

import msgspec
import numpy as np

from timbrel.common.arrays import Floats
from timbrel.index.vector_index import VectorIndex
from timbrel.learning import tag_fitting
from timbrel.learning.folds import group_by_artist
from timbrel.learning.search_space import DIMENSIONS
from timbrel.storage.catalog import tag_queries, track_queries
from timbrel.storage.database import Connection
from timbrel.tagging.training_examples import (
    Background,
    ExampleBatch,
    batch_examples,
    gather_examples,
    sample_background,
)
from timbrel.tagging.vocabulary import VOCABULARY_VERSION, Vocabulary

_RESELECTION_GROWTH_FACTOR = 1.5
_ZERO_WEIGHTS = np.zeros(DIMENSIONS + 1, np.float32)


class TagFit(msgspec.Struct, frozen=True):
    """What is known of a tag's model, besides its weights. `name` gives a field's stored name."""

    revision: int = msgspec.field(default=0, name="taught")
    example_count: int = msgspec.field(default=0, name="examples")
    is_music: bool = msgspec.field(default=True, name="musical")
    positive_rate: float = msgspec.field(default=0.5, name="share")
    setting: tuple[float, float] = tag_fitting.DEFAULT_COST_SETTING
    auc: float | None = None
    selection_example_count: int = msgspec.field(default=0, name="selected_at")
    """The number of examples when `setting` was last chosen."""

    @property
    def is_selection_due(self) -> bool:
        """Whether the examples have changed enough to choose `setting` again."""
        low, high = sorted((self.example_count, self.selection_example_count))
        return high >= max(tag_fitting.MIN_EXAMPLES_FOR_SELECTION, _RESELECTION_GROWTH_FACTOR * low)


@dataclass(frozen=True, eq=False)
class TagModel:
    """One tag's logistic model. Weights are (DIMENSIONS + 1,), and add to any prior."""

    fit: TagFit = field(default_factory=TagFit)
    fitted_weights: Floats = field(default_factory=lambda: _ZERO_WEIGHTS)
    cooccurrence_weights: Floats = field(default_factory=lambda: _ZERO_WEIGHTS)
    """What it takes from the models of tags that are given to the same tracks."""

    @property
    def weights(self) -> Floats:
        return np.asarray(self.fitted_weights + self.cooccurrence_weights)


class LabelVersion(msgspec.Struct, frozen=True):
    """The index revision, and the numbers of label edits and of labels, at the time of a fit."""

    revision: int = -1
    edits: int = 0
    labels: int = 0
    vocabulary: int = 0
    """The `VOCABULARY_VERSION` whose priors the models add to."""


@dataclass(frozen=True, eq=False)
class TagModels:
    """The models of all tags that have labels, by key."""

    vocabulary: Vocabulary
    models: Mapping[str, TagModel] = field(default_factory=dict)
    background: Background = field(default_factory=lambda: Background(*np.empty((2, 0), np.int64)))
    version: LabelVersion = field(default_factory=LabelVersion)

    @cached_property
    def weights(self) -> Floats:
        """(tags, DIMENSIONS + 1): of the tags that labels alone define."""
        rows = [
            m.weights
            for key, m in self.models.items()
            if not self.vocabulary.get_refinable_prior(key)
        ]
        return np.array(rows, np.float32).reshape(-1, DIMENSIONS + 1)

    @cached_property
    def is_selection_due(self) -> bool:
        """Whether any tag's setting should be chosen again."""
        return any(model.fit.is_selection_due for model in self.models.values())

    def fit_tag(
        self, db: Connection, index: VectorIndex, key: str, old: TagModel | None
    ) -> TagModel:
        """Return the model of the tag `key` for its current labels, starting from `old`."""
        if not tag_queries.get_tag_family(db, key):
            return TagModel(TagFit(tag_queries.get_tag_revision(db, key)))
        (batch,) = batch_examples(index, [gather_examples(db, index, self.background, key)])
        return self._fit_batch(index, batch, {key: old or TagModel()})[key]

    def refit_all(self, db: Connection, index: VectorIndex, select: bool) -> TagModels:
        """Return all tags fitted anew, from warm starts. `select` allows cross-validation."""
        version = LabelVersion(
            index.revision, *tag_queries.get_label_counts(db), VOCABULARY_VERSION
        )
        background = sample_background(db)
        models: dict[str, TagModel] = {}
        tags = (
            gather_examples(db, index, background, tag.key) for tag in tag_queries.list_tags(db)
        )
        for batch in batch_examples(index, tags):
            fitted = self._fit_batch(index, batch, self.models)
            if select and any(model.fit.is_selection_due for model in fitted.values()):
                selected = self._select_settings(db, index, batch, fitted)
                fitted = self._fit_batch(index, batch, fitted | selected)
            models |= fitted
        models = models and self._add_cooccurrence(db, background, models)
        return TagModels(self.vocabulary, models, background, version)

    def _add_cooccurrence(
        self, db: Connection, background: Background, models: dict[str, TagModel]
    ) -> dict[str, TagModel]:
        # Only labels as they were given count: "slow piano" would always occur with "piano".
        tracks_by_tag = tag_queries.group_tracks_by_tag(db, background.track_ids.tolist())
        gains = tag_fitting.compute_cooccurrence_gains(
            np.array([model.fitted_weights for model in models.values()]),
            np.array([model.fit.example_count for model in models.values()]),
            [background.track_ids.searchsorted(tracks_by_tag.get(key, [])) for key in models],
            len(background.track_ids),
        )
        for (key, model), gain in zip(models.items(), gains, strict=True):
            has_prior = self.vocabulary.get_refinable_prior(key)
            scale = tag_fitting.compute_label_weight(model.fit.example_count) if has_prior else 1
            models[key] = replace(model, cooccurrence_weights=np.float32(scale) * gain)
        return models

    def _compute_prior_logits(self, index: VectorIndex, batch: ExampleBatch) -> Floats:
        """Return (tags, n) log-odds, which are NaN for a tag with no prior."""
        logits = np.full(batch.evidence.shape, np.nan, np.float32)
        for tag_logits, tag in zip(logits, batch.tags, strict=True):
            if prior := self.vocabulary.get_refinable_prior(tag.key):
                tag_logits[:] = self.vocabulary.scale_prior(index, prior).compute_logits(
                    index, batch.rows
                )
        return logits

    def _fit_batch(
        self, index: VectorIndex, batch: ExampleBatch, previous: Mapping[str, TagModel]
    ) -> dict[str, TagModel]:
        old_models = [previous.get(tag.key) or TagModel() for tag in batch.tags]
        all_weights = tag_fitting.fit_tags(
            index.table.points[batch.rows],
            batch.evidence,
            np.array([model.fit.setting for model in old_models]),
            np.array([model.fitted_weights for model in old_models]),
            self._compute_prior_logits(index, batch),
        )
        return {
            tag.key: replace(
                model,
                fitted_weights=weights,
                fit=replace(
                    model.fit,
                    revision=tag.revision,
                    example_count=int((evidence == tag_fitting.Evidence.POSITIVE).sum()),
                    is_music=tag.is_music,
                    positive_rate=tag_fitting.estimate_positive_rate(evidence),
                ),
            )
            for tag, model, evidence, weights in zip(
                batch.tags, old_models, batch.evidence, all_weights, strict=True
            )
        }

    def _select_settings(
        self, db: Connection, index: VectorIndex, batch: ExampleBatch, models: dict[str, TagModel]
    ) -> dict[str, TagModel]:
        """Return those of `models` that are due, with settings chosen on held-out artists."""
        due = {row: pair for row, pair in enumerate(models.items()) if pair[1].fit.is_selection_due}
        settings, aucs = tag_fitting.select_settings(
            index.table.points[batch.rows],
            batch.evidence[list(due)],
            group_by_artist(track_queries.get_credits(db, batch.track_ids.tolist())),
            self._compute_prior_logits(index, batch)[list(due)],
        )
        return {
            key: replace(
                model,
                fit=replace(
                    model.fit,
                    setting=tuple(setting),
                    auc=None if np.isnan(auc) else auc,
                    selection_example_count=model.fit.example_count,
                ),
            )
            for (key, model), setting, auc in zip(
                due.values(), settings.tolist(), aucs.tolist(), strict=True
            )
        }
