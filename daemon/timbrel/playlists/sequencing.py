"""Ordering the tracks that are nearest to a plan's seeds so that each follows from the last."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from timbrel.common.arrays import Floats
from timbrel.common.musical_keys import get_compatible_keys
from timbrel.playlists.song_deduplication import SongDeduplicator
from timbrel.search.executor import SearchExecutor
from timbrel.search.planner import QueryPlan
from timbrel.search.rankings import Ranking
from timbrel.storage.catalog.track_queries import Track, fetch_tracks, get_artist_keys
from timbrel.storage.database import Connection

_CHOICE_COUNT = 12
"""Each track is one of the best few that are left, so a playlist cannot drift from its seeds."""
_RANK_PENALTY = 0.02
"""The cost of skipping one better candidate, in cosine with the previous track."""
_MAX_LOOKAHEAD = 5000
_MAX_RUN_LENGTH = 3
"""The number of consecutive tracks for one of several dissimilar seeds."""
_MAX_TEMPO_STEP = 0.04
_VARIATION_POOL_FACTOR = 3


class SequencingOptions(NamedTuple):
    """How a playlist is ordered."""

    vary_artists: bool = True
    dj: bool = False
    """Whether each step keeps to a near tempo and a compatible key."""
    random_seed: int | None = None
    """If given, tracks are drawn from more of the near ones, in place of taking the nearest."""


class _Candidate(NamedTuple):
    track: Track
    row: int
    artist_keys: list[str]

    @property
    def main_artist(self) -> str | None:
        return self.artist_keys[0] if self.artist_keys else None


def sequence_playlist(
    db: Connection,
    plan: QueryPlan,
    played_ids: Sequence[int],
    expected_count: int,
    options: SequencingOptions,
) -> Iterator[Track]:
    """Yield scored tracks to follow `played_ids`, from each ranking of `plan` in turn.

    The caller will take about `expected_count` of them.
    """
    played, index = fetch_tracks(db, played_ids), plan.executor.index
    quota = math.ceil(expected_count / len(plan.rankings))
    # Each source has its own deduplicator: what one has only read ahead stays open to the others.
    sources = (
        _iter_candidates(db, plan.executor, ranking, played, quota + len(played_ids), options)
        for ranking in plan.rankings
    )
    queues = [_CandidateQueue(source, quota, options) for source in sources]
    deduplicator, previous = SongDeduplicator(db, played), None
    for track in played[-1:]:
        previous = _Candidate(track, int(index.find_rows([track["id"]])[0]), get_artist_keys(track))
    run_length = max(1, min(_MAX_RUN_LENGTH, quota // 3))
    # A radio asks for one track at a time, and its history may always be of the same length.
    is_radio = expected_count <= len(queues)
    turn = sum(played_ids) if is_radio else run_length * (len(played_ids) // run_length)
    last_queue = queues[0] if len(queues) == 1 else None
    while queues:
        queue = queues[turn // run_length % len(queues)]
        # Closeness to another seed's track would draw this seed's share away from it.
        chosen = queue.pop_next(previous, index.table.points if queue is last_queue else None)
        if chosen is None:
            queues.remove(queue)
        elif deduplicator.add_if_new(chosen.track):
            yield chosen.track
            previous, last_queue, turn = chosen, queue, turn + 1


class _CandidateQueue:
    """One ranking's candidates, of which as few as possible are read ahead."""

    def __init__(
        self, source: Iterator[_Candidate], quota: int, options: SequencingOptions
    ) -> None:
        self._source, self._remaining_count, self._options = source, quota, options
        self._buffer: list[_Candidate] = []
        self._artist_counts: Counter[str | None] = Counter()

    def pop_next(self, previous: _Candidate | None, points: Floats | None) -> _Candidate | None:
        """Remove and return the track to follow `previous`, near it in `points` if given."""
        while len(self._buffer) < _CHOICE_COUNT and self._read_ahead():
            pass
        if not self._buffer:
            return None
        choices = self._buffer[:_CHOICE_COUNT]
        if self._options.dj:
            choices = self._find_mixable(previous)
        elif self._options.vary_artists:
            choices = self._find_other_artists(previous)
        merits = -_RANK_PENALTY * np.arange(len(choices))
        if points is not None and previous and previous.row >= 0:
            merits += points[[choice.row for choice in choices]] @ points[previous.row]
        self._buffer.remove(chosen := choices[int(merits.argmax())])
        self._artist_counts -= Counter([chosen.main_artist])
        self._remaining_count = max(1, self._remaining_count - 1)
        return chosen

    def _read_ahead(self) -> bool:
        candidate = next(self._source, None) if len(self._buffer) < _MAX_LOOKAHEAD else None
        if candidate is not None:
            self._buffer.append(candidate)
            self._artist_counts[candidate.main_artist] += 1
        return candidate is not None

    def _find_mixable(self, previous: _Candidate | None) -> list[_Candidate]:
        """Return the best few that a DJ could mix after `previous`, or else the closest one."""

        def get_cost(candidate: _Candidate) -> float:
            return _compute_mix_cost(previous.track if previous else {}, candidate.track)

        mixable = [candidate for candidate in self._buffer if not get_cost(candidate)]
        while len(mixable) < 3 and self._read_ahead():
            mixable += [candidate for candidate in self._buffer[-1:] if not get_cost(candidate)]
        by_others = [
            candidate for candidate in mixable if not _has_same_artist(previous, candidate)
        ]
        best = (by_others if self._options.vary_artists else []) or mixable
        return best[:3] or [min(self._buffer, key=get_cost)]

    def _find_other_artists(self, previous: _Candidate | None) -> list[_Candidate]:
        """Return the best candidates that keep artists apart, both now and later."""
        # Look far enough ahead to know whether other artists are running out.
        required_count = min(self._remaining_count, 10 * _CHOICE_COUNT)
        while self._count_spacer_tracks() <= required_count and self._read_ahead():
            pass
        commonest, buffer = self._find_commonest_artist(), self._buffer
        fitting = (candidate for candidate in buffer if not _has_same_artist(previous, candidate))
        is_scarce = 2 * self._count_spacer_tracks() < min(self._remaining_count, len(buffer))
        if is_scarce and commonest and commonest not in (previous.artist_keys if previous else ()):
            fitting = (candidate for candidate in buffer if candidate.main_artist == commonest)
        top_rows = {candidate.row for candidate in buffer[:_CHOICE_COUNT]}
        choices = list(islice(fitting, _CHOICE_COUNT))
        return [c for c in choices if c.row in top_rows] or choices[:1] or buffer[:_CHOICE_COUNT]

    def _find_commonest_artist(self) -> str | None:
        counts = self._artist_counts
        return max(filter(None, counts), key=counts.__getitem__, default=None)

    def _count_spacer_tracks(self) -> int:
        """Return the number of tracks that could go between those of the commonest artist."""
        commonest = self._find_commonest_artist()
        return self._artist_counts.total() - (self._artist_counts[commonest] if commonest else 0)


def _has_same_artist(previous: _Candidate | None, candidate: _Candidate) -> bool:
    return previous is not None and not set(previous.artist_keys).isdisjoint(candidate.artist_keys)


def _compute_mix_cost(first: Track, second: Track) -> float:
    """Return 0 if a DJ could mix `second` after `first`, and more the harder that would be."""
    if not (second.get("bpm") and second.get("camelot")):
        return 10.0
    tempo_step = abs(second["bpm"] / (first.get("bpm") or second["bpm"]) - 1)
    is_in_key = second["camelot"] in get_compatible_keys(first.get("camelot") or second["camelot"])
    return float(tempo_step * (tempo_step > _MAX_TEMPO_STEP) + 0.1 * (not is_in_key))


def _iter_candidates(
    db: Connection,
    executor: SearchExecutor,
    ranking: Ranking,
    played: list[Track],
    expected_count: int,
    options: SequencingOptions,
) -> Iterator[_Candidate]:
    """Yield tracks, best first, but none that is a version of an earlier one or of `played`."""
    pool_factor = 1 if options.random_seed is None else _VARIATION_POOL_FACTOR
    width = (expected_count + 2 * _CHOICE_COUNT) * pool_factor
    deduplicator = SongDeduplicator(db, played)
    seen_ids: set[int] = set()
    while True:
        hits = executor.find_top_k(ranking, width)
        order = np.arange(len(hits.rows))
        if options.random_seed is not None:
            noise = np.random.default_rng(options.random_seed).gumbel(size=len(order))
            order = np.argsort(order - pool_factor * max(expected_count, _CHOICE_COUNT) / 3 * noise)
        columns = (column[order].tolist() for column in (hits.tracks, hits.rows, hits.scores))
        new_hits = {hit[0]: hit for hit in zip(*columns, strict=True) if hit[0] not in seen_ids}
        seen_ids.update(new_hits)
        for track in fetch_tracks(db, new_hits):
            if deduplicator.add_if_new(track):
                _, row, score = new_hits[track["id"]]
                yield _Candidate(track | {"score": score}, row, get_artist_keys(track))
        if len(hits.rows) < width:
            return
        width *= 4
