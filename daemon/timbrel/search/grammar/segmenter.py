"""Groups tokens into segments by longest match: tags, facts and grammatical words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from timbrel.formats.text_normalization import normalize_text
from timbrel.search.grammar import word_lists
from timbrel.search.grammar.facts import match_fact, normalize_characters
from timbrel.search.grammar.lookup import Lookup
from timbrel.search.grammar.phrases import Ignored, Meaning, RangeMeaning, TagMeaning
from timbrel.search.grammar.tag_matcher import (
    TagMatch,
    attach_era,
    match_key,
    match_tag,
    match_tag_part,
)
from timbrel.search.grammar.tokenizer import Token, tokenize_query
from timbrel.search.grammar.typos import find_correction

_MAX_TAG_WORD_COUNT = 12
_TAG_DELIMITERS = frozenset(",;，；")


@dataclass(slots=True)
class Segment:
    """Consecutive tokens with one role. Those with the role "term" have a `meaning`."""

    tokens: list[Token]
    role: word_lists.Role
    meaning: Meaning | None = None
    tag: TagMatch | None = None

    @property
    def first(self) -> Token:
        """The first token."""
        return self.tokens[0]

    @property
    def last(self) -> Token:
        """The last token."""
        return self.tokens[-1]


def join_tokens(segments: Sequence[Segment]) -> list[Token]:
    """Return the tokens of all `segments`."""
    return [token for segment in segments for token in segment.tokens]


def get_source_text(text: str, segments: Sequence[Segment]) -> str:
    """Return the slice of the query `text` that `segments` cover, without outer quotation marks."""
    return text[segments[0].first.start : segments[-1].last.stop].strip('"“”')


def is_negation_suffix(token: Token) -> bool:
    """Return whether `token` negates the previous word, as in "drum-free"."""
    return token.separator == "-" and token.word in word_lists.NEGATION_SUFFIXES


def segment_query(text: str, lookup: Lookup) -> list[Segment]:
    """Return the segments of `text`, which cover all of its tokens. Names are not yet resolved."""
    tokens, text = tokenize_query(text), normalize_characters(text)
    segments = list(_generate_segments(text, tokens, lookup))
    unknown_tokens = [segment.first for segment in segments if segment.role == "unknown"]
    for token in unknown_tokens:
        token.correction = find_correction(token, lookup)
    if any(token.correction for token in unknown_tokens):
        return list(_generate_segments(text, tokens, lookup))
    return segments


def _generate_segments(text: str, tokens: list[Token], lookup: Lookup) -> Iterator[Segment]:
    index = 0
    while index < len(tokens):
        segment = _match_segment(text, tokens[index : index + _MAX_TAG_WORD_COUNT], lookup)
        yield segment
        index += len(segment.tokens)


def _match_segment(text: str, window: list[Token], lookup: Lookup) -> Segment:
    """Return the longest segment at the start of `window`.

    At equal length, the order is: the user's tags, facts, grammatical words, and other tags.
    """
    first = window[0]
    if first.kind == "minus":
        return Segment([first], "minus")
    if first.kind == "quoted":
        return _match_quoted_term(first, lookup)
    words = [first] if is_negation_suffix(first) else _take_joinable_tokens(window)
    candidates = [_match_fact(text, window, lookup), _match_role(words)]
    if tag_segment := _match_longest_tag(words, lookup):
        is_preferred = tag_segment.tag and tag_segment.tag.is_user_defined
        candidates.insert(0 if is_preferred else len(candidates), tag_segment)
    return max(
        filter(None, candidates),
        key=lambda segment: len(segment.tokens),
        default=Segment([first], "unknown"),
    )


def _take_joinable_tokens(window: list[Token]) -> list[Token]:
    """Return the tokens of `window` before the first comma, semicolon, quote or minus sign."""
    for index, token in enumerate(window[1:], 1):
        if token.kind != "word" or not _TAG_DELIMITERS.isdisjoint(token.separator):
            return window[:index]
    return window


def _match_quoted_term(token: Token, lookup: Lookup) -> Segment:
    name = normalize_text(token.text.strip('"“”'))
    tag = match_key(token.key, name, lookup) or match_tag_part(token.key, name, lookup)
    meaning = tag.meaning if tag else Ignored("unknown")
    if isinstance(meaning, Ignored):
        meaning = replace(meaning, is_quoted=True)
    return Segment([token], "term", meaning, tag)


def _match_fact(text: str, window: list[Token], lookup: Lookup) -> Segment | None:
    if not (match := match_fact(text, window[0].start)):
        return None
    fact, stop = match
    if isinstance(fact, RangeMeaning) and fact.field == "year":
        fact = attach_era(fact, lookup)
    return Segment([token for token in window if token.start < stop], "term", fact)


def _match_role(tokens: list[Token]) -> Segment | None:
    words = tuple(token.word for token in tokens[: word_lists.MAX_ROLE_WORD_COUNT])
    for length in range(len(words), 0, -1):
        if role := word_lists.ROLE_BY_WORDS.get(words[:length]):
            return Segment(tokens[:length], role)
    return None


def _match_longest_tag(tokens: list[Token], lookup: Lookup) -> Segment | None:
    for length in range(len(tokens), 0, -1):
        span = tokens[:length]
        if length > 1 and not (span[0].key[0].isalnum() and span[-1].key[0].isalnum()):
            continue
        if not (tag := match_tag(span, lookup)):
            continue
        # Only the user's tags may contain punctuation, as "op. 67" does.
        if not tag.is_user_defined and any(map(_interrupts_phrase, span[1:])):
            continue
        if tag.entry and tag.entry.years and not tag.is_user_defined:
            era = tag.meaning if isinstance(tag.meaning, TagMeaning) else None
            return Segment(span, "term", RangeMeaning("year", *tag.entry.years, era), tag)
        return Segment(span, "term", tag.meaning, tag)
    return None


def _interrupts_phrase(token: Token) -> bool:
    return token.boundary != "none" or not (token.key[0].isalnum() or token.key == "/")
