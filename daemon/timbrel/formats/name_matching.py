"""Tokenization of artist, album and title names, and of the search words that match them."""

import re
from collections.abc import Callable, Iterable

from timbrel.formats.text_normalization import normalize_text, split_words

_UNSPACED_SCRIPT_PATTERN = re.compile(
    r"([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff])"
)
"""Thai, Lao, Japanese, Chinese and Korean, in which each character is a token."""
_MAX_WORDS = 32


def tokenize_name(name: str) -> list[str]:
    """Return the tokens under which `name` is indexed. "AB/CD" gives ab, cd and abcd."""
    words = [_split_word(word) for word in normalize_text(name).split()]
    return [part for parts in words for part in parts] + [
        "".join(parts)
        for parts in words
        if len(parts) > 1 and not _UNSPACED_SCRIPT_PATTERN.search(parts[0])
    ]


def parse_search_words(text: str) -> list[list[str]]:
    """Return the parts of each word in `text`. Punctuation is kept only if there is no word."""
    chunks = normalize_text(text).split()[:_MAX_WORDS]
    words = [chunk for chunk in chunks if split_words(chunk) not in ([], ["and"])]
    return [_split_word(word)[:_MAX_WORDS] for word in words or chunks]


def build_fts_query(words: Iterable[list[str]]) -> str:
    """Return the FTS5 query for names that contain each of `words`, whole or as a prefix."""
    # A whole word matches two phrases, and so ranks above a prefix match.
    phrase_groups = (
        dict.fromkeys([f'"{"".join(parts)}"', f'"{"".join(parts)}"*', f'"{" ".join(parts)}"*'])
        for parts in words
    )
    return " AND ".join(f"({' OR '.join(phrases)})" for phrases in phrase_groups)


def has_words(name: str, words: Iterable[list[str]]) -> bool:
    """Return whether `name` matches `build_fts_query(words)`."""
    return build_token_matcher(words)(" ".join(tokenize_name(name)))


def build_token_matcher(words: Iterable[list[str]]) -> Callable[[str], bool]:
    """Return a predicate that applies `build_fts_query(words)` to space-separated tokens."""
    prefixes = [(f" {''.join(parts)}", f" {' '.join(parts)}") for parts in words]
    return lambda tokens: all(
        joined in f" {tokens}" or spaced in f" {tokens}" for joined, spaced in prefixes
    )


def _split_word(word: str) -> list[str]:
    parts = _UNSPACED_SCRIPT_PATTERN.sub(r" \1 ", " ".join(split_words(word))).split()
    return parts or [f"x{word.encode().hex()}"]  # FTS5 has no token for "!!!"
