"""Resolves lexicon entries to weights over the base scores that a library has."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from timbrel.formats.text_normalization import get_match_key
from timbrel.tagging.lexicon import LATENT_PREFIX, Entry, Lexicon, parse_definition

MEASURED_PREFIX = "measured:"
_ABSOLUTE_FACETS = ("genre", "instrument", "voice")
_NETWORK_FACETS = (*_ABSOLUTE_FACETS, "era")
_MEASURED_WORDS = ("slow", "fast", "quiet", "loud", "dark", "bright", "smooth", "percussive")
_MIN_MEASURED_SHARE = 0.22
"""The share of a definition's weight that must resolve, if no network contributes to it."""
_ASSUMED_CORRELATION = 0.3
"""Between the terms of a definition. It sets the scale of an entry within another definition."""
_DOMINANT_SHARE = 0.4
_MAX_COLUMN_COUNT = 24
"""Scoring time is proportional to the columns, so the smallest weights beyond these are dropped."""

type _Terms = list[tuple[str, float]]
type ScoreSource = Literal["measured", "pretrained", "defined"]


class ScoreWeights(NamedTuple):
    """What a phrase means before anyone labels it: a weighted sum of standardized base scores."""

    columns: tuple[int, ...]
    """Indices into the resolver's `score_names`."""
    score_names: tuple[str, ...]
    """The name of each of `columns`."""
    weights: tuple[float, ...]
    """The weight of each of `columns`, per standard deviation."""
    evidence: tuple[frozenset[int], ...]
    """Groups of columns: a track can fit only if a network detects one tag of every group."""
    is_absolute: bool
    """Whether `evidence` alone decides how many tracks fit, as for a genre but not for a mood."""
    source: ScoreSource
    is_approximate: bool
    """Whether the network that recognizes it is missing, so that only related scores remain."""


class WeightResolver:
    """Resolves the entries of `lexicon` for a library whose columns are `score_names`."""

    def __init__(self, lexicon: Lexicon, score_names: Sequence[str]) -> None:
        self._lexicon = lexicon
        self._score_names = tuple(score_names)
        self._columns = {name: column for column, name in enumerate(score_names)}
        self._resolved: dict[str, ScoreWeights | None] = {}

    def resolve_entry(self, entry: Entry) -> ScoreWeights | None:
        """Return the weights of `entry`, or None if the available scores say nothing about it."""
        return self._resolve_reference(entry.name)

    def resolve_score(self, score_name: str) -> ScoreWeights:
        """Return the weights that select the one column named `score_name`."""
        column = self._columns[score_name]
        if score_name.startswith(MEASURED_PREFIX):
            return ScoreWeights((column,), (score_name,), (1.0,), (), False, "measured", False)
        evidence = (frozenset({column}),)
        return ScoreWeights((column,), (score_name,), (1.0,), evidence, True, "pretrained", False)

    def combine_weights(self, parts: Iterable[tuple[ScoreWeights, float]]) -> ScoreWeights | None:
        """Return the sum of (weights, factor) `parts`, or None if that sum is empty.

        The sum inherits the evidence of its largest part, if that is positive and dominates it.
        """
        parts = list(parts)
        if not parts:
            return None
        largest, factor = max(parts, key=lambda part: abs(part[1]))
        if factor <= _DOMINANT_SHARE * sum(abs(factor) for _, factor in parts):
            return self._sum_parts(parts, "defined")
        return self._sum_parts(
            parts, "defined", largest.evidence, largest.is_absolute, largest.is_approximate
        )

    def _resolve_reference(self, reference: str) -> ScoreWeights | None:
        if reference not in self._resolved:
            if reference.startswith(LATENT_PREFIX):
                definition = self._lexicon.latents[reference.removeprefix(LATENT_PREFIX)]
                parts = self._resolve_terms(parse_definition(definition))
                resolved = self._sum_parts(parts, "defined")
            elif ":" in reference:
                resolved = self.resolve_score(reference) if reference in self._columns else None
            else:
                resolved = self._resolve_definition(self._lexicon.entries[get_match_key(reference)])
            self._resolved[reference] = resolved
        return self._resolved[reference]

    def _resolve_terms(self, terms: _Terms) -> list[tuple[ScoreWeights, float]]:
        resolved = ((self._resolve_reference(reference), weight) for reference, weight in terms)
        return [(part, weight) for part, weight in resolved if part]

    def _resolve_definition(self, entry: Entry) -> ScoreWeights | None:
        terms = parse_definition(entry.definition)
        parts = self._resolve_terms(terms)
        has_network = any(_is_network_tag(name) for part, _ in parts for name in part.score_names)
        if not has_network and (entry.facet in _NETWORK_FACETS or not self._is_measurable(terms)):
            return None
        source: ScoreSource = "pretrained" if _is_network_tag(terms[0][0]) else "defined"
        if entry.name in _MEASURED_WORDS:
            source = "measured"
        if entry.facet in _ABSOLUTE_FACETS:
            evidence, is_approximate = self._collect_evidence(terms)
            return self._sum_parts(parts, source, evidence, bool(evidence), is_approximate)
        first_part = self._resolve_reference(terms[0][0])
        if source != "defined" or not (first_part and first_part.evidence):
            return self._sum_parts(parts, source)
        # A mood that begins with a genre, as `meditation` does, needs any one of its genres.
        groups = (group for part, weight in parts if weight > 0 for group in part.evidence)
        return self._sum_parts(parts, source, (frozenset[int]().union(*groups),))

    def _is_measurable(self, terms: _Terms) -> bool:
        """Return whether enough of `terms` resolve, and they do not rest on an unresolved entry."""
        total = sum(abs(weight) for _, weight in terms)
        missing = {name: abs(w) / total for name, w in terms if not self._resolve_reference(name)}
        if any(share >= 0.5 and ":" not in name for name, share in missing.items()):
            return False
        return 1 - sum(missing.values()) >= _MIN_MEASURED_SHARE

    def _collect_evidence(self, terms: _Terms) -> tuple[tuple[frozenset[int], ...], bool]:
        """Return the evidence of an absolute entry's `terms`, and whether it is approximate.

        The defining terms are those with more than half the largest weight. Network tags among them
        are alternatives if the definition begins with one; otherwise all terms are required.
        """
        max_weight = max(weight for _, weight in terms)
        defining = [(name, weight) for name, weight in terms if 2 * weight > max_weight]
        if _is_network_tag(terms[0][0]):
            tags = (name for name, _ in defining if _is_network_tag(name))
            columns = frozenset(self._columns[name] for name in tags if name in self._columns)
            if columns:
                return (columns,), False
            related = self._resolve_terms([term for term in terms if term[1] > 0])
            return next((part.evidence for part, _ in related if part.evidence), ()), True
        parts = [part for part, _ in self._resolve_terms(defining)]
        groups = tuple(dict.fromkeys(group for part in parts for group in part.evidence))
        return groups, len(parts) < len(defining) or any(part.is_approximate for part in parts)

    def _sum_parts(
        self,
        parts: Sequence[tuple[ScoreWeights, float]],
        source: ScoreSource,
        evidence: tuple[frozenset[int], ...] = (),
        is_absolute: bool = False,
        is_approximate: bool = False,
    ) -> ScoreWeights | None:
        """Return the sum of `parts`, scaled to an expected standard deviation of 1."""
        totals: defaultdict[int, float] = defaultdict(float)
        for part, factor in parts:
            for column, weight in zip(part.columns, part.weights, strict=True):
                totals[column] += factor * weight
        largest = sorted(totals, key=lambda column: -abs(totals[column]))[:_MAX_COLUMN_COUNT]
        columns = tuple(sorted(set(largest).union(*evidence)))
        weights = [totals[column] for column in columns]
        variance = (1 - _ASSUMED_CORRELATION) * math.sumprod(weights, weights)
        variance += _ASSUMED_CORRELATION * sum(map(abs, weights)) ** 2
        if variance < 1e-12:
            return None
        scaled = tuple(weight / math.sqrt(variance) for weight in weights)
        names = tuple(self._score_names[column] for column in columns)
        return ScoreWeights(columns, names, scaled, evidence, is_absolute, source, is_approximate)


def _is_network_tag(reference: str) -> bool:
    return ":" in reference and not reference.startswith((MEASURED_PREFIX, LATENT_PREFIX))
