"""The normalized forms in which text is compared."""

import re
import unicodedata
from functools import lru_cache

from anyascii import anyascii

_CONTROL_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufeff]")
_COMBINING_ACCENT_PATTERN = re.compile(r"[\u0300-\u036f]")
_EXTENDED_LATIN_PATTERN = re.compile(r"[\u00df-\u00f6\u00f8-\u024f]")
"""Letters such as ø, ł and ß, which no Unicode normal form decomposes."""


def clean_text(text: str) -> str:
    """Return `text` on one line, without control characters or repeated spaces."""
    return " ".join(_CONTROL_PATTERN.sub(" ", text).split())


def normalize_text(text: str) -> str:
    """Return `text` cleaned, case-folded and in NFKC. Tags are displayed in this form."""
    return clean_text(unicodedata.normalize("NFKC", text).casefold())


def split_words(text: str) -> list[str]:
    """Return the words of `text`, without case, accents or punctuation. "&" becomes "and"."""
    text = normalize_text(text)
    if not text.isascii():
        text = _COMBINING_ACCENT_PATTERN.sub("", unicodedata.normalize("NFD", text))
        text = _EXTENDED_LATIN_PATTERN.sub(lambda match: anyascii(match[0]).lower(), text)
        text = unicodedata.normalize("NFC", text)
    # `\w` would split words at the vowel signs of Indian and Thai scripts.
    return "".join(
        character if unicodedata.category(character)[0] in "LMN" else " "
        for character in text.replace("&", " and ")
    ).split()


@lru_cache(maxsize=4096)
def get_match_key(text: str) -> str:
    """Return the key that all spellings of `text` share. Text without words is its own key."""
    # "C#" and "C++" differ from "C".
    symbols = "".join(re.findall(r"(?<=\w)[#+]+(?!\s*\w)", text))
    return "".join(split_words(text)) + symbols or normalize_text(text)
