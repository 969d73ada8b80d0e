"""The phrases that queries understand without labels. lexicon/README.md describes the files."""

import tomllib
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from timbrel.formats.text_normalization import get_match_key

type Facet = Literal["genre", "instrument", "voice", "era", "mood", "occasion", "texture"]

LATENT_PREFIX = "latent:"
DATA_DIRECTORY = Path(__file__).with_suffix("")
_FACETS: tuple[Facet, ...] = ("genre", "instrument", "voice", "era", "mood", "occasion", "texture")
_COMPARATIVE_SUFFIXES = ("er", "est")
_SUFFIXES = (
    *("s", "es", "y", "ey", "ish", "ing", "ed", "ly", "able", "ness", "ic", "ist", "esque", "like"),
    *_COMPARATIVE_SUFFIXES,
)
_MIN_STEM_LENGTH = 3
_UNINFLECTED_WORDS = frozenset(
    {"barry", "james", "lover", "many", "news", "number", "seriously", "traded", "trading"}
)
"""Common words that only look like forms of an entry."""


class Entry(NamedTuple):
    """One meaning, with all the phrases for it."""

    name: str
    facet: Facet
    synonyms: tuple[str, ...]
    """Other names of the same thing: a library tag with one of them is this entry's tag."""
    aliases: tuple[str, ...]
    """Related phrases that share the entry's weights, but are separate library tags."""
    definition: str
    """The terms, in the form that `parse_definition` reads."""
    is_suggestible: bool
    """Whether it is a genre that a network recognizes, and so may be suggested for a track."""
    years: tuple[int, int] | None
    """The first and last year of an era."""

    @property
    def tag_keys(self) -> list[str]:
        """The keys of the library tags that mean this entry."""
        return [get_match_key(phrase) for phrase in (self.name, *self.synonyms)]


class Match(NamedTuple):
    """The entry that a key refers to, and how it was reached."""

    entry: Entry
    phrase: str
    """The name, synonym or alias that matched."""
    is_ordinary_word: bool
    """Whether `phrase` is also ordinary English with another meaning, as "house" is."""
    is_comparative: bool
    """Whether the key is a comparative or superlative of `phrase`."""


class Lexicon:
    """The entries of the TOML files in `directory`, indexed by the keys of their phrases."""

    def __init__(self, directory: Path) -> None:
        self.entries: dict[str, Entry] = {}
        """By the key of the entry's name."""
        self.phrases: dict[str, str] = {}
        """All names, synonyms and aliases, by key."""
        self.latents: dict[str, str] = _read_toml(directory / "latents.toml")["entries"]
        """The definitions of the latent dimensions, by name."""
        self._entries_by_phrase: dict[str, Entry] = {}
        self._ordinary_keys: set[str] = set()
        for facet in _FACETS:
            self._add_entries(facet, directory / f"{facet}s.toml")
        self.max_word_count = 1 + max(
            phrase.count(" ") + phrase.count("-") for phrase in self.phrases.values()
        )

    @cached_property
    def score_names(self) -> frozenset[str]:
        """The base scores that the definitions refer to."""
        definitions = [*self.latents.values(), *(e.definition for e in self.entries.values())]
        names = (name for definition in definitions for name, _ in parse_definition(definition))
        return frozenset(n for n in names if ":" in n and not n.startswith(LATENT_PREFIX))

    def get_entry(self, key: str) -> Entry | None:
        """Return the entry that has a name, synonym or alias with exactly this `key`."""
        return self._entries_by_phrase.get(key)

    def find_match(self, key: str) -> Match | None:
        """Return the entry for `key`, or else for the first of its word forms that has one."""
        for form in generate_word_forms(key):
            if (entry := self.get_entry(form)) is None:
                continue
            phrase, is_ordinary = self.phrases[form], form in self._ordinary_keys
            if key in (form, f"{form}s", f"{form}es", f"{form[:-1]}ies"):
                return Match(entry, phrase, is_ordinary, is_comparative=False)
            if len(form) < len(key) and key.endswith(_COMPARATIVE_SUFFIXES):
                if entry.facet in ("mood", "texture"):  # "calmer", but not "officer"
                    return Match(entry, phrase, is_ordinary_word=False, is_comparative=True)
            elif not is_ordinary:  # "hardly" and "housing" are not about "hard" and "house"
                return Match(entry, phrase, is_ordinary_word=False, is_comparative=False)
        return None

    def _add_entries(self, facet: Facet, path: Path) -> None:
        document = _read_toml(path)
        suggestible, years = document.get("suggestible", ()), document.get("years", {})
        for heading, definition in document["entries"].items():
            names, _, aliases = heading.replace("?", "").partition(" | ")
            name, *synonyms = names.split(", ")
            entry = Entry(
                name,
                facet,
                tuple(synonyms),
                tuple(aliases.split(", ")) if aliases else (),
                definition,
                name in suggestible,
                tuple(years[name]) if name in years else None,
            )
            # The same keys as `key_of` gives these ASCII phrases, at a tenth of its cost.
            letters = heading.replace(" | ", ",").replace("&", "and").replace("'", "")
            keys = letters.replace(" ", "").replace("-", "").split(",")
            self.entries[keys[0].rstrip("?")] = entry
            for marked_key, phrase in zip(keys, (name, *synonyms, *entry.aliases), strict=True):
                if (key := marked_key.rstrip("?")) != marked_key:
                    self._ordinary_keys.add(key)
                self.phrases[key], self._entries_by_phrase[key] = phrase, entry


@cache
def load_lexicon() -> Lexicon:
    """Return the built-in lexicon, which is read once per process."""
    return Lexicon(DATA_DIRECTORY)


def parse_definition(definition: str) -> list[tuple[str, float]]:
    """Return the (reference, weight) terms of a `definition` such as "2 jazz, -1 latent:energy"."""
    terms = (term.partition(" ") for term in definition.split(", "))
    return [(reference, float(weight)) for weight, _, reference in terms]


def generate_word_forms(key: str) -> Iterator[str]:
    """Yield `key`, then the keys that it may be an inflection of, and then its plural."""
    yield key
    if key in _UNINFLECTED_WORDS:
        return
    for suffix in _SUFFIXES:
        stem = key.removesuffix(suffix)
        if stem == key or len(stem) < _MIN_STEM_LENGTH:
            continue
        yield stem
        if suffix[0] in "aeiy":  # danc-ing
            yield f"{stem}e"
        if stem[-1] == "i":  # happi-er
            yield f"{stem[:-1]}y"
        elif stem[-1] == stem[-2] and suffix[0] in "aeiy":  # sadd-est
            yield stem[:-1]
    yield f"{key}s"


def _read_toml(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text("utf-8"))
