"""Ranking by tags, and by facts such as the year."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple, override

import numpy as np

from timbrel.common.arrays import Floats, Ints
from timbrel.index.vector_index import Rows
from timbrel.search.rankings import Candidates, Ranking, select_top_candidates
from timbrel.tagging.tag_scorer import LOG_BOUNDS, TagScorer, serialize_verdict


class TagTerm(NamedTuple):
    """A tag that a track should have, or unless `is_positive` should lack."""

    key: str
    name: str
    scorer: TagScorer
    is_positive: bool = True

    def compute_log_scores(self, rows: Rows) -> Floats:
        """Return the logarithms of the scores of `rows`."""
        with np.errstate(divide="ignore"):
            return np.log(self.scorer.compute_scores(rows, self.is_positive))

    def compute_log_bounds(self) -> Floats:
        """Return an upper bound on the log score of every row."""
        return LOG_BOUNDS[self.is_positive].take(self.scorer.bounds)


class FactTerm(NamedTuple):
    """A condition on a fact. `log_scores` has 0 for each row that meets it, and −inf for a miss."""

    log_scores: Floats

    def compute_log_scores(self, rows: Rows) -> Floats:
        """Return the logarithms of the scores of `rows`."""
        return np.asarray(self.log_scores[rows])

    def compute_log_bounds(self) -> Floats:
        """Return an upper bound on the log score of every row."""
        return self.log_scores


class TermGroup(NamedTuple):
    """Alternatives, of which a track's best counts with the exponent `weight`."""

    terms: list[TagTerm | FactTerm]
    weight: float = 1.0


class TagRanking(Ranking):
    """Ranks by the weighted geometric mean of how well each of `groups` fits.

    For one learned tag this is the order of its entry in the semantic multinomial, as in section
    III-A of the paper, after the tracks that are labelled with the tag.
    """

    def __init__(self, groups: Sequence[TermGroup]) -> None:
        self._groups = groups
        self.tag_terms = [t for group in groups for t in group.terms if isinstance(t, TagTerm)]
        self._total_weight = sum(
            group.weight for group in groups if any(isinstance(t, TagTerm) for t in group.terms)
        )

    @property
    def is_music(self) -> bool:
        """False if it asks for a tag that is mostly given to speech or noise."""
        return all(t.scorer.scored.model.fit.is_music for t in self.tag_terms if t.is_positive)

    @override
    def compute_keys(self, rows: Rows) -> Floats:
        return np.asarray(
            sum(
                weight * reduce(np.maximum, (term.compute_log_scores(rows) for term in terms))
                for terms, weight in self._groups
            )
        )

    @override
    def to_scores(self, keys: Floats) -> Floats:
        return np.exp(keys / (self._total_weight or 1))

    @cached_property
    @override
    def upper_bounds(self) -> Floats:
        return np.asarray(
            sum(
                weight * reduce(np.maximum, (term.compute_log_bounds() for term in terms))
                for terms, weight in self._groups
            )
        )

    @override
    def find_candidates(self, count: int) -> Candidates:
        match self._groups:
            case [TermGroup([TagTerm(scorer=scorer, is_positive=True)], weight)]:
                rows, bound = select_top_candidates(scorer.bounds, 2 * count)
                return Candidates(rows, weight * float(LOG_BOUNDS[True][int(max(0, bound - 1))]))
        return select_top_candidates(self.upper_bounds, 4 * count)

    def explain_rows(self, rows: Ints) -> list[list[dict[str, Any]]]:
        """Return, for each of `rows`, each tag's probability and its source."""
        columns = [(term.name, term.scorer.compute_verdicts(rows)) for term in self.tag_terms]
        return [
            [serialize_verdict(name, *verdicts[index]) for name, verdicts in columns]
            for index in range(len(rows))
        ]

    def describe_terms(self) -> list[dict[str, Any]]:
        """Return, for each tag, the source of its prior and the examples of its model."""
        return [
            {"tag": term.name, "prior": prior and prior.prior.source}
            | {"examples": model.fit.example_count, "auc": model.fit.auc}
            for term, (model, prior, *_) in ((t, t.scorer.scored) for t in self.tag_terms)
        ]
