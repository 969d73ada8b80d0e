"""The grammar's `Lookup` for a running daemon."""

from collections.abc import Sequence

from timbrel.common.errors import TimbrelError
from timbrel.search.grammar.lookup import Name
from timbrel.search.search_context import SearchContext
from timbrel.storage.catalog import exact_names, name_index, tag_queries
from timbrel.tagging.lexicon import Entry
from timbrel.tagging.phrase_mapper import PhraseMapping
from timbrel.tagging.vocabulary import Vocabulary

_MAX_ENCODED_TAGS = 200
_MAX_PARTIAL_NAMES = 5


class LibraryLookup:
    """Looks up one query's phrases in the library of `context`, and in `vocabulary`."""

    def __init__(self, context: SearchContext, vocabulary: Vocabulary) -> None:
        self._context, self._db, self._vocabulary = context, context.db, vocabulary
        self.lexicon = vocabulary.lexicon
        self.mappings: dict[str, PhraseMapping] = {}
        """The meaning of each text for which `map_phrase` returned True."""

    def can_score(self, entry: Entry) -> bool:
        """Return whether the base scores say anything about `entry`, or it has labels."""
        return self._vocabulary.resolver.resolve_entry(entry) is not None or any(
            map(self.is_part_of_library_tag, entry.tag_keys)
        )

    def find_library_tag(self, key: str) -> str | None:
        """Return the name of the library's tag with `key`."""
        return tag_queries.get_tag_name(self._db, key)

    def is_part_of_library_tag(self, key: str) -> bool:
        """Return whether `key` is a library tag or a part of one."""
        return bool(tag_queries.get_tag_family(self._db, key))

    def get_definition(self, key: str) -> str | None:
        """Return the configured query for `key`."""
        return self._vocabulary.queries.get(key)

    def has_word(self, key: str) -> bool:
        """Return whether `key` has a prior that is not from the lexicon."""
        return key in self._vocabulary.custom_priors

    def find_names(self, text: str) -> Sequence[Name]:
        """Return the artists, albums and titles that are named `text`."""
        return [Name(*row) for row in exact_names.find_names(self._db, text)]

    def find_partial_names(self, text: str) -> Sequence[Name]:
        """Return the artists and composers that contain the words of `text` or resemble it."""
        names = name_index.find_artists(self._db, text) | name_index.find_composers(self._db, text)
        keys = list(names)[:_MAX_PARTIAL_NAMES] or exact_names.find_misspelled_artists(
            self._db, text
        )
        matches = (match for key in keys for match in self.find_names(key))
        return [match for match in matches if match.type in ("artist", "composer")]

    def list_library_tags(self) -> Sequence[str]:
        """Return the names of the tags that have examples, the commonest first."""
        return [tag.name for tag in tag_queries.list_common_tags(self._db)]

    def map_phrase(self, text: str) -> bool:
        """Return whether the text encoder maps `text` to a library tag or to a scorable entry."""
        try:
            mapping = self._context.daemon.phrase_mapper.map_phrase(
                text, self.list_library_tags()[:_MAX_ENCODED_TAGS]
            )
        except TimbrelError as error:
            self._context.add_warning("ignored_words", str(error))
            return False
        resolver = self._vocabulary.resolver
        if mapping and (mapping.tag or resolver.resolve_entry(mapping.entries[0][0])):
            self.mappings[text] = mapping
        return text in self.mappings
