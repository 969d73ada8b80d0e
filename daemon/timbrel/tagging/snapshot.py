"""The immutable in-memory state that queries read, and the serialization of its tag models."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from timbrel.common.arrays import Floats, Ints
from timbrel.index.derived_files import load_arrays, save_arrays
from timbrel.index.vector_index import VectorIndex
from timbrel.learning import tag_fitting
from timbrel.learning.map_layout import MapLayout
from timbrel.storage.database import Connection
from timbrel.tagging.tag_models import LabelVersion, TagFit, TagModel, TagModels
from timbrel.tagging.training_examples import Background
from timbrel.tagging.vocabulary import VOCABULARY_VERSION, ScaledPrior, Vocabulary

_MAX_RECENT_TAGS = 48


class ScoredTag(NamedTuple):
    """A tag's model, and a bound on its score for each of the first rows of an index."""

    model: TagModel
    prior: ScaledPrior | None
    typical_value: float
    """The value at which a track scores one half. See `tag_scorer`."""
    sampled_size: int
    """The number of rows that `typical_value` and the prior's scale were estimated from."""
    bounds: Ints
    """A one-byte score bound per row, which a query reads instead of the row's point."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    """An index, with the tag models, tag scores and map layout derived from it."""

    index: VectorIndex
    tags: TagModels
    normalizer: Floats = field(default_factory=lambda: np.empty(0, np.float32))
    """For each row, the divisor of its semantic multinomial."""
    common: Mapping[str, ScoredTag] = field(default_factory=dict)
    """The most common tags, as scored by `refit_tags`."""
    recent: Mapping[str, ScoredTag] = field(default_factory=dict)
    """A bounded cache of the tags that queries have scored, oldest first."""
    layout: MapLayout | None = None

    def apply_revisions(self, db: Connection) -> Snapshot:
        """Return a snapshot whose index includes the newer revisions in `db`."""
        return self.with_index(self.index.apply_revisions(db))

    def with_index(self, index: VectorIndex) -> Snapshot:
        """Return a snapshot with `index`, which must be a later version of the current index."""
        if index is self.index and len(self.normalizer) == index.size:
            return self
        new_values = tag_fitting.compute_normalizer(
            index.table.points[len(self.normalizer) :], self.tags.weights
        )
        return replace(self, index=index, normalizer=np.concatenate([self.normalizer, new_values]))

    def with_tags(self, tags: TagModels) -> Snapshot:
        """Return a snapshot with `tags`, fitted in the same space, and no cached scores."""
        normalizer = tag_fitting.compute_normalizer(self.index.table.points, tags.weights)
        return Snapshot(self.index, tags, normalizer, layout=self.layout)

    def with_scored_tags(self, scored: Mapping[str, ScoredTag]) -> Snapshot:
        """Return a snapshot with `scored` added to `recent`, evicting the oldest entries."""
        retained = [pair for pair in self.recent.items() if pair[0] not in scored]
        return replace(self, recent=dict([*retained, *scored.items()][-_MAX_RECENT_TAGS:]))

    def get_scored_tag(self, tag: str) -> ScoredTag | None:
        """Return the cached scores of `tag`, which may be for an older model or fewer rows."""
        return self.recent.get(tag) or self.common.get(tag)


def save_tags(directory: Path, snapshot: Snapshot, scored: Mapping[str, ScoredTag]) -> str:
    """Save the tag models and the bounds of `scored` in `directory`, and return the file name."""
    tags, saved_count = snapshot.tags, snapshot.index.saved_count
    typical_values = {tag: scored_tag.typical_value for tag, scored_tag in scored.items()}
    records = {tag: model.fit for tag, model in tags.models.items()}
    arrays = {
        "records": np.frombuffer(
            msgspec.msgpack.encode((tags.version, records, typical_values)), np.uint8
        ),
        "weights": np.array(
            [(model.fitted_weights, model.cooccurrence_weights) for model in tags.models.values()]
        ),
        "background": np.array(tags.background),
        # Only saved rows: the daemon's delta has tombstones, so its later row numbers differ.
        "normaliser": snapshot.normalizer[:saved_count],
        "bounds": np.array([scored_tag.bounds[:saved_count] for scored_tag in scored.values()]),
    }
    return save_arrays(directory, "tags", arrays)


def load_snapshot(
    directory: Path, name: str | None, index: VectorIndex, vocabulary: Vocabulary
) -> Snapshot:
    """Return a snapshot of `index` with the tag models in the file `name`, or with none.

    The models must have been fitted in the space of `index`. The caller extends the normalizer to
    the delta with `with_index` or `apply_revisions`.
    """
    if name is None:
        return Snapshot(index, TagModels(vocabulary))
    arrays = load_arrays(directory, name)
    version, records, typical_values = msgspec.msgpack.decode(
        arrays["records"], type=tuple[LabelVersion, dict[str, TagFit], dict[str, float]]
    )
    if version.vocabulary != VOCABULARY_VERSION:
        version = LabelVersion()  # outdated: the models stay in use until they are refitted
    pairs = zip(records.items(), arrays["weights"], strict=True)
    models = {tag: TagModel(record, *weights) for (tag, record), weights in pairs}
    common = {
        tag: ScoredTag(models[tag], None, typical_value, len(bounds), bounds)
        for (tag, typical_value), bounds in zip(
            typical_values.items(), arrays["bounds"], strict=True
        )
        if not vocabulary.get_refinable_prior(tag)
    }
    tags = TagModels(vocabulary, models, Background(*arrays["background"]), version)
    return Snapshot(index, tags, arrays["normaliser"], common)
