"""Parsing of the ratings and play counts that players write to files."""

import math
import re

_NUMBER_PATTERN = re.compile(r"[0-9]{1,9}(?:[.,][0-9]+)?")


def parse_fractional_rating(text: str) -> int | None:
    """Return 1 to 5 stars for `text` in (0, 1]. Zero means that the track is not rated."""
    number = _parse_number(text)
    return _round_stars(5 * number) if 0 < number <= 1 else None


def parse_rating(text: str) -> int | None:
    """Return 1 to 5 stars for `text`, on the smallest scale that fits: 1.0, 5, 10 or 100."""
    number = _parse_number(text)
    if number <= 1 and not text.isdecimal():
        return parse_fractional_rating(text)
    # 10 is the best rating on one scale, and half a star on another.
    if number in (0, 10) or number > 100:
        return None
    return _round_stars(number if number <= 5 else number / 2 if number < 10 else number / 20)


def parse_play_count(text: str) -> int | None:
    """Return the positive count in `text`, which FMPS writes as a float."""
    return int(_parse_number(text)) or None


def _parse_number(text: str) -> float:
    return float(text.replace(",", ".")) if _NUMBER_PATTERN.fullmatch(text) else 0.0


def _round_stars(stars: float) -> int:
    return max(1, math.floor(stars + 0.5))
