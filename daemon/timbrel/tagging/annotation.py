"""Predicting the tags of given tracks, and suggesting their genres."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from timbrel.common.arrays import Floats, Ints
from timbrel.learning.tag_fitting import MIN_EXAMPLES_FOR_SELECTION
from timbrel.storage.catalog import tag_queries
from timbrel.storage.database import Connection
from timbrel.tagging.snapshot import Snapshot
from timbrel.tagging.tag_models import TagModel
from timbrel.tagging.tag_scorer import (
    get_current_model,
    predict_probabilities,
    select_prior,
    serialize_verdict,
)

_MAX_TAGS_TO_FIT = 200
"""After a large import, the other tags wait for the builder."""
_MAX_COMMON_TAGS = 1000
_RELATIVE_SOURCES = ("measured", "defined")
_MIN_SUGGESTION_PROBABILITY = 0.3
_MAX_DISPUTED_RATIO = 0.4
"""A genre is disputed below this share of another's probability, which its own label raises."""
_MIN_RECOGNIZED_AUC = 0.85


class Prediction(NamedTuple):
    """One tag's (n,) probabilities for some rows."""

    key: str
    name: str
    source: str
    probabilities: Floats

    @property
    def is_percentile(self) -> bool:
        """Whether the probabilities only compare tracks with the rest of the library."""
        return self.source in _RELATIVE_SOURCES


def annotate_track(db: Connection, snapshot: Snapshot, row: int) -> list[dict[str, Any]]:
    """Return a verdict on each library tag and core word for `row`, the likeliest first."""
    labels = tag_queries.get_track_labels(db, int(snapshot.index.table.tracks[row]))
    other_tags = [t for t in tag_queries.list_tags(db) if t.examples and t.key not in labels]
    verdicts = [
        serialize_verdict(tag_queries.get_tag_name(db, key) or key, "given", float(answer))
        for key, answer in labels.items()
    ]
    verdicts += (
        serialize_verdict(name, source, probabilities.item())
        for key, name, source, probabilities in _predict_tags(
            db, snapshot, other_tags, np.array([row])
        )
        if key not in labels
    )
    return sorted(verdicts, key=lambda verdict: -verdict["probability"])


def get_likeliest_tags(
    db: Connection, snapshot: Snapshot, rows: Ints, count: int
) -> list[dict[str, Any]]:
    """Return the `count` likeliest `tags` of each of `rows`, with any `suggested_genre`."""
    predictions = [p for p in predict_common_tags(db, snapshot, rows) if not p.is_percentile]
    keys = [prediction.key for prediction in predictions]
    library_genres, vocabulary = tag_queries.get_genre_keys(db), snapshot.tags.vocabulary
    genre_keys = library_genres | {
        prediction.key
        for prediction in predictions
        if vocabulary.is_recognized_genre(prediction.key)
        or (prediction.source == "predicted" and vocabulary.is_genre(prediction.key))
    }
    candidates = [key for key in keys if key in genre_keys]
    recognized = {key for key in candidates if _is_recognized(snapshot, key)}
    table = np.array([p.probabilities for p in predictions]).reshape(len(keys), len(rows))
    columns = {key: column for column, key in enumerate(keys)}
    results = []
    for track_id, values in zip(snapshot.index.table.tracks[rows].tolist(), table.T, strict=True):
        labels = tag_queries.get_track_labels(db, track_id)
        rejected = [columns[key] for key, answer in labels.items() if not answer and key in columns]
        values[rejected] = 0
        verdicts = [
            serialize_verdict(predictions[n].name, predictions[n].source, float(values[n]))
            for n in np.argsort(-values)[:count].tolist()
        ]
        own_keys = [key for key, answer in labels.items() if answer and key in genre_keys]
        key, confidence = _suggest_genre(
            {k: float(values[columns[k]]) for k in candidates}, own_keys
        )
        if key and any(
            own_key not in recognized or tag_queries.get_personal_answer(db, track_id, own_key)
            for own_key in own_keys
        ):
            key, confidence = None, None
        genre = key and predictions[columns[key]].name
        results.append({"tags": verdicts, "suggested_genre": genre, "genre_confidence": confidence})
    return results


def predict_common_tags(db: Connection, snapshot: Snapshot, rows: Ints) -> list[Prediction]:
    """Return the probabilities for `rows` of the commonest library tags and of the core words."""
    tags = tag_queries.list_common_tags(db)
    return list(_predict_tags(db, snapshot, tags[:_MAX_COMMON_TAGS], rows))


def _is_recognized(snapshot: Snapshot, key: str) -> bool:
    """Return whether a network knows the genre `key`, or its model has enough examples.

    If those are by enough artists for cross-validation, the model must also pass that.
    """
    fit = snapshot.tags.models.get(key, TagModel()).fit
    is_accurate = fit.auc is None or fit.auc >= _MIN_RECOGNIZED_AUC
    is_learned = fit.example_count >= MIN_EXAMPLES_FOR_SELECTION and is_accurate
    return is_learned or snapshot.tags.vocabulary.is_recognized_genre(key)


def _suggest_genre(
    probabilities: Mapping[str, float], own_keys: Collection[str]
) -> tuple[str | None, float | None]:
    """Return a genre's key and a confidence, if it is much likelier than all `own_keys`."""
    if probabilities:
        probability, key = max((value, key) for key, value in probabilities.items())
        own_probability = max((probabilities.get(key, 0) for key in own_keys), default=0)
        is_disputed = own_probability < _MAX_DISPUTED_RATIO * probability
        if is_disputed and probability >= _MIN_SUGGESTION_PROBABILITY:
            return key, probability - own_probability
    return None, None


def _predict_tags(
    db: Connection, snapshot: Snapshot, library_tags: list[tag_queries.Tag], rows: Ints
) -> Iterator[Prediction]:
    """Yield the probabilities for `rows` of `library_tags` and of the core words."""
    names = {key: prior.name for key, prior in snapshot.tags.vocabulary.core_priors.items()}
    revisions, remaining_fits = tag_queries.get_tag_revisions(db), _MAX_TAGS_TO_FIT
    for key, name in (names | {tag.key: tag.name for tag in library_tags}).items():
        model = snapshot.tags.models.get(key)
        if (model is None or model.fit.revision != revisions.get(key, 0)) and remaining_fits:
            model = get_current_model(db, snapshot, key, revisions.get(key, 0))
            remaining_fits -= key in revisions
        if model is not None:
            prior = select_prior(snapshot, key, model)
            yield Prediction(key, name, *predict_probabilities(snapshot, model, prior, rows))
