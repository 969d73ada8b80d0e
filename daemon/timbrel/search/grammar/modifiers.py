"""Applies negation, degree words and "or" to the terms in their scope."""

from dataclasses import dataclass, field, replace
from typing import Literal

from timbrel.search.grammar import word_lists
from timbrel.search.grammar.name_cues import is_name
from timbrel.search.grammar.phrases import Ignored, Meaning, Phrase, RangeMeaning
from timbrel.search.grammar.segmenter import Segment, is_negation_suffix

type _Effect = Literal["negated", "less", "more"]

_EFFECT_BY_ROLE: dict[word_lists.Role, _Effect] = {
    "minus": "negated",
    "negation": "negated",
    "exclusion": "negated",
    "negated_seed": "negated",
    "less": "less",
    "excess": "less",
    "more": "more",
}
_MAX_SCOPE_FILLER_COUNT = 5


@dataclass
class _Scope:
    """A modifier, and the list of terms that it has reached."""

    role: word_lists.Role
    start: int | None
    """The modifier's offset, until a phrase includes it."""
    is_open: bool = True
    """Whether the modifier applies to the next term."""
    filler_count: int = 0
    category: str | None = None
    """The category of the first term, which all terms of a comma-separated list share."""
    pending_indices: list[int] = field(default_factory=list)
    """The phrases after commas, which are in scope only if a conjunction ends the list."""


def build_phrases(text: str, segments: list[Segment]) -> list[Phrase]:
    """Return a phrase for each of the `segments` of the query `text` that has a meaning."""
    phrases: list[Phrase] = []
    scope: _Scope | None = None
    is_alternative = False
    for index, segment in enumerate(segments):
        previous, boundary = segments[index - 1] if index else None, segment.first.boundary
        if boundary == "sentence" or segment.role == "but":
            scope, is_alternative = None, False
        elif boundary == "clause" and scope and scope.is_open:
            scope = None
        if previous and previous.meaning and is_negation_suffix(segment.first) and phrases:
            phrase, stop = phrases[-1], segment.last.stop
            phrase = replace(phrase, text=text[phrase.start : stop], stop=stop)
            phrases[-1] = _apply_effect(phrase, "negated")
        elif previous and is_name(previous) and _is_dash(text, segment):
            scope = None
        elif segment.meaning is None:
            scope = _advance_scope(scope, segment)
            is_alternative |= segment.role == "or"
        else:
            is_alternative = (
                bool(phrases)
                and not phrases[-1].negated
                and (is_alternative or _are_disjoint_ranges(phrases[-1].meaning, segment.meaning))
            )
            start, stop = segment.first.start, segment.last.stop
            phrase = Phrase(text[start:stop], start, stop, start, stop, segment.meaning)
            if segment.tag and segment.tag.is_comparative:
                phrase = _apply_effect(phrase, "more")
            phrases.append(replace(phrase, is_alternative=is_alternative))
            scope, is_alternative = _apply_scope(text, scope, segment, phrases), False
    return phrases


def _advance_scope(scope: _Scope | None, segment: Segment) -> _Scope | None:
    """Return the scope that holds after `segment`, which is no term."""
    role, token = segment.role, segment.first
    if role in _EFFECT_BY_ROLE:
        if scope is None or not scope.is_open or scope.start is None or scope.role == "more":
            return _Scope(role, token.start)
        # "not really too loud"
        return replace(scope, role="less") if role == "excess" else scope
    if scope is None:
        return None
    if role in ("or", "and"):
        extends_list = role == "or" or scope.role in ("exclusion", "negated_seed")
        if scope.start is not None or scope.role in ("minus", "more") or not extends_list:
            return None
        return replace(scope, is_open=True, filler_count=0)
    scope.filler_count += 1
    max_filler_count = 0 if scope.role in ("more", "excess") else _MAX_SCOPE_FILLER_COUNT
    return scope if scope.filler_count <= max_filler_count else None


def _apply_scope(
    text: str, scope: _Scope | None, segment: Segment, phrases: list[Phrase]
) -> _Scope | None:
    """Apply `scope` to the last of `phrases`, which is `segment`, and return the next scope."""
    category = _get_category(segment)
    if scope and scope.is_open:
        effect = _EFFECT_BY_ROLE[scope.role]
        for index in (*scope.pending_indices, -1):
            phrases[index] = _apply_effect(phrases[index], effect)
        if scope.start is not None:
            phrase = phrases[-1]
            phrases[-1] = replace(phrase, start=scope.start, text=text[scope.start : phrase.stop])
        # An unknown adjective passes the modifier on: "no obnoxious drums".
        is_open = segment.meaning == Ignored("unknown") and scope.role not in ("minus", "more")
        return _Scope(scope.role, None, is_open, _MAX_SCOPE_FILLER_COUNT * is_open, category)
    if segment.first.word == "no" and category == "instrument":
        # "no vocals" is one tag, but it also begins a list.
        return _Scope("negation", None, is_open=False, category=category)
    if scope and segment.first.boundary == "clause" and category == scope.category:
        scope.pending_indices.append(len(phrases) - 1)
        return scope
    return None


def _apply_effect(phrase: Phrase, effect: _Effect) -> Phrase:
    if effect == "negated":
        return replace(phrase, negated=True, degree="normal", is_alternative=False)
    return replace(phrase, degree=effect, is_alternative=phrase.is_alternative and effect == "more")


def _get_category(segment: Segment) -> str:
    """Return the facet or the type of meaning of `segment`. Voices count as instruments."""
    if segment.tag and (entry := segment.tag.entry):
        return "instrument" if entry.facet == "voice" else entry.facet
    return type(segment.meaning).__name__


def _is_dash(text: str, segment: Segment) -> bool:
    """Return whether `segment` is a minus sign before a space, as in "ARTIST - TITLE"."""
    return segment.role == "minus" and text.startswith(" ", segment.last.stop)


def _are_disjoint_ranges(first: Meaning, second: Meaning) -> bool:
    """Return whether no track can be in both, so that "70s and 90s" must mean either."""
    if not (isinstance(first, RangeMeaning) and isinstance(second, RangeMeaning)):
        return False
    bounds = ((first.high, second.low), (second.high, first.low))
    return first.field == second.field and any(high and low and high < low for high, low in bounds)
