"""Decides how far a name may extend, without consulting the library."""

from itertools import takewhile

from timbrel.search.grammar import word_lists
from timbrel.search.grammar.name_cues import Cue
from timbrel.search.grammar.phrases import Ignored, TagMeaning
from timbrel.search.grammar.segmenter import Segment

_MAX_NAME_SEGMENTS = 10
_MAX_ABBREVIATION_LENGTH = 3
_NAME_CONNECTORS = ("the", "of", "and", "in", "on", "a", "to", "n", "de", "van")


def is_unknown(segment: Segment) -> bool:
    """Return whether `segment`, as typed, is neither a whole tag, a fact nor a grammatical word."""
    if segment.role == "unknown":
        return True
    if len(segment.tokens) == 1 and segment.first.correction:
        return segment.role == "term"
    tag = segment.tag
    return bool(tag and tag.is_ordinary and tag.entry is None)


def is_descriptive(segment: Segment) -> bool:
    """Return whether `segment` is a grammatical word or a tag that has no other meaning."""
    if segment.role != "term":
        return segment.role != "unknown"
    tag = segment.tag
    return tag is not None and not (tag.is_ordinary or tag.is_inflected or is_unknown(segment))


def measure_name_window(segments: list[Segment], index: int) -> int:
    """Return the maximum number of segments in a name that begins at `index`."""
    window = segments[index : index + _MAX_NAME_SEGMENTS]
    if window[0].first.kind != "word":
        return int(window[0].first.kind == "quoted")
    for length, segment in enumerate(window[1:], 1):
        token = segment.first
        follows_abbreviation = len(window[length - 1].last.text) <= _MAX_ABBREVIATION_LENGTH
        if token.kind != "word" or (token.boundary == "sentence" and not follows_abbreviation):
            return length
    return len(window)


def measure_unknown_name(segments: list[Segment], index: int, cue: Cue) -> int:
    """Return how many segments at `index` look like a name after `cue`, or 0 for a description."""
    first = segments[index].first
    if cue.strength == "none" or (cue.strength == "weak" and not cue.is_seed):
        return 0
    if first.kind != "word":
        return 0
    window = segments[index : index + measure_name_window(segments, index)]
    clause = [window[0], *takewhile(lambda part: part.first.boundary == "none", window[1:])]
    if first.is_proper_noun:
        return _measure_capitalized_name(clause)
    if title_length := _measure_title(clause):
        return title_length
    is_announced = cue.strength == "strong" or is_unknown(clause[0])
    is_description = first.word in word_lists.DESCRIPTION_STARTERS | word_lists.PRONOUNS
    if not is_announced or is_description or first.word in word_lists.NAME_TYPES_BY_NOUN:
        return 0
    return _measure_lowercase_name(clause)


def _measure_title(clause: list[Segment]) -> int:
    """Return the number of segments before "by", unless they only name genres or filler."""
    title = list(takewhile(lambda part: part.role not in ("by", "but", "or", "and"), clause))
    if len(title) == len(clause) or clause[len(title)].role != "by":
        return 0
    if any(segment.first.word in word_lists.MUSIC_NOUNS for segment in title):
        return 0
    return len(title) if any(part.role != "filler" and not _is_genre(part) for part in title) else 0


def _is_genre(segment: Segment) -> bool:
    """Return whether `segment` is a genre or one of the user's tags."""
    tag = segment.tag
    return bool(tag and (tag.is_user_defined or (tag.entry and tag.entry.facet == "genre")))


def _measure_capitalized_name(clause: list[Segment]) -> int:
    length = 0
    for index, segment in enumerate(clause):
        if segment.first.is_capitalized or segment.first.text.isdigit():
            length = index + 1
        elif segment.first.word not in _NAME_CONNECTORS or segment.role == "and":
            break
    return 0 if length == 1 and _is_genre(clause[0]) else length


def _measure_lowercase_name(clause: list[Segment]) -> int:
    """Return the number of segments up to the last that is no description, if one is unknown."""
    length = content_count = 0
    has_unknown_word = False
    for index, segment in enumerate(clause):
        if segment.role == "filler":
            word = segment.first.word
            if word in word_lists.NAME_TERMINATORS or word in word_lists.MUSIC_NOUNS:
                break
            continue
        if segment.role not in ("term", "unknown") or (segment.tag and segment.tag.is_comparative):
            break
        is_tag = isinstance(segment.meaning, TagMeaning | Ignored)
        is_description = is_descriptive(segment) or (segment.role == "term" and not is_tag)
        # Most names have two words, of which one may be a tag: "daft punk".
        if is_description and (content_count >= 2 or (content_count and index > length)):
            break
        content_count += 1
        has_unknown_word |= is_unknown(segment)
        length = index + 1
    return length if has_unknown_word else 0
