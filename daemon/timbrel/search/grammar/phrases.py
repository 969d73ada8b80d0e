"""The result of parsing a query: phrases and their meanings."""

from dataclasses import dataclass
from typing import Literal

type NameType = Literal["artist", "composer", "album", "track"]
type RangeField = Literal["year", "bpm", "duration"]
type Degree = Literal["normal", "more", "less"]
type Meaning = TagMeaning | NameMeaning | RangeMeaning | KeyMeaning | Ignored


@dataclass(frozen=True)
class TagMeaning:
    """A tag to rank by. `origin` says where to resolve the match key `key`."""

    key: str
    name: str
    origin: Literal["library", "definition", "model", "lexicon", "encoder"]
    corrected_from: str | None = None
    """The text as typed, if it was a typo."""


@dataclass(frozen=True)
class NameMeaning:
    """A name in the library: a seed if `is_seed`, and otherwise a filter."""

    type: NameType
    name: str
    is_seed: bool = False
    artist: str | None = None
    """The artist or composer in "TITLE by ARTIST"."""


@dataclass(frozen=True)
class RangeMeaning:
    """An inclusive range of `field`. A bound of None is open. Durations are in seconds."""

    field: RangeField
    low: float | None
    high: float | None
    era: TagMeaning | None = None
    """The tag that ranks tracks without a year tag."""


@dataclass(frozen=True)
class KeyMeaning:
    """A musical `key` such as "A minor", or any key in `mode` if `key` is None."""

    key: str | None
    mode: Literal["major", "minor"] | None


@dataclass(frozen=True)
class Ignored:
    """Text that has no effect on the results."""

    reason: Literal[
        "unknown", "unknown_name", "missing_model", "recursive_definition", "too_many_tags"
    ]
    is_quoted: bool = False
    suggestions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Phrase:
    """The slice `start:stop` of a query: a term, with its negation or degree words."""

    text: str
    start: int
    stop: int
    term_start: int
    term_stop: int
    """The offsets of the bare term in the query, including any quotation marks."""
    meaning: Meaning
    negated: bool = False
    degree: Degree = "normal"
    """Always "normal" if `negated`."""
    is_alternative: bool = False
    """Whether "or" joins it to the previous phrase. Never true if `negated`."""
    expansion: tuple[Phrase, ...] = ()
    """The phrases of a `[words]` definition, with this phrase's negation and degree applied.

    Their offsets refer to the definition, and they have no expansions themselves.
    """
