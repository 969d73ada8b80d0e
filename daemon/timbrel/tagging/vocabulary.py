"""The priors of one model: what each phrase means before any track is labelled with it."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from timbrel.common.arrays import Floats
from timbrel.formats.text_normalization import get_match_key
from timbrel.index.vector_index import Rows, VectorIndex
from timbrel.pipeline.model_file import Model
from timbrel.storage.catalog.track_facts import FACT_SCORE_NAMES
from timbrel.tagging.lexicon import load_lexicon
from timbrel.tagging.linear_scorer import LinearScorer, fit_scorer
from timbrel.tagging.score_weights import MEASURED_PREFIX, ScoreSource, ScoreWeights, WeightResolver

VOCABULARY_VERSION = 1
"""Increase it when priors change so much that stored tag models must be fitted anew."""
SAMPLE_SIZE = 2000
_MAX_CACHED_SCORERS = 2048
_REFIT_REVISION_COUNT = 200
"""In a library larger than the sample, a prior's scale is reused for this many revisions."""


class Prior(NamedTuple):
    """A phrase's display name, and its weights over the base scores."""

    name: str
    weights: ScoreWeights

    @property
    def source(self) -> ScoreSource:
        return self.weights.source


class ScaledPrior(NamedTuple):
    """A prior that is scaled to a library, so that it gives log-odds."""

    prior: Prior
    scorer: LinearScorer

    def compute_logits(self, index: VectorIndex, rows: Rows) -> Floats:
        """Return the log-odds of `rows`."""
        return self.scorer.compute_log_odds(_gather_scores(index, rows, self.prior.weights))


class Vocabulary:
    """The lexicon over the base scores of `model`, with the configured `definitions`."""

    def __init__(self, model: Model, definitions: Mapping[str, str]) -> None:
        self.lexicon = load_lexicon()
        measured_names = [MEASURED_PREFIX + high for _, high, _ in model.manifest.words]
        fact_names = [MEASURED_PREFIX + name for name in FACT_SCORE_NAMES]
        score_names = [*measured_names, *fact_names, *model.score_names]
        self.resolver = WeightResolver(self.lexicon, score_names)
        self.custom_priors: dict[str, Prior] = {}
        """By key: plugins' own words, and definitions that are sums of words."""
        self.queries: dict[str, str] = {}
        """By key: the other definitions, which the grammar expands."""
        self._scorers: dict[ScoreWeights, tuple[int, LinearScorer]] = {}
        words = [(name.partition(":")[2], name, 1.0) for name in measured_names + model.score_names]
        words += [(low, MEASURED_PREFIX + high, -1.0) for low, high, _ in model.manifest.words]
        for word, score_name, sign in words:
            key = get_match_key(word)
            if score_name not in self.lexicon.score_names or not self.get_prior(key):
                weights = self.resolver.resolve_score(score_name)._replace(weights=(sign,))
                self.custom_priors[key] = Prior(word, weights)
        for name, query in definitions.items():
            if summed_weights := self._sum_terms(query):
                self.custom_priors[get_match_key(name)] = Prior(name, summed_weights)
            else:
                self.queries[get_match_key(name)] = query

    def get_prior(self, key: str) -> Prior | None:
        """Return the prior of the phrase with the match key `key`."""
        if key in self.custom_priors or key in self.queries:
            return self.custom_priors.get(key)
        if (entry := self.lexicon.get_entry(key)) is None:
            return None
        weights = self.resolver.resolve_entry(entry)
        return weights and Prior(entry.name, weights)

    def get_refinable_prior(self, key: str) -> Prior | None:
        """Return the prior of `key`, unless it is so rough that labels alone should define it."""
        prior = self.get_prior(key)
        if prior is None or prior.source == "measured" or key in self.custom_priors:
            return prior
        is_measured = all(name.startswith(MEASURED_PREFIX) for name in prior.weights.score_names)
        return None if is_measured or prior.weights.is_approximate else prior

    @cached_property
    def all_priors(self) -> dict[str, Prior]:
        """By key: every lexicon entry that can be scored, and `custom_priors`."""
        keys = (*self.lexicon.entries, *self.custom_priors)
        return {key: prior for key in keys if (prior := self.get_prior(key))}

    @cached_property
    def core_priors(self) -> dict[str, Prior]:
        """By key: the words that are measured, that a network recognizes, or that are custom."""
        return {
            key: prior
            for key, prior in self.all_priors.items()
            if key in self.custom_priors
            or (prior.source != "defined" and self.get_refinable_prior(key))
        }

    def is_genre(self, key: str) -> bool:
        """Return whether the lexicon lists `key` as a genre."""
        entry = self.lexicon.get_entry(key)
        return entry is not None and entry.facet == "genre"

    def is_recognized_genre(self, key: str) -> bool:
        """Return whether `key` is a genre that one of the model's networks recognizes."""
        entry = self.lexicon.get_entry(key)
        is_suggestible = entry and entry.is_suggestible and key in entry.tag_keys
        return bool(is_suggestible and self.get_refinable_prior(key))

    def scale_prior(self, index: VectorIndex, prior: Prior) -> ScaledPrior:
        """Return `prior`, scaled to a sample of `index`."""
        max_age = _REFIT_REVISION_COUNT if index.count > SAMPLE_SIZE else 0
        cached = self._scorers.get(prior.weights)
        if cached is None or abs(index.revision - cached[0]) > max_age:
            if len(self._scorers) >= _MAX_CACHED_SCORERS:
                self._scorers = {}
            sample = _gather_scores(index, index.sample_rows(SAMPLE_SIZE), prior.weights)
            cached = index.revision, fit_scorer(prior.weights, sample)
            self._scorers[prior.weights] = cached
        return ScaledPrior(prior, cached[1])

    def _sum_terms(self, query: str) -> ScoreWeights | None:
        """Return the weights of `query` if it is a list of words, each with an optional minus."""
        parts = []
        for term in map(str.strip, query.split(",")):
            if (prior := self.get_prior(get_match_key(term))) is None:
                return None
            parts.append((prior.weights, -1.0 if term.startswith("-") else 1.0))
        return self.resolver.combine_weights(parts)


def _gather_scores(index: VectorIndex, rows: Rows, weights: ScoreWeights) -> Floats:
    """Return the (n, columns) base scores of `rows` that `weights` refers to."""
    measured, pretrained = index.table.descriptors, index.table.pretrained
    measured_count = measured.shape[1]
    columns = [
        measured[rows, n] if n < measured_count else pretrained[:, n - measured_count][rows]
        for n in weights.columns
    ]
    return np.array(columns, np.float32).T
