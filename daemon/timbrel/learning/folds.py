"""Cross-validation folds in which no artist is in both the training and the test set."""

from collections.abc import Sequence

import numpy as np

from timbrel.common.arrays import Ints


def group_by_artist(credits: Sequence[Sequence[str]]) -> Ints:
    """Return a group index per track, such that tracks that share an artist share a group.

    `credits` lists the artists of each track.
    """
    from scipy.sparse import coo_array, csgraph

    artist_nodes: dict[str, int] = {}
    tracks = [track for track, names in enumerate(credits) for _ in names]
    artists = [
        artist_nodes.setdefault(name, len(credits) + len(artist_nodes))
        for names in credits
        for name in names
    ]
    node_count = len(credits) + len(artist_nodes)
    graph = coo_array((np.ones(len(tracks)), (tracks, artists)), shape=(node_count, node_count))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1][: len(credits)])


def assign_group_folds(groups: Ints, fold_count: int) -> Ints:
    """Assign each item to one of up to `fold_count` balanced folds, without splitting `groups`."""
    from sklearn.model_selection import GroupKFold

    folds, fold_count = np.zeros(len(groups), np.int64), min(fold_count, len(np.unique(groups)))
    splits = GroupKFold(fold_count).split(groups, groups=groups) if fold_count > 1 else ()
    for fold, (_, test_indices) in enumerate(splits):
        folds[test_indices] = fold
    return folds
