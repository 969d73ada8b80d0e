"""The word lists of word_lists.toml, which documents each of them."""

import tomllib
from pathlib import Path
from typing import Literal

from timbrel.search.grammar.phrases import NameType

type Role = Literal[
    "term", "unknown", "filler", "minus", "negation", "exclusion", "less", "excess", "more",
    "or", "and", "but", "seed", "negated_seed", "by", "preference",
]  # fmt: skip

_DOCUMENT = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_WORDS = {name: frozenset[str](words.split()) for name, words in _DOCUMENT["words"].items()}

MUSIC_NOUNS = _WORDS["music_nouns"]
DETERMINERS = _WORDS["determiners"]
DESCRIPTIVE_PREPOSITIONS = _WORDS["descriptive_prepositions"]
MUSICAL_WORDS = _WORDS["musical_words"]
PRONOUNS = _WORDS["pronouns"]
DESCRIPTION_STARTERS = _WORDS["description_starters"]
NAME_TERMINATORS = _WORDS["name_terminators"]
SEED_SUFFIXES = _WORDS["seed_suffixes"]
PARTICLES = _WORDS["particles"]
NEGATION_SUFFIXES = _WORDS["negation_suffixes"]
NAME_TYPES_BY_NOUN: dict[str, list[NameType]] = _DOCUMENT["name_types"]
ROLE_BY_WORDS: dict[tuple[str, ...], Role] = {
    **{(word,): "filler" for word in _WORDS["filler"] | MUSIC_NOUNS},
    **{
        tuple(phrase.split()): role
        for role, phrases in _DOCUMENT["roles"].items()
        for phrase in phrases.split(",")
    },
}
MAX_ROLE_WORD_COUNT = max(map(len, ROLE_BY_WORDS))
FUNCTION_WORDS = frozenset(words[0] for words in ROLE_BY_WORDS if len(words) == 1)
"""The words that are filler or have a grammatical role on their own."""
