"""Finding the best tracks under any ranking and any filter."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from timbrel.common.arrays import Floats, Ints
from timbrel.index.vector_index import VectorIndex
from timbrel.learning.linear_algebra import argsort_top_k
from timbrel.protocol import KINDS, Kind
from timbrel.search.rankings import Ranking
from timbrel.storage.catalog.filter_clauses import SqlFilter

_MAX_PREFILTER_SELECTIVITY = {False: 0.03, True: 0.06}
"""A filter that passes a smaller share is applied first. The key is `Ranking.is_approximate`."""
_MIN_FOREST_SELECTIVITY = 0.9
_SELECTIVITY_SAMPLE_SIZE = 64
_MAX_POSTFILTER_ROWS = 30_000
_WIDTH_GROWTH_FACTOR = 4
_MAX_EXCLUSIONS_TO_LOOP = 8


class Hits(NamedTuple):
    """Ranked tracks, best first."""

    tracks: Ints
    rows: Ints
    keys: Floats
    scores: Floats


@dataclass(frozen=True)
class SearchExecutor:
    """Searches the tracks of `index` that pass `sql_filter`, less `excluded_ids`, of `kinds`."""

    index: VectorIndex
    sql_filter: SqlFilter | None = None
    excluded_ids: Sequence[int] = ()
    kinds: Collection[Kind] = KINDS

    def find_top_k(self, ranking: Ranking, count: int) -> Hits:
        """Return the best `count` tracks under `ranking`, or all that there are."""
        max_width, width = self.index.size, 2 * count + len(self.excluded_ids) + 2
        selectivity = 1.0
        if self.sql_filter:
            sample = self.index.table.tracks[:: max_width // _SELECTIVITY_SAMPLE_SIZE + 1]
            selectivity = len(self.filter_tracks(sample.tolist())) / max(1, len(sample))
            if selectivity < _MAX_PREFILTER_SELECTIVITY[ranking.is_approximate]:
                return self._scan_all_rows(ranking, count)
            max_width = min(max_width, _MAX_POSTFILTER_ROWS)
            width = round(max(1, 0.75 / selectivity) * width)
        # A filter may exclude all near neighbors, and the forest's recall falls with distance.
        use_forest = selectivity >= _MIN_FOREST_SELECTIVITY
        while width < max_width:
            if ranking.is_approximate and not use_forest:
                shortlist = np.asarray(ranking.shortlist_rows(slice(None), width))
                rows, bound = self.rank_rows(ranking, shortlist, width).rows, -np.inf
            else:
                rows, bound = ranking.find_candidates(width)
            required_count = 3 * count if ranking.is_approximate and use_forest else count
            if self.sql_filter:
                live_rows = rows[self.index.get_live_mask(rows)]
                rows = self.filter_tracks(self.index.table.tracks[live_rows].tolist())
            hits = self.rank_rows(ranking, rows, required_count)
            if len(hits.rows) == required_count and hits.keys[count - 1] >= bound:
                return Hits(*(column[:count] for column in hits))
            use_forest, width = False, width * _WIDTH_GROWTH_FACTOR
        return self._scan_all_rows(ranking, count)

    def find_top_k_of_each(self, rankings: Sequence[Ranking], count: int) -> Hits:
        """Return `count` tracks, best first, of which each of `rankings` chose an equal share."""
        pages = [self.find_top_k(ranking, count) for ranking in rankings]
        if len(pages) == 1:
            return pages[0]
        merged = Hits(*map(np.concatenate, zip(*pages, strict=True)))
        ranks = np.concatenate([np.arange(len(page.rows)) for page in pages])
        interleaved = np.argsort(ranks, kind="stable")
        first_occurrences = np.sort(np.unique(merged.rows[interleaved], return_index=True)[1])
        chosen = interleaved[first_occurrences[:count]]
        return Hits(*(column[chosen[np.argsort(-merged.scores[chosen])]] for column in merged))

    def rank_rows(self, ranking: Ranking, rows: Ints, count: int) -> Hits:
        """Return the best `count` of `rows`, without applying `sql_filter`."""
        rows = self.filter_rows(rows)
        # Gathering many rows copies them, which costs more than ranking all.
        is_dense = len(rows) > self.index.size // 4
        keys = ranking.compute_keys(slice(None))[rows] if is_dense else ranking.compute_keys(rows)
        order = argsort_top_k(keys, count)
        order = order[keys[order] > -np.inf]
        rows, keys = rows[order], keys[order]
        return Hits(self.index.table.tracks[rows], rows, keys, ranking.to_scores(keys))

    def filter_tracks(self, track_ids: Sequence[int]) -> Ints:
        """Return the rows of those of `track_ids` that pass `sql_filter`."""
        passed_ids = self.sql_filter.filter_tracks(track_ids) if self.sql_filter else track_ids
        return self.index.find_live_rows(passed_ids)

    def find_all_rows(self) -> Ints:
        """Return the rows of all tracks that may be returned."""
        if not self.sql_filter:
            return self.filter_rows(np.arange(self.index.size))
        track_ids = self.sql_filter.find_all_matches()
        return self.filter_rows(np.sort(self.index.find_live_rows(track_ids)))

    def filter_rows(self, rows: Ints) -> Ints:
        """Return those of `rows` that are live, of `kinds`, and not in `excluded_ids`."""
        mask, track_ids = self.index.get_live_mask(rows, self.kinds), self.index.table.tracks[rows]
        if len(self.excluded_ids) > _MAX_EXCLUSIONS_TO_LOOP:
            mask &= ~np.isin(track_ids, self.excluded_ids)
        else:
            for track_id in self.excluded_ids:
                mask &= track_ids != track_id
        return np.asarray(rows[mask])

    def _scan_all_rows(self, ranking: Ranking, count: int) -> Hits:
        shortlist = ranking.shortlist_rows(self.find_all_rows(), count)
        return self.rank_rows(ranking, np.asarray(shortlist), count)
