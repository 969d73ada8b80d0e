"""Tracks the words that announce a name, such as "like", "by" and "the album"."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from timbrel.search.grammar import word_lists
from timbrel.search.grammar.phrases import Ignored, NameMeaning, NameType
from timbrel.search.grammar.segmenter import Segment

PERSON_TYPES: tuple[NameType, ...] = ("artist", "composer")
ALL_NAME_TYPES: tuple[NameType, ...] = (*PERSON_TYPES, "album", "track")


class Cue(NamedTuple):
    """What the preceding words say about a name at the current position."""

    strength: Literal["none", "weak", "strong"] = "none"
    """A strong cue makes a name outrank a tag. A weak one only makes a name plausible."""
    is_seed: bool = False
    types: Sequence[NameType] = ALL_NAME_TYPES
    is_after_name: bool = False
    """Whether the previous segment is a name, so that a conjunction or a comma continues a list."""


def advance_cue(cue: Cue, segment: Segment, previous: Segment | None) -> Cue:
    """Return the cue that holds after `segment`, given the `cue` that held before it."""
    word = segment.last.word
    if is_name(segment):
        return Cue(is_seed=cue.is_seed, is_after_name=True)
    match segment.role:
        case "seed" | "negated_seed":
            return Cue("strong", is_seed=True)
        case "by":
            return Cue("strong", cue.is_seed, PERSON_TYPES)
        case "preference" | "exclusion":
            return Cue("weak", cue.is_seed and segment.role == "preference")
        case "and" | "or" if cue.is_after_name or cue.strength != "none":
            return Cue("weak", cue.is_seed)
        case "minus" | "negation" if not cue.is_after_name:
            return cue
        case "filler" if word in word_lists.NAME_TYPES_BY_NOUN and (
            previous is None or previous.last.word == "the" or cue.strength == "strong"
        ):
            return Cue("strong", cue.is_seed, word_lists.NAME_TYPES_BY_NOUN[word])
        case "filler" if word in ("the", "called", "named") and not cue.is_after_name:
            return cue
        case "filler" if word in word_lists.MUSIC_NOUNS:
            return Cue(is_seed=cue.is_seed)
    return Cue()


def cross_boundary(cue: Cue, segment: Segment) -> Cue:
    """Return `cue` after the punctuation that precedes `segment`."""
    if segment.first.boundary == "sentence":
        return Cue()
    if segment.first.boundary == "clause" and cue.is_after_name:
        return Cue("weak", cue.is_seed)
    return cue


def is_name(segment: Segment) -> bool:
    """Return whether `segment` is a name, whether or not the library has it."""
    meaning = segment.meaning
    return isinstance(meaning, NameMeaning) or (
        isinstance(meaning, Ignored) and meaning.reason == "unknown_name"
    )
