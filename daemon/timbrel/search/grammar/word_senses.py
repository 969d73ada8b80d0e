"""Decides from the context whether an ordinary word such as "house" is meant as a tag."""

from timbrel.search.grammar import word_lists
from timbrel.search.grammar.segmenter import Segment

_MAX_SHORT_QUERY_SEGMENTS = 8
_MODIFIER_ROLES = ("minus", "negation", "exclusion", "less", "excess", "more", "but", "preference")


def demote_ordinary_words(segments: list[Segment]) -> None:
    """Turn those tags of `segments` that have their everyday meaning into filler."""
    is_short_query = len(segments) <= _MAX_SHORT_QUERY_SEGMENTS or all(
        segment.role != "unknown" and segment.first.word not in ("i", "im") for segment in segments
    )
    nouns, unsupported = [], []
    for index, segment in enumerate(segments):
        tag = segment.tag
        if not (tag and tag.is_ordinary) or segment.first.kind == "quoted":
            continue
        previous = segments[index - 1] if segment.first.boundary == "none" else None
        following = segments[index + 1] if index + 1 < len(segments) else None
        if following and following.first.boundary != "none":
            following = None
        if following and (following.tag or following.first.word in word_lists.MUSIC_NOUNS):
            continue
        is_genre = tag.entry is not None and tag.entry.facet == "genre"
        if is_genre and previous and previous.last.word in word_lists.DETERMINERS:
            nouns.append(segment)
        elif not (is_short_query or is_genre or _is_supported(previous, following)):
            unsupported.append(segment)
    # A doubtful tag is better than none.
    has_other_term = sum(segment.role == "term" for segment in segments) > len(nouns + unsupported)
    if not has_other_term:
        has_unknown_word = any(segment.role == "unknown" for segment in segments)
        nouns, unsupported = nouns if has_unknown_word else [], []
    for segment in nouns + unsupported:
        segment.role, segment.meaning, segment.tag = "filler", None, None


def _is_supported(previous: Segment | None, following: Segment | None) -> bool:
    """Return whether the neighbors of a word within its clause mark it as a description."""
    if previous is None:
        return following is None
    return (
        previous.tag is not None
        or previous.role in (*_MODIFIER_ROLES, "and", "or")
        or previous.last.word in word_lists.DESCRIPTIVE_PREPOSITIONS
    )
