"""The interface through which the grammar reads the library and the models."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Protocol

from timbrel.search.grammar.phrases import NameType
from timbrel.tagging.lexicon import Entry, Lexicon

MAX_PARTIAL_NAME_CALLS = 4
MAX_ENCODER_CALLS = 2


class Name(NamedTuple):
    """An artist, composer, album or title in the library."""

    type: NameType
    name: str
    track_count: int
    artists: tuple[str, ...] = ()
    """The artists and composers of an album or title. If empty, "by" accepts any artist."""


class Lookup(Protocol):
    """The vocabulary of one library. Each `key` is a result of `get_match_key`."""

    @property
    def lexicon(self) -> Lexicon:
        """The built-in phrases."""

    def can_score(self, entry: Entry) -> bool:
        """Return whether the models that `entry` needs are installed."""

    def find_library_tag(self, key: str) -> str | None:
        """Return the name of the user's tag with `key`."""

    def is_part_of_library_tag(self, key: str) -> bool:
        """Return whether `key` is a part of a user's tag, as "indie" is of "indie rock"."""

    def get_definition(self, key: str) -> str | None:
        """Return the query that `[words]` in config.toml defines for `key`."""

    def has_word(self, key: str) -> bool:
        """Return whether `key` is another word that can be scored, such as a plugin's tag."""

    def find_names(self, text: str) -> Sequence[Name]:
        """Return the names with the match key of `text`, with or without a leading "The"."""

    def find_partial_names(self, text: str) -> Sequence[Name]:
        """Return the artists and composers that contain the words of `text` or resemble it."""

    def list_library_tags(self) -> Sequence[str]:
        """Return the names of the user's tags."""

    def map_phrase(self, text: str) -> bool:
        """Return whether the text encoder has a meaning for `text`."""


class BudgetedLookup:
    """Memoizes `lookup` for one query and its definitions, and limits the slow calls."""

    def __init__(self, lookup: Lookup) -> None:
        self.lexicon, self.can_score = lookup.lexicon, lookup.can_score
        self.get_definition, self.has_word = lookup.get_definition, lookup.has_word
        self.find_library_tag = cache(lookup.find_library_tag)
        self.is_part_of_library_tag = cache(lookup.is_part_of_library_tag)
        self.find_names = cache(lookup.find_names)
        self.list_library_tags = cache(lookup.list_library_tags)
        self._lookup = lookup
        self._partial_names: dict[str, Sequence[Name]] = {}
        self._is_mapped: dict[str, bool] = {}

    def find_partial_names(self, text: str) -> Sequence[Name]:
        """Return the partial matches of `text`, or none after `MAX_PARTIAL_NAME_CALLS` texts."""
        if text not in self._partial_names and len(self._partial_names) < MAX_PARTIAL_NAME_CALLS:
            self._partial_names[text] = self._lookup.find_partial_names(text)
        return self._partial_names.get(text, ())

    def map_phrase(self, text: str) -> bool:
        """Return whether the encoder maps `text`, or False after `MAX_ENCODER_CALLS` texts."""
        if text not in self._is_mapped and len(self._is_mapped) < MAX_ENCODER_CALLS:
            self._is_mapped[text] = self._lookup.map_phrase(text)
        return self._is_mapped.get(text, False)
