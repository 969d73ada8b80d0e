"""Corrects misspelled words, and suggests tags for unknown ones."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache

from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA
from spellchecker import SpellChecker

from timbrel.formats.text_normalization import split_words
from timbrel.search.grammar.lookup import Lookup
from timbrel.search.grammar.tokenizer import Token
from timbrel.search.grammar.word_lists import ROLE_BY_WORDS
from timbrel.tagging.lexicon import Lexicon

_MIN_TYPO_LENGTH = 4
_MIN_TWO_EDIT_LENGTH = 9
_MIN_SUGGESTION_RATIO = 80
_MAX_SUGGESTION_COUNT = 3


@cache
def load_english_words() -> str:
    """Return an English dictionary with one word a line. The first call takes about 0.3 s."""
    # As one string it takes a tenth of the memory of a set, and few queries search it.
    return "\n".join(("", *SpellChecker().word_frequency.dictionary, ""))


@lru_cache(maxsize=4096)
def is_english_word(word: str) -> bool:
    """Return whether the lowercase `word` is correct English. Common first names count."""
    return f"\n{word}\n" in load_english_words()


def find_correction(token: Token, lookup: Lookup) -> str | None:
    """Return the word of a tag or of the grammar that the unknown `token` is a typo of.

    English words, proper nouns and words at least as near to a name in the library have none.
    """
    word = token.key
    if token.is_proper_noun or not word.isalpha() or len(word) < _MIN_TYPO_LENGTH - 1:
        return None
    vocabulary = [
        *_index_library_words(tuple(lookup.list_library_tags())).get(word[0], ()),
        *_index_built_in_words(lookup.lexicon).get(word[0], ()),
    ]
    max_distance = 1 + (len(word) >= _MIN_TWO_EDIT_LENGTH)
    matches = process.extract(word, vocabulary, scorer=OSA.distance, score_cutoff=max_distance)
    candidates = [
        # At equal distance, swapped, doubled or missing letters are likelier than a wrong one.
        (distance, not set(word) <= set(candidate), index, candidate)
        for candidate, distance, index in matches
        if _is_plausible_typo(word, candidate)
    ]
    if not candidates:
        return None
    distance, *_, correction = min(candidates)
    if distance == 0 or is_english_word(word):
        return None
    name_words = (
        part for name in lookup.find_partial_names(token.text) for part in split_words(name.name)
    )
    return None if any(OSA.distance(word, part) <= distance for part in name_words) else correction


def suggest_tags(text: str, lookup: Lookup) -> tuple[str, ...]:
    """Return the names of the few tags that are spelled almost like `text`."""
    names = [*lookup.list_library_tags(), *lookup.lexicon.phrases.values()]
    matches = process.extract(text, names, scorer=fuzz.ratio, score_cutoff=_MIN_SUGGESTION_RATIO)
    return tuple(dict.fromkeys(name for name, *_ in matches))[:_MAX_SUGGESTION_COUNT]


def _is_plausible_typo(word: str, candidate: str) -> bool:
    if len(word) < _MIN_TYPO_LENGTH:
        return candidate == word + word[-1]
    # A different ending usually makes a different word or a name: "metallica".
    has_same_ending = word[-1] in candidate[-2:] or candidate.startswith(word)
    return has_same_ending and (len(word) > _MIN_TYPO_LENGTH or set(word) <= set(candidate))


@cache
def _index_built_in_words(lexicon: Lexicon) -> dict[str, list[str]]:
    return _index_by_initial([*lexicon.phrases.values(), *map(" ".join, ROLE_BY_WORDS)])


@lru_cache(maxsize=1)
def _index_library_words(tags: tuple[str, ...]) -> dict[str, list[str]]:
    return _index_by_initial(tags)


def _index_by_initial(phrases: Iterable[str]) -> dict[str, list[str]]:
    """Return the distinct words of `phrases` by their first letter, which typos rarely change."""
    index = defaultdict(list)
    for word in dict.fromkeys(split_words(" ".join(phrases))):
        index[word[0]].append(word)
    return index
