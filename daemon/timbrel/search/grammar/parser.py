"""Parses a free-text query such as `like Nina Simone but calmer, no drums`."""

from dataclasses import replace

from timbrel.formats.text_normalization import get_match_key, normalize_text
from timbrel.search.grammar.lookup import BudgetedLookup, Lookup
from timbrel.search.grammar.modifiers import build_phrases
from timbrel.search.grammar.name_matcher import NameMatcher
from timbrel.search.grammar.phrases import Ignored, Phrase, TagMeaning
from timbrel.search.grammar.segmenter import Segment, get_source_text, segment_query
from timbrel.search.grammar.typos import is_english_word, suggest_tags
from timbrel.search.grammar.word_senses import demote_ordinary_words

MAX_TAG_COUNT = 32
_MAX_DEFINITION_DEPTH = 5
_MAX_ENCODED_WORD_COUNT = 6
_MAX_TERMS_WITH_SUGGESTIONS = 3
_RECURSIVE_DEFINITION = Ignored("recursive_definition")


def parse_query(text: str, lookup: Lookup, *, has_seeds: bool = False) -> list[Phrase]:
    """Return the phrases of `text` in order. Filler gives none, and no text raises an error.

    `has_seeds` says that the request has seeds besides the text, to which "like this" refers.
    """
    return _QueryParser(BudgetedLookup(lookup)).parse_text(text, has_seeds, depth=0)


class _QueryParser:
    """Parses one query, and each definition that it uses at most once per depth."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._definitions: dict[tuple[str, int], list[Phrase]] = {}

    def parse_text(self, text: str, has_seeds: bool, depth: int) -> list[Phrase]:
        """Return the phrases of `text`, which is nested in `depth` definitions."""
        lookup, key = self._lookup, get_match_key(text)
        # A library tag may contain a comma, or begin with "-".
        if (name := lookup.find_library_tag(key)) and name == normalize_text(text):
            start, stop = len(text) - len(text.lstrip()), len(text.rstrip())
            meaning = TagMeaning(key, name, "library")
            return [Phrase(text[start:stop], start, stop, start, stop, meaning)]
        segments = NameMatcher(text, segment_query(text, lookup), lookup).resolve_names(has_seeds)
        demote_ordinary_words(segments)
        segments = _merge_unknown_runs(segments)
        _encode_unknown_runs(text, segments, lookup)
        phrases = _add_suggestions(text, build_phrases(text, segments), lookup)
        return _limit_tag_count([self._expand_definition(phrase, depth) for phrase in phrases])

    def _expand_definition(self, phrase: Phrase, depth: int) -> Phrase:
        meaning = phrase.meaning
        if not (isinstance(meaning, TagMeaning) and meaning.origin == "definition"):
            return phrase
        if depth == _MAX_DEFINITION_DEPTH:
            return replace(phrase, meaning=_RECURSIVE_DEFINITION)
        if (meaning.key, depth) not in self._definitions:
            definition = self._lookup.get_definition(meaning.key) or ""
            phrases = self.parse_text(definition, has_seeds=False, depth=depth + 1)
            parts = [part for inner in phrases for part in inner.expansion or (inner,)]
            self._definitions[meaning.key, depth] = list(dict.fromkeys(parts))
        parts = self._definitions[meaning.key, depth]
        if any(part.meaning == _RECURSIVE_DEFINITION for part in parts):
            return replace(phrase, meaning=_RECURSIVE_DEFINITION)
        if phrase.negated or phrase.degree == "less":
            # The opposite of "upbeat 150 bpm" does not constrain the tempo.
            parts = [part for part in parts if isinstance(part.meaning, TagMeaning)] or parts
        if all(isinstance(part.meaning, Ignored) for part in parts):
            return replace(phrase, meaning=parts[0].meaning if parts else Ignored("unknown"))
        return replace(phrase, expansion=tuple(_inherit_modifiers(part, phrase) for part in parts))


def _inherit_modifiers(part: Phrase, outer: Phrase) -> Phrase:
    """Return `part` of a definition with the negation or degree of the `outer` phrase applied."""
    is_negative = part.negated or part.degree == "less"
    if outer.negated or (outer.degree == "less" and is_negative):
        return replace(part, negated=not is_negative, degree="normal", is_alternative=False)
    return part if is_negative or outer.degree == "normal" else replace(part, degree=outer.degree)


def _merge_unknown_runs(segments: list[Segment]) -> list[Segment]:
    """Return `segments` with each run of unknown words within a clause as one ignored segment."""
    merged: list[Segment] = []
    for segment in segments:
        if segment.role != "unknown":
            merged.append(segment)
        elif segment.first.boundary == "none" and merged[-1].role == "unknown":
            merged[-1].tokens += segment.tokens
        else:
            merged.append(Segment(segment.tokens, "unknown", Ignored("unknown")))
    return merged


def _encode_unknown_runs(text: str, segments: list[Segment], lookup: Lookup) -> None:
    """Offer the unknown runs of `segments` to the text encoder, the longest first."""
    runs = [
        segment
        for segment in segments
        if segment.role == "unknown"
        and len(segment.tokens) <= _MAX_ENCODED_WORD_COUNT
        and any(token.key.isalpha() for token in segment.tokens)
        and not segment.last.is_proper_noun
    ]
    for run in sorted(runs, key=lambda run: run.first.start - run.last.stop):
        if lookup.map_phrase(name := normalize_text(get_source_text(text, [run]))):
            run.meaning = TagMeaning(get_match_key(name), name, "encoder")


def _add_suggestions(text: str, phrases: list[Phrase], lookup: Lookup) -> list[Phrase]:
    """Return `phrases` with suggestions for the first unknown terms that may be misspelled."""
    completed, remaining_count = [], _MAX_TERMS_WITH_SUGGESTIONS
    for phrase in phrases:
        meaning = phrase.meaning
        if isinstance(meaning, Ignored) and meaning.reason == "unknown" and remaining_count:
            remaining_count -= 1
            term = normalize_text(text[phrase.term_start : phrase.term_stop].strip('"“”'))
            suggestions = suggest_tags(term, lookup)
            if suggestions and (meaning.is_quoted or not all(map(is_english_word, term.split()))):
                phrase = replace(phrase, meaning=replace(meaning, suggestions=suggestions))
        completed.append(phrase)
    return completed


def _limit_tag_count(phrases: list[Phrase]) -> list[Phrase]:
    """Return `phrases`, with those tags ignored that follow the first `MAX_TAG_COUNT`."""
    limited, tag_count = [], 0
    for phrase in phrases:
        if isinstance(phrase.meaning, TagMeaning):
            parts = phrase.expansion or (phrase,)
            tag_count += sum(isinstance(part.meaning, TagMeaning) for part in parts)
            if tag_count > MAX_TAG_COUNT:
                phrase = replace(phrase, meaning=Ignored("too_many_tags"), expansion=())
        limited.append(phrase)
    return limited
