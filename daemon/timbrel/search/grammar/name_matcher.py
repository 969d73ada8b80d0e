"""Finds the names of artists, composers, albums and titles among the segments of a query."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from timbrel.formats.text_normalization import get_match_key, split_words
from timbrel.search.grammar import word_lists
from timbrel.search.grammar.lookup import Lookup, Name
from timbrel.search.grammar.name_cues import PERSON_TYPES, Cue, advance_cue, cross_boundary
from timbrel.search.grammar.name_spans import (
    is_descriptive,
    is_unknown,
    measure_name_window,
    measure_unknown_name,
)
from timbrel.search.grammar.phrases import Ignored, NameMeaning
from timbrel.search.grammar.segmenter import Segment, get_source_text, join_tokens
from timbrel.search.grammar.tag_matcher import is_concrete
from timbrel.search.grammar.typos import is_english_word

_MAX_SHORT_QUERY_SEGMENTS = 6
_MAX_PARTIAL_NAME_WORDS = 3
_MIN_PARTIAL_NAME_LENGTH = 3
_POSSESSIVE_PATTERN = re.compile(r"['’]s$")


class NameMatcher:
    """Replaces those `segments` of the query `text` that spell names with one segment a name."""

    def __init__(self, text: str, segments: list[Segment], lookup: Lookup) -> None:
        self._text, self._segments, self._lookup = text, segments, lookup
        self._content_count = sum(segment.role in ("term", "unknown") for segment in segments)

    def resolve_names(self, has_seeds: bool) -> list[Segment]:
        """Return the new segments. "like this" refers to the request's seeds if `has_seeds`."""
        resolved: list[Segment] = []
        cue, index, antecedent_count = Cue(), 0, 0
        while index < len(self._segments):
            segment = self._segments[index]
            cue = cross_boundary(cue, segment)
            length = 1
            if match := self._match_name(index, cue):
                length, meaning = match
                segment = Segment(
                    join_tokens(self._segments[index : index + length]), "term", meaning
                )
            elif cue.is_seed and segment.first.word in word_lists.PRONOUNS and not has_seeds:
                antecedent_count = len(resolved)
            cue = advance_cue(cue, segment, resolved[-1] if resolved else None)
            resolved.append(segment)
            index += length
        for segment in resolved[:antecedent_count]:
            if isinstance(segment.meaning, NameMeaning):
                segment.meaning = replace(segment.meaning, is_seed=True)
        return resolved

    def _match_name(self, index: int, cue: Cue) -> tuple[int, NameMeaning | Ignored] | None:
        """Return the segment count and the meaning of the name that begins at `index`."""
        match = self._match_title_by_artist(index, cue) or self._match_exact_name(index, cue)
        unknown_length = measure_unknown_name(self._segments, index, cue)
        # "like Rain Tree Crow" does not refer to a band called "Rain".
        if match and match[0] < unknown_length and not is_unknown(self._segments[index]):
            match = None
        if match := match or self._match_partial_name(index, cue, unknown_length):
            length, meaning = match
            is_seed = cue.is_seed or self._has_seed_suffix(index + length)
            return length, replace(meaning, is_seed=is_seed)
        return (unknown_length, Ignored("unknown_name")) if unknown_length else None

    def _match_title_by_artist(self, index: int, cue: Cue) -> tuple[int, NameMeaning] | None:
        window = self._segments[index : index + measure_name_window(self._segments, index) + 1]
        for length in range(len(window) - 1, 0, -1):
            span, artist_index = window[:length], index + length + 1
            if window[length].role != "by" or artist_index == len(self._segments):
                continue
            # "something by Nina Simone" asks for any of her tracks.
            is_filler = length == 1 and span[0].role == "filler"
            if is_filler and not (cue.is_seed or span[0].first.is_proper_noun):
                continue
            titles = [name for name in self._find_names(span) if name.type not in PERSON_TYPES]
            match = titles and self._match_artist(artist_index)
            if not match:
                continue
            artist_length, artist = match
            titles = [
                title
                for title in titles
                if get_match_key(artist.name) in map(get_match_key, title.artists)
                or not (title.artists or _is_protected_tag(span))
            ]
            if title := _choose_name(titles, cue):
                return length + 1 + artist_length, replace(title, artist=artist.name)
        return None

    def _match_artist(self, index: int) -> tuple[int, NameMeaning] | None:
        cue = Cue("strong", types=PERSON_TYPES)
        return self._match_exact_name(index, cue) or self._match_partial_name(
            index, cue, measure_unknown_name(self._segments, index, cue)
        )

    def _match_exact_name(self, index: int, cue: Cue) -> tuple[int, NameMeaning] | None:
        for length in range(measure_name_window(self._segments, index), 0, -1):
            span = self._segments[index : index + length]
            is_marked = (
                cue.strength == "strong"
                or span[0].first.kind == "quoted"
                or (span[0].first.is_capitalized and span[-1].last.is_proper_noun)
                or (index + length == len(self._segments) and not self._content_count)
            )
            if not is_marked and all(map(is_descriptive, span)):
                continue
            names = [
                name for name in self._find_names(span) if self._is_meant(name, index, span, cue)
            ]
            if meaning := _choose_name(names, cue):
                return length, meaning
        return None

    def _is_meant(self, name: Name, index: int, span: list[Segment], cue: Cue) -> bool:
        """Return whether `span`, which begins at `index` and spells `name`, refers to it."""
        first, is_person = span[0].first, name.type in PERSON_TYPES
        tag = span[0].tag if len(span) == 1 else None
        content = [segment for segment in span if segment.role in ("term", "unknown")]
        if first.kind == "quoted" and cue.strength != "strong":
            return not tag or (not tag.is_user_defined and first.text[1].isupper())
        if cue.strength == "strong":
            if not content and len(span) == 1:
                return first.is_capitalized or (is_person and index + 1 == len(self._segments))
            is_type_stated = len(cue.types) <= len(PERSON_TYPES)
            return is_type_stated or not _is_protected_tag(span)
        # A known term is a name only within a longer one, such as "Kind of Blue" or "The 1975".
        is_known_term = span[-1].meaning is not None and not is_unknown(span[-1])
        if is_person and (last_tag := span[-1].tag) and last_tag.is_inflected:
            is_known_term = last_tag.is_user_defined
        has_article = len(span) == 2 and first.word in word_lists.DETERMINERS
        if is_known_term and (len(span) == 1 or (has_article and not first.is_capitalized)):
            return is_person and cue.strength == "weak" and _is_unprotected_noun(span)
        is_only_content = len(content) == self._content_count
        if not is_person:
            is_distinctive = len(content) > 1 and any(map(is_unknown, content))
            is_marked = cue.is_seed or span[-1].last.is_proper_noun
            is_bare = is_only_content and (len(span) > 1 or len(self._segments) <= 2)
            is_filler = not content and len(join_tokens(span)) == 1
            return (is_distinctive or is_marked or is_bare) and not is_filler
        if not content and len(span) == 1 and index > 0:
            return first.is_proper_noun
        return len(content) > 1 or self._is_plausible_person(index, span, cue)

    def _match_partial_name(
        self, index: int, cue: Cue, unknown_length: int
    ) -> tuple[int, NameMeaning] | None:
        """Match the `unknown_length` segments at `index`, or else a whole run of unknown words."""
        run: list[Segment] = []
        if index == 0 or self._segments[index - 1].role != "unknown":
            for segment in self._segments[index : index + _MAX_PARTIAL_NAME_WORDS + 1]:
                if segment.role != "unknown" or (run and segment.first.boundary != "none"):
                    break
                run.append(segment)
        span = self._segments[index : index + unknown_length]
        # In "like bach piano", only the run is a name. Capitals leave no such doubt.
        if len(span) > len(run) and span[-1].last.is_proper_noun:
            run = []
        return self._match_person(index, span, cue) or self._match_person(index, run, cue)

    def _match_person(
        self, index: int, span: list[Segment], cue: Cue
    ) -> tuple[int, NameMeaning] | None:
        """Match `span`, which begins at `index`, as a part or a misspelling of a person's name."""
        if not 0 < len(span) <= _MAX_PARTIAL_NAME_WORDS:
            return None
        text = _POSSESSIVE_PATTERN.sub("", get_source_text(self._text, span))
        words = split_words(text)
        is_too_short = not words or (text.isascii() and len(text) < _MIN_PARTIAL_NAME_LENGTH)
        if is_too_short or not self._is_plausible_person(index, span, cue):
            return None
        names = self._lookup.find_partial_names(text)
        whole_word_names = [name for name in names if set(words) <= set(split_words(name.name))]
        # A correct English word is no misspelled name.
        if whole_word_names or (names and len(words) == 1 and is_english_word(words[0])):
            names = whole_word_names
        meaning = _choose_name(names, cue)
        return (len(span), meaning) if meaning else None

    def _is_plausible_person(self, index: int, span: list[Segment], cue: Cue) -> bool:
        """Return whether `span` is likelier a name than words, unlike "heart" in "my heart"."""
        if cue.strength != "none" or span[-1].last.is_proper_noun:
            return True
        previous = self._segments[index - 1].last.word if index else ""
        is_noun = previous in word_lists.DETERMINERS or previous in ("about", "for", "to", "of")
        if len(self._segments) <= _MAX_SHORT_QUERY_SEGMENTS and not is_noun:
            return True
        return not all(is_english_word(token.key) for token in join_tokens(span))

    def _has_seed_suffix(self, index: int) -> bool:
        if index == len(self._segments):
            return False
        token = self._segments[index].first
        is_attached = token.separator == "-" or (token.word != "like" and token.boundary == "none")
        return token.word in word_lists.SEED_SUFFIXES and is_attached

    def _find_names(self, span: Sequence[Segment]) -> Sequence[Name]:
        text = get_source_text(self._text, span)
        return self._lookup.find_names(text) or self._lookup.find_names(
            _POSSESSIVE_PATTERN.sub("", text)
        )


def _choose_name(names: Iterable[Name], cue: Cue) -> NameMeaning | None:
    """Return the name of a type that `cue` allows: a person before a title, then by track count."""
    name = max(
        (name for name in names if name.type in cue.types),
        key=lambda name: (name.type in PERSON_TYPES, name.track_count, name.type == "artist"),
        default=None,
    )
    return NameMeaning(name.type, name.name) if name else None


def _is_protected_tag(span: Sequence[Segment]) -> bool:
    """Return whether `span` is a genre, an instrument or a user's tag, typed in lower case."""
    tag, first = span[0].tag, span[0].first
    if len(span) > 1 or tag is None or first.is_proper_noun or first.kind == "quoted":
        return False
    return tag.is_user_defined or is_concrete(tag.entry)


def _is_unprotected_noun(span: Sequence[Segment]) -> bool:
    """Return whether `span` ends in a proper noun that is no genre: "I like Rain"."""
    tag = span[-1].tag
    return span[-1].last.is_proper_noun and not (tag and tag.entry and tag.entry.facet == "genre")
