"""Finding a smooth path from one track to another."""

from itertools import islice, pairwise

import numpy as np

from timbrel.common.arrays import Floats, Ints
from timbrel.index.vector_index import IndexTable
from timbrel.learning.search_space import compute_closeness
from timbrel.playlists.song_deduplication import SongDeduplicator
from timbrel.search.executor import SearchExecutor
from timbrel.search.rankings import SimilarityRanking
from timbrel.storage.catalog.track_queries import fetch_tracks
from timbrel.storage.database import Connection

_WAYPOINT_COUNT = 7
_CANDIDATES_PER_WAYPOINT = 120
_MAX_CANDIDATES = _WAYPOINT_COUNT * _CANDIDATES_PER_WAYPOINT
_MAX_PLANNED_STOPS = 40
"""A longer path is planned with this many stops, and filled in between them."""
_PROGRESS_WEIGHT = 0.5


def find_path(db: Connection, executor: SearchExecutor, start: int, end: int, count: int) -> Ints:
    """Return up to `count` rows from the row `start` to `end`, which `executor` must exclude."""
    table = executor.index.table
    fractions = np.linspace(0, 1, _WAYPOINT_COUNT, dtype=np.float32)[:, None]
    waypoints = (1 - fractions) * table.points[start] + fractions * table.points[end]
    rankings = [SimilarityRanking(executor.index, waypoint[None]) for waypoint in waypoints]
    width = max(_CANDIDATES_PER_WAYPOINT, count + count // 4)
    while True:
        nearest_rows = [executor.find_top_k(ranking, width).rows for ranking in rankings]
        # Each waypoint's best go first, so that it is the better of two copies that stays.
        rows = list(dict.fromkeys(np.stack(nearest_rows, axis=1).ravel().tolist()))
        deduplicator = SongDeduplicator(db, fetch_tracks(db, table.tracks[[start, end]].tolist()))
        rows_by_id = dict(zip(table.tracks[rows].tolist(), rows, strict=True))
        distinct_tracks = filter(deduplicator.add_if_new, fetch_tracks(db, rows_by_id))
        distinct_rows = (rows_by_id[track["id"]] for track in distinct_tracks)
        candidates = np.fromiter(islice(distinct_rows, 2 * count + _MAX_CANDIDATES), np.int64)
        has_enough = len(candidates) >= max(count, _CANDIDATES_PER_WAYPOINT // 2)
        if has_enough or len(nearest_rows[0]) < width:
            break
        width *= 4  # most of them were copies
    planned_rows = candidates[:_MAX_CANDIDATES]
    stop_count = min(count, _MAX_PLANNED_STOPS, len(planned_rows) + 2)
    stops = _plan_stops(table, start, end, planned_rows, stop_count)
    if count > len(stops):
        spare_rows = candidates[~np.isin(candidates, stops)]
        stops = _fill_segments(table.points, stops, spare_rows, count - len(stops))
    return np.array(stops)


def _plan_stops(table: IndexTable, start: int, end: int, rows: Ints, count: int) -> list[int]:
    """Return the cheapest path of `count` stops through `rows`, by dynamic programming.

    Every stop must be closer to `end` than the one before, so none can come twice. A step costs
    exponentially in its length, which favors even steps.
    """
    points, hubness = table.points, table.hubness
    to_end = compute_closeness(points[[end]] @ points[rows].T, hubness[[end]], hubness[rows])[0]
    order = np.argsort(to_end)
    rows, to_end = np.concatenate([[start], rows[order], [end]]), to_end[order]
    closeness = compute_closeness(points[rows] @ points[rows].T, hubness[rows], hubness[rows])
    step_costs = np.exp(3 - closeness).T + np.triu(np.full(closeness.shape, np.inf, np.float32))
    progress = np.concatenate([closeness[-1, :1], to_end, [0]])
    # If the ends are close, the range of targets is widened so that the stops still differ.
    last_target = to_end[-3:].mean() if len(to_end) else 0
    targets = np.linspace(min(progress[0], last_target - 1), last_target, count - 1)
    costs = np.where(rows == start, 0, np.inf)
    predecessors = []
    for target in (*targets[1:], None):
        totals = step_costs + costs
        predecessors.append(totals.argmin(axis=1))
        costs = totals.min(axis=1)
        if target is not None:
            costs += _PROGRESS_WEIGHT * (progress - target) ** 2
    reversed_path = [len(rows) - 1]
    for predecessor in reversed(predecessors):
        reversed_path.append(predecessor[reversed_path[-1]])
    return list(rows[reversed_path[::-1]].tolist())


def _fill_segments(points: Floats, stops: list[int], spare_rows: Ints, count: int) -> list[int]:
    """Insert the `count` of `spare_rows` that lie nearest a segment of `stops`, in order on it."""
    fits = points[spare_rows] @ (points[stops[:-1]] + points[stops[1:]]).T
    chosen = np.argsort(-fits.max(axis=1))[:count]
    segments = fits[chosen].argmax(axis=1)
    path = stops[:1]
    for segment, (first, second) in enumerate(pairwise(stops)):
        rows = spare_rows[chosen[segments == segment]]
        order = np.argsort(points[rows] @ (points[second] - points[first]))
        path += [*rows[order].tolist(), second]
    return path
