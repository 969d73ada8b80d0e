"""Turning a query's phrases into the terms of a ranking, seeds, and a tempo range."""

import math

import numpy as np

from timbrel.common.errors import RequestError
from timbrel.common.musical_keys import parse_key
from timbrel.formats.text_normalization import get_match_key
from timbrel.search.grammar.phrases import KeyMeaning, NameMeaning, Phrase, RangeMeaning, TagMeaning
from timbrel.search.search_context import SearchContext
from timbrel.search.tag_ranking import FactTerm, TagRanking, TagTerm, TermGroup
from timbrel.search.text_query import TextQuery
from timbrel.storage.catalog import exact_names, filter_clauses, tag_queries
from timbrel.storage.catalog.filter_clauses import Clause, SqlFilter
from timbrel.tagging.tag_scorer import TagScorer
from timbrel.tagging.vocabulary import Prior

_DEGREE_WEIGHTS = {"normal": 1.0, "more": 1.5, "less": 0.7}
_MAX_ERA_SCORE = 0.6
"""The factor for a track without a year tag that only sounds like the years asked for."""


class ResolvedQuery:
    """What `query` asks for: a `ranking`, a `tempo_range`, and the track IDs of named seeds."""

    def __init__(self, context: SearchContext, query: TextQuery | None) -> None:
        self._context, self._mappings = context, query.mappings if query else {}
        self.tempo_range: tuple[float, float] | None = None
        self.seeds: list[list[int]] = []
        self.unlike: list[list[int]] = []
        self._groups: list[TermGroup] = []
        self._groups_by_name_type: dict[str, TermGroup] = {}
        phrases = query.understood if query else []
        seen = set()
        for index, phrase in enumerate(phrases):
            meaning = phrase.meaning
            name = meaning.name if isinstance(meaning, TagMeaning) else meaning
            has_alternative = any(p.is_alternative for p in phrases[index : index + 2])
            if has_alternative or (name, phrase.negated) not in seen:
                seen.add((name, phrase.negated))
                self._add_phrase(phrase, has_alternative)
        self.ranking = TagRanking(self._groups) if self._groups else None

    def _add_phrase(self, phrase: Phrase, has_alternative: bool) -> None:
        meaning, is_positive = phrase.meaning, not phrase.negated and phrase.degree != "less"
        terms: list[TagTerm | FactTerm] = []
        weight = 1.0
        match meaning:
            case NameMeaning(is_seed=True):
                (self.seeds if is_positive else self.unlike).append(self._find_named(meaning))
                return
            case RangeMeaning("bpm", low, high) if (
                low and high and is_positive and not has_alternative and not self.tempo_range
            ):
                self.tempo_range = (low, high)
                return
            case TagMeaning():
                terms += self._create_tag_terms(meaning, is_positive)
                weight = _DEGREE_WEIGHTS[phrase.degree]
            case NameMeaning() | RangeMeaning() | KeyMeaning():
                terms.append(self._create_fact_term(meaning, is_positive))
        if not is_positive:
            self._groups += [TermGroup([term], weight) for term in terms]
        elif isinstance(meaning, NameMeaning) and meaning.type in self._groups_by_name_type:
            # "A and B" asks for the tracks of either artist, or of either album.
            self._groups_by_name_type[meaning.type].terms.extend(terms)
        elif phrase.is_alternative and self._groups:
            self._groups[-1].terms.extend(terms)
        else:
            self._groups.append(TermGroup(terms, weight))
            if isinstance(meaning, NameMeaning):
                self._groups_by_name_type[meaning.type] = self._groups[-1]

    def _create_tag_terms(self, meaning: TagMeaning, is_positive: bool) -> list[TagTerm]:
        """Return the terms for `meaning`, with a warning if it fits no track well."""
        key, name, fallback = meaning.key, meaning.name, None
        if meaning.origin == "encoder":
            mapping, resolver = (
                self._mappings[name],
                self._context.snapshot.tags.vocabulary.resolver,
            )
            if mapping.tag:
                key, name = get_match_key(mapping.tag), mapping.tag
            parts = [(resolver.resolve_entry(entry), factor) for entry, factor in mapping.entries]
            weights = resolver.combine_weights((w, factor) for w, factor in parts if w)
            fallback = weights and Prior(name, weights)
        terms = create_tag_terms(self._context, key, name, fallback)
        if not is_positive:
            return [term._replace(is_positive=False) for term in terms]
        terms = [term for term in terms if term.scorer.can_rank]
        if not terms:
            message = f"no searchable track has the tag `{name}`; give it to one first"
            raise RequestError("unknown_tag", message, suggestions=[])
        if self._context.index.count and all(term.scorer.is_weak for term in terms):
            self._context.add_warning("weak_matches", f"nothing in the library fits `{name}` well")
        return terms

    def _create_fact_term(
        self, meaning: NameMeaning | RangeMeaning | KeyMeaning, is_positive: bool
    ) -> FactTerm:
        context, index = self._context, self._context.index
        if isinstance(meaning, NameMeaning):
            track_ids = self._find_named(meaning)
        else:
            track_ids = SqlFilter(context.db, [self._match_fact(meaning)]).find_all_matches()
        scores = np.zeros(index.size, np.float32)
        if isinstance(meaning, RangeMeaning) and meaning.era and is_positive:
            clause = filter_clauses.HAS_NO_YEAR
            rows = index.find_live_rows(SqlFilter(context.db, [clause]).find_all_matches())
            era = meaning.era
            for term in create_tag_terms(context, era.key, era.name) if len(rows) else []:
                if term.scorer.can_rank:
                    era_scores = _MAX_ERA_SCORE * term.scorer.compute_scores(rows, True)
                    scores[rows] = np.maximum(scores[rows], era_scores)
        scores[index.find_live_rows(track_ids)] = 1
        with np.errstate(divide="ignore"):
            return FactTerm(np.log(scores if is_positive else 1 - scores))

    def _match_fact(self, meaning: RangeMeaning | KeyMeaning) -> Clause:
        if isinstance(meaning, RangeMeaning):
            low = -math.inf if meaning.low is None else meaning.low
            high = math.inf if meaning.high is None else meaning.high
            return filter_clauses.match_ranges(meaning.field, [(low, high)])
        letter = "A" if meaning.mode == "minor" else "B"
        codes = (
            [parse_key(meaning.key).get("camelot")]
            if meaning.key
            else [f"{n}{letter}" for n in range(1, 13)]
        )
        return filter_clauses.match_any_value(self._context.db, "camelot", codes)

    def _find_named(self, meaning: NameMeaning) -> list[int]:
        """Return the IDs of the tracks that `meaning` names."""
        db = self._context.db
        if meaning.type == "track":
            track_ids = [row[-1] for row in exact_names.find_titles(db, meaning.name)]
            clauses = [filter_clauses.match_ids(track_ids)]
        else:
            keys = [get_match_key(meaning.name)]
            clauses = [filter_clauses.match_any_value(db, meaning.type, keys)]
        if meaning.artist:
            artist_keys = [get_match_key(meaning.artist)]
            clauses.append(filter_clauses.match_any_value(db, "artist", artist_keys))
        return sorted(SqlFilter(db, clauses).find_all_matches())


def find_labeled_synonyms(context: SearchContext, key: str) -> list[str]:
    """Return those of `key` and its synonyms that have labels.

    A phrase that is only related to a lexicon entry takes that entry's labels if it has none.
    """
    vocabulary, db = context.snapshot.tags.vocabulary, context.db
    own_keys = [key] if tag_queries.get_tag_family(db, key) else []
    entry = None if key in vocabulary.custom_priors else vocabulary.lexicon.get_entry(key)
    if entry is None or (own_keys and key not in entry.tag_keys):
        return own_keys
    synonyms = (other for other in dict.fromkeys(entry.tag_keys) if other != key)
    return own_keys + [other for other in synonyms if tag_queries.get_tag_name(db, other)]


def create_tag_terms(
    context: SearchContext, key: str, name: str, fallback: Prior | None = None
) -> list[TagTerm]:
    """Return the alternative terms for the phrase `key`, and cache their scores in the snapshot."""
    db, snapshot = context.db, context.snapshot
    terms = [
        TagTerm(
            tag_key,
            tag_queries.get_tag_name(db, tag_key) or name,
            TagScorer(db, snapshot, tag_key, fallback),
        )
        for tag_key in find_labeled_synonyms(context, key) or [key]
    ]
    if scored_tags := {
        term.key: term.scorer.scored
        for term in terms
        if term.scorer.scored is not snapshot.get_scored_tag(term.key)
    }:
        context.daemon.update_snapshot_cache(snapshot, lambda s: s.with_scored_tags(scored_tags))
    return terms
