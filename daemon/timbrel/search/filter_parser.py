"""Parsing a request's filter, by the declarations of `timbrel.protocol.Filter` and of facts."""

import math
from collections.abc import Collection, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from timbrel.common.errors import RequestError
from timbrel.common.musical_keys import get_compatible_keys, parse_key
from timbrel.common.validation import convert_value, suggest_nearest
from timbrel.formats.text_normalization import get_match_key
from timbrel.protocol import FILTERS, KINDS, FilterSpec, Kind
from timbrel.search.executor import SearchExecutor
from timbrel.search.request_types import IdList, RawFilter, Text
from timbrel.search.search_context import SearchContext
from timbrel.search.term_resolver import create_tag_terms, find_labeled_synonyms
from timbrel.search.track_resolver import (
    create_no_match_error,
    find_artist_key,
    format_reference,
    require_path,
)
from timbrel.storage.catalog import filter_clauses
from timbrel.storage.catalog.filter_clauses import Clause, SqlFilter

_Number = Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]
_Kinds = Annotated[frozenset[Kind], msgspec.Meta(min_length=1)]
_MAX_VALUES = 100


class ParsedFilter(NamedTuple):
    """A filter, split into the `clauses` that SQL tests and what the index can test."""

    clauses: list[Clause]
    excluded_ids: list[int]
    kinds: Collection[Kind] | None

    def create_executor(
        self, context: SearchContext, seed_ids: Sequence[int] = (), *, music_only: bool = False
    ) -> SearchExecutor:
        """Return an executor over the tracks that pass, less `seed_ids`.

        `music_only` applies unless the filter names `kinds`.
        """
        sql_filter = SqlFilter(context.db, self.clauses) if self.clauses else None
        kinds = self.kinds or (KINDS[:1] if music_only else KINDS)
        return SearchExecutor(context.index, sql_filter, [*seed_ids, *self.excluded_ids], kinds)


def parse_filter(
    context: SearchContext,
    raw_filter: RawFilter,
    tempo_range: tuple[float, float] | None = None,
    *,
    resolve_tags: bool = False,
) -> ParsedFilter:
    """Validate `raw_filter`. `tempo_range` comes from the words of a query.

    With `resolve_tags`, a tag means what it does in a query, and otherwise only its own labels.
    """
    fields = {name: value for name, value in raw_filter.items() if value not in (None, [])}
    excluded_ids = convert_value(fields.pop("exclude", []), IdList, "the filter `exclude`")
    kinds = None
    if "kinds" in fields:
        kinds = convert_value(fields.pop("kinds"), _Kinds, "the filter `kinds`")
    is_folded = convert_value(fields.pop("half_or_double", False), bool, "`half_or_double`")
    ranges = {"bpm": tempo_range} if tempo_range else {}
    clauses = []
    for name, value in fields.items():
        spec, description = _get_filter_spec(context, name), f"the filter `{name}`"
        if spec.relation in ("min", "max"):
            low, high = ranges.get(spec.field, (-math.inf, math.inf))
            bound = convert_value(value, _Number, description)
            is_minimum = spec.relation == "min"
            ranges[spec.field] = (max(low, bound), high) if is_minimum else (low, min(high, bound))
        elif spec.relation == "flag":
            if tag := value if isinstance(value, bool) else convert_value(value, Text, description):
                key = None if tag is True else get_match_key(tag)
                clauses.append(filter_clauses.match_labeled(key).negate())
        else:
            values = value if isinstance(value, list) else [value]
            clause = _match_values(context, spec, values, description, resolve_tags)
            clauses.append(clause.negate() if spec.relation == "not" else clause)
    for field, (low, high) in ranges.items():
        factors = (1, 0.5, 2) if is_folded and field == "bpm" else (1,)
        clauses.append(filter_clauses.match_ranges(field, [(low * f, high * f) for f in factors]))
    if is_folded and "bpm" not in ranges:
        raise RequestError("bad_request", "`half_or_double` needs a tempo, such as `min_bpm`")
    return ParsedFilter(clauses, excluded_ids, kinds)


def _get_filter_spec(context: SearchContext, name: str) -> FilterSpec:
    specs = {
        f"{relation}_{field}".removeprefix("is_"): FilterSpec(field, relation, value_type, "")
        for field, value_type in context.daemon.fact_types.items()
        for relation in (("is", "not") if value_type is str else ("min", "max"))
        if name not in FILTERS
    } | FILTERS
    if name not in specs:
        raise RequestError("bad_request", f"no filter `{name[:50]}`{suggest_nearest(name, specs)}")
    return specs[name]


def _match_values(
    context: SearchContext,
    spec: FilterSpec,
    values: list[Any],
    description: str,
    resolve_tags: bool,
) -> Clause:
    """Return the clause for any of `values`, with a warning for each that matches no track."""
    if len(values) > _MAX_VALUES:
        raise RequestError("too_large", f"{description} may have {_MAX_VALUES} values")
    db, field = context.db, "camelot" if spec.field == "key" else spec.field
    all_keys: list[str | bytes] = []
    predicted_ids: list[int] = []
    for value in values:
        keys = _get_stored_keys(context, spec, value, description)
        track_ids: list[int] = []
        if resolve_tags and field == "tag":
            keys, track_ids = _resolve_tag(context, value, is_exclusion=spec.relation == "not")
        all_keys += keys
        predicted_ids += track_ids
        clause = filter_clauses.match_any_value(db, field, keys)
        if not (track_ids or filter_clauses.matches_any_track(db, clause)):
            message = f"no track matches {format_reference(value)} in {description}"
            context.add_warning("unmatched_filter", message)
    clause = filter_clauses.match_any_value(db, field, all_keys)
    return filter_clauses.match_ids(predicted_ids, clause) if predicted_ids else clause


def _resolve_tag(
    context: SearchContext, name: str, *, is_exclusion: bool
) -> tuple[list[str], list[int]]:
    """Return the labelled synonyms of the tag `name`, and the tracks that it is predicted for.

    Predictions count only for a word with a prior, and for an inclusion only without labels.
    """
    key, index = get_match_key(name), context.index
    labeled_keys, track_ids = find_labeled_synonyms(context, key), []
    if is_exclusion or not labeled_keys:
        for term in create_tag_terms(context, key, name):
            if term.scorer.scored.prior:
                mask = term.scorer.get_match_mask() & index.get_live_mask()
                track_ids += index.table.tracks[mask].tolist()
    return labeled_keys, track_ids


def _get_stored_keys(
    context: SearchContext, spec: FilterSpec, value: object, description: str
) -> Sequence[str | bytes]:
    """Return the values of `spec.field`, as they are stored, that one filter `value` means."""
    if spec.field == "folder":
        return [require_path(value, description)]
    text: str = convert_value(value, Text, description)
    if spec.field == "artist":
        if key := find_artist_key(context.db, text):
            return [key]
        if (error := create_no_match_error(context, {"artist": text})).details["suggestions"]:
            raise error  # a likely typo
        return []
    if spec.field == "key":
        if not (camelot := parse_key(text).get("camelot")):
            raise RequestError("bad_request", f"`{text}` is not a key; write F#m, F# minor or 11A")
        return get_compatible_keys(camelot) if spec.relation == "compatible" else [camelot]
    return [get_match_key(text) if spec.field == "tag" else text]
