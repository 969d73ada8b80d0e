"""Recognizes years, tempos, durations and keys. Each kind of expression is a row of `_RULES`."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from timbrel.common.musical_keys import parse_key
from timbrel.search.grammar.phrases import KeyMeaning, RangeField, RangeMeaning

type Fact = RangeMeaning | KeyMeaning
type _Rule = tuple[str, Callable[[re.Match[str]], Fact]]
"""A pattern, in which a space matches any whitespace, and the function that converts its match."""


class _Quantity(NamedTuple):
    """A field that is written as a number and a unit."""

    field: RangeField
    factor_by_unit: dict[str, float]
    """The value of each unit in the field's own unit, by the unit's pattern."""
    lower: str
    higher: str
    """The comparatives that precede "than"."""
    tolerance: float
    """The relative half-width of the range for a single value."""
    single_value_suffix: str = ""
    """The pattern that must follow a single value."""


_QUANTITIES = (
    _Quantity("bpm", {"bpm|beats per minute": 1}, "slower", "faster", 0.03),
    _Quantity(
        "duration",
        {"min(?:ute)?s?": 60, "sec(?:ond)?s?": 1, "hours?|hrs?": 3600, r"(?<=:\d\d)": 60},
        "shorter",
        "longer",
        0.15,
        # "30 minutes of jazz" is not the duration of a track.
        r"(?:[\s-]+long|(?= (?:song|track|piece)s?\b))",
    ),
)
_MIN_LONG_TRACK_SECONDS = 420
_MAX_SHORT_TRACK_SECONDS = 180
_NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_NUMBER = rf"\d{{1,4}}(?:\.\d{{1,2}}|:[0-5]\d)?|{'|'.join(_NUMBER_WORDS)}|an?(?= [hm])"
_TRACK_NOUN = (
    r"(?! (?:drive|walk|run|ride|trip|day|night)\b)(?=(?: \w+)? (?:song|track|piece|tune|one)s?\b)"
)

_DECADE_WORDS = (
    "twenties",
    "thirties",
    "forties",
    "fifties",
    "sixties",
    "seventies",
    "eighties",
    "nineties",
    "noughties",
)
_OFFSETS_BY_DECADE_PART = {"early": (0, 3), "mid": (3, 6), "late": (6, 9)}
_YEAR = r"(?:19\d|20[0-3])\d"
_DECADE = rf"(?:19\d|20[0-3]|['’]?\d)0['’]?s|{'|'.join(_DECADE_WORDS)}"
_PART = "(?:early|mid|late)"
_PERIOD = rf"(?:the )?(?:(?:{_PART}(?:[\s/-]+(?:to[\s-])?{_PART})?[\s-]+)?(?:{_DECADE})|{_YEAR})"
_PERIOD_LINK = r"(?:[-–]| [-–] | (?:to|through|until|till) )"

_TONIC = r"[a-g](?:[#♯b♭]|[\s-](?:sharp|flat))?"
_MODE = "(?:major|minor|maj|min)"
_KEY_PREFIX = "(?:in )?(?:the )?key of "


def normalize_characters(text: str) -> str:
    """Return `text` with ASCII for its full-width forms and spaces, at the same offsets."""
    forms = (unicodedata.normalize("NFKC", character) for character in text)
    return "".join(
        form if len(form) == 1 else character for form, character in zip(forms, text, strict=True)
    )


def match_fact(text: str, start: int) -> tuple[Fact, int] | None:
    """Return the longest fact that begins at the offset `start` of `text`, and its end offset."""
    matches = [(match, build) for pattern, build in _RULES if (match := pattern.match(text, start))]
    if not matches:
        return None
    match, build = max(matches, key=lambda pair: pair[0].end())
    return build(match), match.end()


def _generate_quantity_rules(quantity: _Quantity) -> Iterator[_Rule]:
    unit = "|".join(quantity.factor_by_unit)
    number = rf"(?P<number>{_NUMBER})"
    value = rf"{number}[\s-]*?(?P<unit>{unit})"
    below = rf"(?:less|lower|{quantity.lower}) than|under|below"
    above = rf"(?:more|higher|{quantity.higher}) than|over|above"
    build_maximum = partial(_build_bounds, quantity, None, 1)
    build_minimum = partial(_build_bounds, quantity, 1, None)
    yield rf"(?:{below}|not? (?:{above})|at most|up to|max(?:imum)?|<=?)\s*{value}", build_maximum
    yield rf"(?:{above}|not? (?:{below})|at least|min(?:imum)?|>=?)\s*{value}", build_minimum
    yield rf"{value} (?:or|and) (?:less|under|below|lower|{quantity.lower})", build_maximum
    yield rf"{value} (?:or|and) (?:more|over|above|up|higher|{quantity.higher})", build_minimum
    yield rf"{number}\+\s*(?P<unit>{unit})", build_minimum
    yield (
        rf"~?{value}{quantity.single_value_suffix}",
        partial(_build_bounds, quantity, 1 - quantity.tolerance, 1 + quantity.tolerance),
    )
    yield (
        rf"(?P<between>between )?(?P<first>{_NUMBER})\s*?(?P<first_unit>{unit})?"
        rf"\s*(?:[-–]|to|(?(between)and|to))\s*{value}",
        partial(_build_interval, quantity),
    )


def _parse_value(quantity: _Quantity, number: str, unit: str) -> float:
    """Return `number` of `unit` in the field's own unit. "3:30" has the empty unit."""
    whole, _, sixtieths = number.casefold().partition(":")
    if whole.isalpha():
        value = float(_NUMBER_WORDS.index(whole) + 1 if whole in _NUMBER_WORDS else 1)
    else:
        value = float(whole) + int(sixtieths or 0) / 60
    factors = quantity.factor_by_unit.items()
    matching = (factor for pattern, factor in factors if _compile(pattern).fullmatch(unit))
    return value * next(matching, 60 if sixtieths else 1)


def _build_bounds(
    quantity: _Quantity, low_factor: float | None, high_factor: float | None, match: re.Match[str]
) -> Fact:
    value = _parse_value(quantity, match["number"], match["unit"])
    low, high = (factor and round(factor * value, 2) for factor in (low_factor, high_factor))
    return RangeMeaning(quantity.field, low, high)


def _build_interval(quantity: _Quantity, match: re.Match[str]) -> Fact:
    first = _parse_value(quantity, match["first"], match["first_unit"] or match["unit"])
    second = _parse_value(quantity, match["number"], match["unit"])
    return RangeMeaning(quantity.field, min(first, second), max(first, second))


def _parse_period(text: str) -> tuple[int, int]:
    """Return the first and last year of `text`, which matches `_PERIOD`."""
    text = text.casefold()
    if digits := re.search(r"\d+", text):
        year = int(digits[0])
    else:
        year = next(1920 + 10 * index for index, word in enumerate(_DECADE_WORDS) if word in text)
    if year < 100:
        year += 2000 if year < 20 else 1900
    if not text.endswith("s"):
        return year, year
    offsets = [pair for part, pair in _OFFSETS_BY_DECADE_PART.items() if part in text] or [(0, 9)]
    return year + offsets[0][0], year + offsets[-1][1]


def _build_years(match: re.Match[str]) -> Fact:
    years = [year for period in match.groups() if period for year in _parse_period(period)]
    return RangeMeaning("year", min(years), max(years))


def _build_abbreviated_years(match: re.Match[str]) -> Fact:
    first = int(match[1])
    return RangeMeaning("year", first, first + (int(match[2]) - first) % 100)


def _build_key(match: re.Match[str]) -> Fact:
    key = parse_key(" ".join(match[1].casefold().split()))["key"]
    return KeyMeaning(key, "minor" if key.endswith("minor") else "major")


def _build_mode(match: re.Match[str]) -> Fact:
    return KeyMeaning(None, "minor" if "minor" in match[0].casefold() else "major")


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{pattern.replace(' ', r'\s{1,3}')})(?![\w#])", re.IGNORECASE | re.ASCII)


_RULE_SOURCES: list[_Rule] = [
    *(rule for quantity in _QUANTITIES for rule in _generate_quantity_rules(quantity)),
    (
        rf"(?:long|longer|lengthy){_TRACK_NOUN}",
        lambda _: RangeMeaning("duration", _MIN_LONG_TRACK_SECONDS, None),
    ),
    (
        rf"(?:short|shorter|brief){_TRACK_NOUN}",
        lambda _: RangeMeaning("duration", None, _MAX_SHORT_TRACK_SECONDS),
    ),
    (rf"(?!the )({_PERIOD})(?:{_PERIOD_LINK}({_PERIOD}))?(?: era)?", _build_years),
    (rf"between ({_PERIOD}) and ({_PERIOD})", _build_years),
    (rf"({_YEAR})[\s/]({_YEAR})(?:[\s/]({_YEAR}))? era", _build_years),
    (rf"({_YEAR})[-–](\d\d)", _build_abbreviated_years),
    (
        rf"(?:before |pre[\s-]?|(?:older|earlier) than |prior to )({_PERIOD})",
        lambda match: RangeMeaning("year", None, _parse_period(match[1])[0] - 1),
    ),
    (
        rf"(?:after |post[\s-]?|(?:newer|later) than )({_PERIOD})",
        lambda match: RangeMeaning("year", _parse_period(match[1])[1] + 1, None),
    ),
    (
        rf"(?:until|up to) ({_PERIOD})|({_PERIOD}) (?:or|and) (?:earlier|older|before)",
        lambda match: RangeMeaning("year", None, _parse_period(match[1] or match[2])[1]),
    ),
    (
        rf"since ({_PERIOD})|({_PERIOD})(?:\+| (?:onwards?|(?:or|and) (?:later|newer)|to now))",
        lambda match: RangeMeaning("year", _parse_period(match[1] or match[2])[0], None),
    ),
    (r"(?:in (?:a )?)?(?:major|minor)[\s-](?:keys?|mode|scale)|in (?:major|minor)", _build_mode),
    # Without "in", a lowercase "a" is the article: "a major influence".
    (rf"(?:in |(?!(?-i:a) m))({_TONIC} {_MODE})(?! (?:keys?|mode|scale|way)\b)", _build_key),
    (rf"{_KEY_PREFIX}({_TONIC}(?: {_MODE}|m)?)", _build_key),
    (r"(?:in )?([a-g][#♯♭]m|(?-i:[A-G]bm)|(?:1[0-2]|0?[1-9])[ab])", _build_key),
    (r"in ((?-i:[A-G]m|[A-G][#♯b♭]?(?=\s*(?:[,;.]|$))))", _build_key),
]
_RULES = [(_compile(pattern), build) for pattern, build in _RULE_SOURCES]
