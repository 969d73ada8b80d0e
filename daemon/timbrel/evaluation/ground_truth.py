"""The ground truth of a collection: its artists, folds and tags."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from timbrel.common.arrays import Ints, Mask
from timbrel.common.errors import TimbrelError
from timbrel.formats.label_files import LabelRow
from timbrel.formats.path_matching import generate_candidate_paths
from timbrel.formats.text_normalization import get_match_key
from timbrel.formats.track_description import TrackDescription, split_artists
from timbrel.learning.folds import assign_group_folds, group_by_artist

_FOLD_COUNT = 5


class GroundTruth(NamedTuple):
    """Labels for n tracks."""

    artists: Ints
    folds: Ints
    tags: Mask
    """(tags, n)"""
    is_genre: Mask
    """(tags,)"""


def match_rows(
    rows: Sequence[LabelRow], bases: Sequence[bytes], paths: Sequence[bytes]
) -> tuple[dict[bytes, list[LabelRow]], list[LabelRow]]:
    """Return `rows` grouped by the real path in `paths` that they match, and the unmatched rows.

    A relative path in a row is resolved against each of `bases`.
    """
    known_paths = set(paths)
    matched: dict[bytes, list[LabelRow]] = {}
    unmatched = []
    for row in rows:
        real_paths = map(os.path.realpath, generate_candidate_paths(row.path, bases))
        if path := next((real_path for real_path in real_paths if real_path in known_paths), None):
            matched.setdefault(path, []).append(row)
        else:
            unmatched.append(row)
    return matched, unmatched


def build_ground_truth(
    files: Mapping[bytes, TrackDescription], rows: Mapping[bytes, list[LabelRow]], min_examples: int
) -> GroundTruth:
    """Take labels from `rows`, or if it is empty from `files`. Keep tags with `min_examples`."""
    artists, folds, labels = [], [], []
    for path, description in files.items():
        file_rows = rows.get(path, [])
        artist_names = (
            split_artists(file_rows[0].artist if file_rows else "") or description.artists
        )
        artists.append(
            [get_match_key(name) for name in artist_names] or [os.fsdecode(os.path.dirname(path))]
        )
        folds.append(file_rows[0].fold if file_rows else "")
        row_labels = [pair for row in file_rows if row.value for pair in row.labels]
        labels.append(
            {
                (get_match_key(tag), facet)
                for tag, facet in (row_labels if rows else description.labels)
            }
        )
    artist_indices = group_by_artist(artists)
    if artist_indices.max() < 1:
        raise TimbrelError(
            "all tracks have one artist, so none can be held out; add an `artist` column"
        )
    fold_indices = np.unique(folds, return_inverse=True)[1]
    if not all(folds) or not fold_indices.any():
        fold_indices = assign_group_folds(artist_indices, _FOLD_COUNT)
    elif len(set(zip(map(tuple, artists), folds, strict=True))) > len(set(map(tuple, artists))):
        raise TimbrelError(
            "an artist is in more than one fold; correct or remove the `fold` column"
        )
    counts = Counter(pair for pairs in labels for pair in pairs)
    tags = sorted(pair for pair, count in counts.items() if min_examples <= count < len(files))
    tag_mask = np.array([[tag in pairs for pairs in labels] for tag in tags], bool)
    is_genre = np.array([facet == "genre" for _, facet in tags], bool)
    return GroundTruth(
        artist_indices, fold_indices, tag_mask.reshape(len(tags), len(files)), is_genre
    )
