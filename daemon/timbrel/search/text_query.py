"""Interpreting a query's text: its phrases, what was ignored, and how clients are told."""

from collections.abc import Mapping, Sequence

from timbrel.common.errors import RequestError
from timbrel.search.grammar.parser import parse_query
from timbrel.search.grammar.phrases import (
    Ignored,
    KeyMeaning,
    NameMeaning,
    Phrase,
    RangeMeaning,
    TagMeaning,
)
from timbrel.search.library_lookup import LibraryLookup
from timbrel.search.search_context import Reply, SearchContext
from timbrel.tagging.vocabulary import Vocabulary

_MAX_REPORTED_TERMS = 10
_MESSAGES = {
    "unknown": "no tag `{}`",
    "unknown_name": "no artist, album or title `{}`",
    "missing_model": "no tag `{}`",
    "recursive_definition": "`{}` is defined by itself in config.toml",
    "too_many_tags": "`{}` is beyond the most tags that a query may have",
}


class TextQuery:
    """The phrases of `text`. Raises if a quoted term is unknown, or nothing is left to rank by."""

    def __init__(self, context: SearchContext, text: str, *, has_seeds: bool = False) -> None:
        self._context, self._text = context, text
        lookup = LibraryLookup(context, context.snapshot.tags.vocabulary)
        self._phrases = parse_query(text, lookup, has_seeds=has_seeds)
        self.mappings = lookup.mappings
        parts = (part for phrase in self._phrases for part in phrase.expansion or (phrase,))
        self.understood = [part for part in parts if not isinstance(part.meaning, Ignored)]
        """The phrases that have a meaning, with definitions expanded."""
        if not self._phrases and not has_seeds:
            raise RequestError("bad_request", "the query has no tag, name or other word to rank by")
        ignored = [(p, p.meaning) for p in self._phrases if isinstance(p.meaning, Ignored)]
        for phrase, meaning in ignored:
            if meaning.is_quoted or not (self.understood or has_seeds):
                word, suggestions = self._get_term(phrase), list(meaning.suggestions)
                message = self._explain_ignored(word, meaning)
                if meaning.reason == "recursive_definition":
                    raise RequestError("bad_request", message)
                raise RequestError("unknown_tag", message, suggestions=suggestions, word=word)
        for phrase, meaning in ignored[:_MAX_REPORTED_TERMS]:
            message = self._explain_ignored(self._get_term(phrase), meaning)
            context.add_warning("ignored_words", f"ignored: {message}")

    def serialize_interpretation(self) -> list[Reply]:
        """Return the protocol's `interpretation`."""
        return [
            {
                "text": phrase.text,
                "start": phrase.start,
                "stop": phrase.stop,
                "term": self._text[phrase.term_start : phrase.term_stop],
                "negated": phrase.negated,
                "degree": phrase.degree,
                "alternative": phrase.is_alternative,
                "seed": isinstance(phrase.meaning, NameMeaning) and phrase.meaning.is_seed,
            }
            | self._serialize_meaning(phrase)
            for phrase in self._phrases
        ]

    def _serialize_meaning(self, phrase: Phrase) -> Reply:
        match phrase.meaning:
            case TagMeaning(_, name, origin, corrected_from):
                if origin == "encoder":
                    mapping = self.mappings[name]
                    name = mapping.tag or mapping.entries[0][0].name
                return {"type": "tag", "name": name, "source": origin} | {
                    "corrected_from": corrected_from
                }
            case NameMeaning(name_type, name):
                return {"type": name_type, "name": name}
            case RangeMeaning(field, low, high):
                return {"type": field, "name": _format_range(low, high), "low": low, "high": high}
            case KeyMeaning(key, mode):
                return {"type": "key", "name": key or mode}
            case Ignored(reason, _, suggestions):
                details = {"reason": reason, "suggestions": list(suggestions)}
                return {"type": "ignored", "name": self._get_term(phrase)} | details

    def _get_term(self, phrase: Phrase) -> str:
        return self._text[phrase.term_start : phrase.term_stop].strip('"“”')

    def _explain_ignored(self, term: str, meaning: Ignored) -> str:
        """Return why `term` has no effect, with suggestions or with how to get more words."""
        message = _MESSAGES[meaning.reason].format(term[:100])
        if meaning.suggestions:
            return f"{message}; did you mean {', '.join(f'`{s}`' for s in meaning.suggestions)}?"
        if meaning.reason != "missing_model":
            return message
        status = self._context.daemon.get_status()
        if not status["weights"]:
            return f"{message}. For genres and instruments without labels, run `timbreld fetch`"
        if status["next_model"]:
            count = status["reencoding"]
            return f"{message}. More words will work once {count:,} more tracks are analysed"
        return f"{message}. The recipe `{status['recipe']}` knows fewer words than `default`"


def check_definitions(context: SearchContext, definitions: Mapping[str, str]) -> None:
    """Raise an error that names the first of `definitions` with a term that has no meaning."""
    lookup = LibraryLookup(context, Vocabulary(context.index.model, definitions))
    for name, query in definitions.items():
        phrases: Sequence[Phrase] = parse_query(query, lookup)
        for phrase in phrases:
            # A missing model is no fault of the definition.
            if isinstance(phrase.meaning, Ignored) and phrase.meaning.reason != "missing_model":
                problem = _MESSAGES[phrase.meaning.reason].format(phrase.text)
                raise RequestError("bad_request", f"in `{name}` of `[words]`: {problem}")


def _format_range(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return f"up to {high:g}" if low is None else f"from {low:g}"
    return f"{low:g}" if low == high else f"{low:g}–{high:g}"
