"""Reporting of how the daemon interpreted a free-text query."""

from typing import Any

from timbrel_client import Client, calls
from timbrel_client.cli.messages import print_message
from timbrel_client.shapes import QueryTerm

NAME_TYPES = ("artist", "composer", "album", "track")
_SUFFIX_BY_TYPE = {"bpm": " bpm", "duration": " s"} | {name: f" ({name})" for name in NAME_TYPES}


def run_query(client: Client, call: calls.Call[Any]) -> dict[str, Any]:
    """Return the whole result of `call`, and print its `interpretation` on standard error."""
    result = client.whole(call)
    if summary := format_interpretation(result.get("interpretation", [])):
        print_message(f"Understood: {summary}", err=True)
    return result


def format_interpretation(terms: list[QueryTerm]) -> str:
    """Return `terms` as one line. Ignored terms are omitted, since warnings report them."""
    line = ""
    for term in terms:
        if term["type"] != "ignored":
            separator = " or " if term["alternative"] else ", "
            line += (separator if line else "") + _format_term(term)
    return line


def is_guessed(term: QueryTerm) -> bool:
    """Return whether `term` is a corrected typo, or was mapped to a tag by the text encoder."""
    return bool(term.get("corrected_from")) or term.get("source") == "encoder"


def _format_term(term: QueryTerm) -> str:
    modifiers = {
        "not ": term["negated"],
        f"{term['degree']} ": term["degree"] != "normal",
        "like ": term["seed"],
    }
    prefix = "".join(filter(modifiers.get, modifiers))
    text = prefix + term["name"] + _SUFFIX_BY_TYPE.get(term["type"], "")
    return f"{text} (for `{term['term']}`)" if is_guessed(term) else text
