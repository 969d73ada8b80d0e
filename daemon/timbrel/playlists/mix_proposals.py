"""Proposing playlists: the library's clusters, each named by the tags that set it apart."""

import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np

from timbrel.common.arrays import Floats, Ints
from timbrel.storage.database import Connection
from timbrel.tagging.annotation import predict_common_tags
from timbrel.tagging.snapshot import Snapshot

_MAX_CLUSTERED_ROWS = 2000
_MIN_CLUSTER_SIZE = 4
_RESTART_COUNT = 12
_SEED_COUNT = 5
_MAX_NAME_WORDS = 3


class Mix(NamedTuple):
    """A cluster of the library."""

    name: str
    share: float
    """The fraction of the tracks that it holds."""
    seed_ids: list[int]
    """The few tracks that are nearest its center."""


def propose_mixes(db: Connection, snapshot: Snapshot, rows: Ints, count: int) -> list[Mix]:
    """Return up to `count` clusters of `rows`, the largest first."""
    rows = rows[:: len(rows) // _MAX_CLUSTERED_ROWS + 1]
    if len(rows) < _MIN_CLUSTER_SIZE:
        return []
    points = snapshot.index.table.points[rows]
    cluster_count = min(count, len(rows) // _MIN_CLUSTER_SIZE)
    assignments, distances = _cluster_points(points, cluster_count)
    predictions = predict_common_tags(db, snapshot, rows)
    # Every cluster is extreme in some measurement, so those name it only if nothing else does.
    naming_tags = [tag for tag in predictions if not tag.is_percentile] or [
        tag for tag in predictions if tag.source == "measured"
    ]
    mixes: list[Mix] = []
    for cluster, size in Counter(assignments.tolist()).most_common():
        is_member = assignments == cluster
        gains = {
            tag.name: tag.probabilities[is_member].mean() - tag.probabilities.mean()
            for tag in naming_tags
        }
        best_names = sorted(gains, key=lambda name: -gains[name])[:_MAX_NAME_WORDS]
        name = ", ".join(n for n in best_names if gains[n] > max(gains.values()) / 3) or "mix"
        if repeat_count := sum(mix.name.rstrip("0123456789 ") == name for mix in mixes):
            name = f"{name} {repeat_count + 1}"
        central_rows = rows[is_member][np.argsort(distances[is_member])[:_SEED_COUNT]]
        mixes.append(
            Mix(name, size / len(rows), snapshot.index.table.tracks[central_rows].tolist())
        )
    return mixes


def _cluster_points(points: Floats, count: int) -> tuple[Ints, Floats]:
    """Return each point's cluster and its distance from the center, by the best k-means++ run."""
    from scipy.cluster.vq import kmeans2, vq

    count = min(count, len(np.unique(points, axis=0)))
    with warnings.catch_warnings(action="ignore"):  # an empty cluster only gives one mix fewer
        results = [
            vq(points, kmeans2(points, count, minit="++", rng=seed)[0])
            for seed in range(_RESTART_COUNT)
        ]
    return min(results, key=lambda result: float(np.square(result[1]).sum()))
