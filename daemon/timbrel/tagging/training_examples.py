"""Gathering a bounded number of training examples for each tag."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from timbrel.common.arrays import Ints
from timbrel.formats.tag_names import FACETS
from timbrel.index.vector_index import VectorIndex
from timbrel.learning.tag_fitting import MIN_NEGATIVES, Evidence
from timbrel.storage.catalog import tag_queries
from timbrel.storage.database import Connection

_MAX_BACKGROUND_TRACKS = 3000
_MAX_UNLABELED_TRACKS = 1000
_MAX_EXAMPLES_PER_ANSWER = 500
_MAX_BATCH_CELLS = 400_000
_MAX_BATCH_TAGS = 1000
_FACET_BITS = {facet: 1 << index for index, facet in enumerate(("", *FACETS))}


class Background(NamedTuple):
    """A sample of the labeled tracks, from which every tag takes its negatives."""

    track_ids: Ints
    facet_bits: Ints
    """The facets in which each track has a label. A genre implies nothing about a mood."""


class TagExamples(NamedTuple):
    """One tag's examples. Where a track occurs twice, its later `evidence` counts."""

    key: str
    revision: int
    is_music: bool
    """False if most of its tracks are not music, as with the genre "Podcast"."""
    track_ids: Ints
    evidence: Ints


class ExampleBatch(NamedTuple):
    """Several tags' examples over the same n tracks."""

    tags: list[TagExamples]
    track_ids: Ints
    rows: Ints
    evidence: Ints
    """(tags, n)"""


def sample_background(db: Connection) -> Background:
    """Draw the sample of labeled tracks."""
    bits = dict.fromkeys(sorted(tag_queries.sample_labeled_tracks(db, _MAX_BACKGROUND_TRACKS)), 0)
    for track_id, facet in tag_queries.get_track_facets(db, bits):
        bits[track_id] |= _FACET_BITS[facet]
    return Background(np.array(list(bits), np.int64), np.array(list(bits.values()), np.int64))


def gather_examples(
    db: Connection, index: VectorIndex, background: Background, key: str
) -> TagExamples:
    """Return the examples of the tag `key`, with negatives from `background`."""
    revision, table = tag_queries.get_tag_revision(db, key), index.table
    positives, rejections = (
        tag_queries.get_examples(db, key, answer, _MAX_EXAMPLES_PER_ANSWER)
        for answer in (True, False)
    )
    is_truncated = max(len(positives), len(rejections)) == _MAX_EXAMPLES_PER_ANSWER
    rows = index.find_live_rows([track_id for track_id, _ in positives])
    non_music_ids = set(table.tracks[rows[table.kinds[rows] != 0]].tolist())
    if is_music := 2 * len(non_music_ids) <= len(rows):
        positives = [pair for pair in positives if pair[0] not in non_music_ids]
    facet_bits = sum({_FACET_BITS[facet] for _, facet in positives})
    implied_ids = background.track_ids[background.facet_bits & facet_bits > 0]
    answers = {track_id: 0 for track_id, _ in rejections} | {
        track_id: 1 for track_id, _ in positives
    }
    if is_truncated:
        answers |= tag_queries.get_answers(db, key, implied_ids.tolist())
    needs_unlabeled = len(implied_ids) < len(answers) + MIN_NEGATIVES
    unlabeled_ids = table.tracks[index.sample_rows(_MAX_UNLABELED_TRACKS * needs_unlabeled)]
    evidence = [
        np.full(len(unlabeled_ids), Evidence.UNKNOWN),
        np.full(len(implied_ids), Evidence.IMPLIED),
        np.where(list(answers.values()), Evidence.POSITIVE, Evidence.REJECTED),
    ]
    track_ids = np.concatenate([unlabeled_ids, implied_ids, np.array(list(answers), np.int64)])
    return TagExamples(key, revision, is_music, track_ids, np.concatenate(evidence))


def batch_examples(index: VectorIndex, tags: Iterable[TagExamples]) -> Iterator[ExampleBatch]:
    """Group `tags` so that they share matrix products, without the matrices growing large."""
    group: list[TagExamples] = []
    track_ids = np.empty(0, np.int64)
    for tag in tags:
        union = np.union1d(track_ids, tag.track_ids)
        is_full = len(union) * (len(group) + 1) > _MAX_BATCH_CELLS or len(group) == _MAX_BATCH_TAGS
        if group and is_full:
            yield _create_batch(index, group, track_ids)
            group, union = [], np.unique(tag.track_ids)
        group.append(tag)
        track_ids = union
    if group:
        yield _create_batch(index, group, track_ids)


def _create_batch(index: VectorIndex, tags: list[TagExamples], track_ids: Ints) -> ExampleBatch:
    evidence = np.zeros((len(tags), len(track_ids)), np.int8)
    for tag_evidence, tag in zip(evidence, tags, strict=True):
        tag_evidence[track_ids.searchsorted(tag.track_ids)] = tag.evidence
    is_live = (rows := index.find_rows(track_ids)) >= 0
    return ExampleBatch(tags, track_ids[is_live], rows[is_live], evidence[:, is_live])
