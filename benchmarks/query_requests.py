"""How much of real listeners' requests `search` understands, through the socket.

python benchmarks/query_requests.py CSV ENDPOINT

CSV has the columns `query` and `intents` of MusicRecoIntent (Baranes, Hennequin and Epure, 2026).
ENDPOINT is that of a running daemon. The grammar was developed on the even rows, counted from 0.
"""

import ast
import csv
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from harness import print_row
from timbrel.formats.text_normalization import split_words
from timbrel_client import Client, RefusedError

NAME_CATEGORIES = ("NE", "EN")
MEASURE_LABELS = {
    "requests": "requests that describe a sound, with an understood phrase",
    "+": "positive descriptors with the right sign",
    "-": "negative descriptors with the right sign",
}


def load_requests(path):
    """Return each row's query and its (text, sign) descriptors, without names and references."""
    with Path(path).open(newline="", encoding="utf-8") as file:
        return [
            (
                row["query"],
                [
                    (text, sign)
                    for category, descriptors in ast.literal_eval(row["intents"]).items()
                    for text, sign in descriptors
                    if category not in NAME_CATEGORIES and sign in ("+", "-")
                ],
            )
            for row in csv.DictReader(file)
        ]


def read_sign(descriptor, interpretation):
    """Return the sign of the tag or filter that shares most words with `descriptor`, or None."""
    words = set(split_words(descriptor)) - {"a", "the", "and", "of", "to", "for", "in", "with"}
    phrase = max(
        (phrase for phrase in interpretation if phrase["type"] in ("tag", "filter")),
        key=lambda phrase: len(words.intersection(split_words(phrase["text"]))),
        default=None,
    )
    if phrase is None or words.isdisjoint(phrase_words := split_words(phrase["text"])):
        return None
    # "no vocals" is the positive tag `instrumental`, which rejects the descriptor "vocals".
    is_negative_tag = phrase_words[0] == "no" and "no" not in words
    return "-" if phrase["negated"] or is_negative_tag else "+"


def score_requests(requests, interpret_query):
    """Return (correct, total) by measure. `interpret_query` maps a query to its interpretation."""
    correct_counts, total_counts = Counter(), Counter()
    for query, descriptors in requests:
        if not descriptors:
            continue
        interpretation = interpret_query(query)
        total_counts["requests"] += 1
        correct_counts["requests"] += any(phrase["type"] != "ignored" for phrase in interpretation)
        for descriptor, sign in descriptors:
            total_counts[sign] += 1
            correct_counts[sign] += read_sign(descriptor, interpretation) == sign
    return {measure: (correct_counts[measure], total_counts[measure]) for measure in MEASURE_LABELS}


def request_interpretation(client, query):
    """Return the daemon's interpretation of `query`, which is empty if it understands nothing."""
    try:
        return client.request("search", query=query, count=1)["interpretation"]
    except RefusedError as error:
        if error.code != "unknown_tag":
            raise
        return []


def main(path, endpoint):
    requests = load_requests(path)
    with Client(endpoint, timeout=600) as client:
        interpret_query = partial(request_interpretation, client)
        halves = [score_requests(requests[parity::2], interpret_query) for parity in (0, 1)]
    print_row("", "even rows", "odd rows")
    for measure, label in MEASURE_LABELS.items():
        counts = [half[measure] for half in halves]
        print_row(label, *(f"{n} of {total} ({n / max(total, 1):.1%})" for n, total in counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
