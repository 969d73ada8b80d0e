"""Splits a query into tokens that keep their character offsets."""

import re
from dataclasses import dataclass
from typing import Literal

from timbrel.formats.text_normalization import get_match_key

_SPACE = r"\s\x00-\x1f\x7f-\x9f\ud800-\udfff\ufeff"
_TOKEN_PATTERN = re.compile(
    rf"""(?P<quoted>["“”][^"“”]*["“”]?)
    |(?P<minus>(?<![^{_SPACE},;"“”(])-)
    |(?P<word>[/<>]|[^{_SPACE},;，；"“”.!?:|()\[\]{{}}/<>\-–—…]+)""",
    re.VERBOSE,
)
_SENTENCE_END_PATTERN = re.compile(r"[;；!?|\n…]|\.(?!$)")
_CLAUSE_END_PATTERN = re.compile(r"[,，:()\[\]—]|\s–")


@dataclass(slots=True)
class Token:
    """A word, a quoted term or a minus sign."""

    kind: Literal["word", "quoted", "minus"]
    text: str
    start: int
    key: str
    separator: str
    """The text between the previous token and this one."""
    boundary: Literal["none", "clause", "sentence"]
    """What ends before this token. The first token follows a sentence boundary."""
    correction: str | None = None
    """The key of the intended word, if this one is a typo."""

    @property
    def stop(self) -> int:
        """The offset after the last character."""
        return self.start + len(self.text)

    @property
    def word(self) -> str:
        """The key after typo correction."""
        return self.correction or self.key

    @property
    def is_capitalized(self) -> bool:
        """Whether it begins with a capital, and is neither "I" nor all in capitals."""
        return self.text[0].isupper() and not self.text.isupper() and self.text[:2] != "I'"

    @property
    def is_proper_noun(self) -> bool:
        """Whether it is capitalized although it does not begin a sentence."""
        return self.is_capitalized and self.boundary != "sentence"


def tokenize_query(text: str) -> list[Token]:
    """Return the tokens of `text`. Hyphens separate words, and an unclosed quote ends with it."""
    tokens: list[Token] = []
    for match in _TOKEN_PATTERN.finditer(text):
        content = match[0].strip('"“”')
        key = content.lower() if content.isascii() and content.isalnum() else get_match_key(content)
        if not key or key in ("'", "’"):
            continue
        separator = text[tokens[-1].stop if tokens else 0 : match.start()]
        token = Token("word", match[0], match.start(), key, separator, "none")
        if not match["word"]:
            token.kind = "quoted" if match["quoted"] else "minus"
        if not tokens or _SENTENCE_END_PATTERN.search(separator):
            token.boundary = "sentence"
        elif _CLAUSE_END_PATTERN.search(separator):
            token.boundary = "clause"
        tokens.append(token)
    return tokens
