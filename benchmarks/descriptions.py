"""How well genres and moods are found by their names, with no labels, through the socket.

python benchmarks/descriptions.py LABELS ENDPOINT

LABELS is 4Q's labels.csv, with the columns `path`, `genres` and `moods`. ENDPOINT is that of an
idle daemon on its clips, which have no tags. The lexicon's settings were chosen on the even moods.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from harness import print_row
from timbrel.protocol import KINDS
from timbrel_client import Client, RefusedError

MIN_CLIP_COUNT = 20


def group_clips(rows, column):
    """Map each value of `column` that at least `MIN_CLIP_COUNT` clips have to their file names."""
    names_by_value = defaultdict(set)
    for row in rows:
        for value in filter(None, row[column].split("; ")):
            names_by_value[value.lower()].add(Path(row["path"]).name)
    return {v: names for v, names in sorted(names_by_value.items()) if len(names) >= MIN_CLIP_COUNT}


def compute_auc(client, query, positive_names, all_names):
    """Return the AUC of a search for `query`, or 0.5 if it is refused."""
    try:
        tracks = client.search(query, 10_000, filter={"kinds": list(KINDS)})
    except RefusedError:
        return 0.5
    scores = {Path(track["path"]).name: track["score"] for track in tracks}
    return roc_auc_score(
        [name in positive_names for name in all_names], [scores.get(name, 0) for name in all_names]
    )


def main(labels_path, endpoint):
    with Path(labels_path).open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    all_names = [Path(row["path"]).name for row in rows]
    moods = list(group_clips(rows, "moods").items())
    groups = {"genres": group_clips(rows, "genres").items(), "even moods": moods[::2]}
    print_row("", "count", "mean AUC")
    with Client(endpoint, timeout=600) as client:
        for title, group in (groups | {"odd moods": moods[1::2]}).items():
            aucs = [compute_auc(client, query, names, all_names) for query, names in group]
            print_row(title, len(aucs), float(np.mean(aucs)))


if __name__ == "__main__":
    main(*sys.argv[1:])
