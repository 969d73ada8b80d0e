"""Splitting of metadata fields into tag names, such as genres and moods, and their search keys."""

import re

from timbrel.formats.text_normalization import get_match_key, normalize_text, split_words

MAX_TAG_LENGTH = 100
FACETS = ("genre", "mood", "style", "grouping")
_SEPARATOR_PATTERN = re.compile(r"[;|\x00]|,(?:\s*(?:&|and)\s)?|\\\\| / ", re.IGNORECASE)
_NEGATIONS = frozenset({"no", "non", "not", "anti", "without"})
_MAX_WORDS = 6


def split_tags(text: str) -> list[str]:
    """Return the tags in `text`, such as "Folk, World, & Country". "Pop/Rock" is one tag."""
    tags = map(normalize_text, _SEPARATOR_PATTERN.split(text))
    return list(dict.fromkeys(tag for tag in tags if 0 < len(tag) <= MAX_TAG_LENGTH))


def get_tag_search_keys(tag: str) -> set[str]:
    """Return the key of `tag`, and of each n-gram of its words before the first negation.

    "indie rock" gives `indierock`, `indie` and `rock`.
    """
    words = split_words(tag)[:_MAX_WORDS]
    end = next((index for index, word in enumerate(words) if word in _NEGATIONS), len(words))
    ngrams = (words[start:stop] for stop in range(end + 1) for start in range(stop))
    return {
        get_match_key(tag),
        *("".join(ngram) for ngram in ngrams if "and" not in (ngram[0], ngram[-1])),
    }
