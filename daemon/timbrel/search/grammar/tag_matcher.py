"""Finds the tag that a sequence of words spells."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from timbrel.formats.text_normalization import get_match_key
from timbrel.search.grammar.lookup import Lookup
from timbrel.search.grammar.phrases import Ignored, RangeMeaning, TagMeaning
from timbrel.search.grammar.tokenizer import Token
from timbrel.search.grammar.word_lists import FUNCTION_WORDS, MUSIC_NOUNS, MUSICAL_WORDS, PARTICLES
from timbrel.tagging.lexicon import Entry, Lexicon, Match, generate_word_forms

_MAX_INFLECTED_WORD_COUNT = 4
_MAX_ERA_YEAR_COUNT = 20
_FIRST_MODERN_YEAR = 2000


class TagMatch(NamedTuple):
    """A tag, with the properties that decide whether it holds in its context."""

    meaning: TagMeaning | Ignored
    entry: Entry | None = None
    is_ordinary: bool = False
    """Whether the words may have a meaning other than the tag."""
    is_comparative: bool = False
    is_user_defined: bool = False
    """Whether it is a whole library tag or a `[words]` definition."""
    is_inflected: bool = False
    """Whether the words are a form of a mood or the like, which a name such as "Killers" can be."""


def match_tag(tokens: Sequence[Token], lookup: Lookup) -> TagMatch | None:
    """Return the tag that all of `tokens` spell, as typed or else after typo correction."""
    if match := _match_words([token.key for token in tokens], lookup):
        return match
    if not any(token.correction for token in tokens):
        return None
    match = _match_words([token.word for token in tokens], lookup)
    if match and isinstance(match.meaning, TagMeaning):
        typed_text = tokens[0].text + "".join(token.separator + token.text for token in tokens[1:])
        return match._replace(meaning=replace(match.meaning, corrected_from=typed_text))
    return match


def match_key(key: str, text: str, lookup: Lookup, *, allow_forms: bool = True) -> TagMatch | None:
    """Return the tag for `key`, or for one of its word forms if `allow_forms`.

    `text` is the name of a tag that has no name of its own.
    """
    for form in _generate_forms(key) if allow_forms else [key]:
        match = _match_lexicon_form(key, form, lookup.lexicon)
        if library_name := lookup.find_library_tag(form):
            meaning: TagMeaning | Ignored = TagMeaning(form, library_name, "library")
        elif lookup.get_definition(form) is not None:
            meaning = TagMeaning(form, text, "definition")
        elif lookup.has_word(form):
            meaning = TagMeaning(form, match.phrase if match else text, "model")
        elif match:
            meaning = _resolve_lexicon_match(form, match, lookup)
        else:
            continue
        is_user_defined = bool(library_name) or lookup.get_definition(form) is not None
        if match is None:
            return TagMatch(meaning, is_user_defined=is_user_defined)
        is_ordinary = match.is_ordinary_word and form not in MUSICAL_WORDS
        is_inflected = form != key and not (match.is_comparative or is_concrete(match.entry))
        return TagMatch(
            meaning, match.entry, is_ordinary, match.is_comparative, is_user_defined, is_inflected
        )
    return None


def match_tag_part(key: str, text: str, lookup: Lookup) -> TagMatch | None:
    """Return a tag named `text` if `key`, or a form of it, is a part of a library tag."""
    form = next(filter(lookup.is_part_of_library_tag, _generate_forms(key)), None)
    return TagMatch(TagMeaning(form, text, "library"), is_ordinary=True) if form else None


def attach_era(years: RangeMeaning, lookup: Lookup) -> RangeMeaning:
    """Return `years` with the tag that best describes their sound, if one can be scored."""
    if years.low is None:
        key = "old" if years.high and years.high < _FIRST_MODERN_YEAR else None
    elif years.high is None:
        key = "modern" if years.low >= _FIRST_MODERN_YEAR else None
    elif years.high - years.low < _MAX_ERA_YEAR_COUNT:
        key = f"{int(years.low + years.high) // 20 * 10}s"
    else:
        key = None
    match = match_key(key, key, lookup, allow_forms=False) if key else None
    era = match.meaning if match else None
    if isinstance(era, TagMeaning) and era.origin != "definition":
        return replace(years, era=era)
    return years


def is_concrete(entry: Entry | None) -> bool:
    """Return whether `entry` is a genre or an instrument, which is rarely meant as a name."""
    return entry is not None and entry.facet in ("genre", "instrument")


def _generate_forms(key: str) -> Iterator[str]:
    """Yield the word forms of `key`. "30s" is no plural of "30", nor "beatless" of "beatles"."""
    has_plural = not (key.endswith("s") or key.isdigit())
    return (form for form in generate_word_forms(key) if has_plural or form != f"{key}s")


def _match_lexicon_form(key: str, form: str, lexicon: Lexicon) -> Match | None:
    """Return the match of the phrase whose key is `form`, if `key` may be derived from it."""
    if form not in lexicon.phrases:
        return None
    # The lexicon derives nothing from ordinary words, but "rockish" is about rock.
    match = lexicon.find_match(form if form in MUSICAL_WORDS else key)
    return match if match and match.phrase == lexicon.phrases[form] else None


def _match_words(words: list[str], lookup: Lookup) -> TagMatch | None:
    key, text = "".join(word for word in words if word != "/"), " ".join(words)
    if len(words) > 1 and not key.isalnum():
        key = get_match_key(text)
    # "jazz is" is no plural of "jazzi", and "a" is no part of "a cappella".
    has_function_word = not FUNCTION_WORDS.isdisjoint((words[0], words[-1]))
    allow_forms = words[-1] not in FUNCTION_WORDS and len(words) <= _MAX_INFLECTED_WORD_COUNT
    match = match_key(key, text, lookup, allow_forms=allow_forms)
    if match is None:
        return match_tag_part(key, text, lookup) if allow_forms and not has_function_word else None
    if match.is_user_defined or not has_function_word or len(words) == 1:
        return match
    if words[-1] in MUSIC_NOUNS:
        # The noun adds nothing to "rock music", and its first word may end a name.
        shorter = match_key("".join(words[:-1]), text, lookup)
        if shorter and (shorter.is_user_defined or shorter.entry == match.entry):
            return None
    # "a live" is not "alive".
    lexicon_match = PARTICLES.isdisjoint(words) and lookup.lexicon.find_match(key)
    return None if lexicon_match and lexicon_match.phrase.isalpha() else match


def _resolve_lexicon_match(key: str, match: Match, lookup: Lookup) -> TagMeaning | Ignored:
    """Return the user's tag for a synonym of `match`, or else the lexicon's tag."""
    entry = match.entry
    # An alias is a tag of its own, unless it is a word form or names a voice, as "woman" does.
    is_word_form = not set(entry.tag_keys).isdisjoint(generate_word_forms(key))
    is_alias = match.phrase in entry.aliases and entry.facet != "voice" and not is_word_form
    for tag_key in () if is_alias else entry.tag_keys:
        if name := lookup.find_library_tag(tag_key):
            return TagMeaning(tag_key, name, "library")
    if lookup.can_score(entry):
        return TagMeaning(key, match.phrase if is_alias else entry.name, "lexicon")
    if lookup.is_part_of_library_tag(key):
        return TagMeaning(key, match.phrase, "library")
    return Ignored("missing_model")
