"""Turning a request into a query plan."""

from typing import NamedTuple

import numpy as np

from timbrel.common.arrays import Floats
from timbrel.common.errors import RequestError
from timbrel.learning.linear_algebra import normalize_rows
from timbrel.search.executor import SearchExecutor
from timbrel.search.filter_parser import parse_filter
from timbrel.search.rankings import (
    CombinedRanking,
    FixedRanking,
    Ranking,
    SimilarityRanking,
    cluster_seeds,
)
from timbrel.search.request_types import QueryRequest
from timbrel.search.search_context import Reply, SearchContext
from timbrel.search.seed_resolver import ResolvedSeeds
from timbrel.search.tag_ranking import TagRanking
from timbrel.search.term_resolver import ResolvedQuery
from timbrel.search.text_query import TextQuery
from timbrel.storage.catalog import track_facts


class QueryPlan(NamedTuple):
    """How to rank, and which tracks may be returned."""

    rankings: list[Ranking]
    """One for each cluster of similar seeds."""
    executor: SearchExecutor
    seed_track_ids: list[int]
    tag_ranking: TagRanking | None


class QueryPlanner:
    """Validates a request at once, and leaves the analysis of seeds to `create_plan`."""

    def __init__(self, context: SearchContext, request: QueryRequest) -> None:
        if not request.seeds and request.query is None:
            raise RequestError("bad_request", "the request needs `seeds` or a `query`")
        self._context, text_query = context, None
        self.reply_fields: Reply = {}
        """What the reply says about the query's text."""
        if request.query is not None:
            text_query = TextQuery(context, request.query, has_seeds=bool(request.seeds))
            self.reply_fields["interpretation"] = text_query.serialize_interpretation()
        self._query = query = ResolvedQuery(context, text_query)
        self._filter = parse_filter(context, request.filter, query.tempo_range, resolve_tags=True)
        self._seeds = ResolvedSeeds(context, request.seeds, query.seeds)
        self._unlike = ResolvedSeeds(context, request.unlike, query.unlike)
        self.needs_analysis = bool(self._seeds.unanalyzed or self._unlike.unanalyzed)

    def create_plan(self, *, separate_seeds: bool = True) -> QueryPlan:
        """Return the plan. With `separate_seeds`, dissimilar seeds each get a ranking."""
        context, seeds, tag_ranking = self._context, self._seeds, self._query.ranking
        points, unlike_points = seeds.compute_points(), self._unlike.compute_points()
        similarities = []
        if len(points):
            is_clustered = separate_seeds and len(points) > 1
            clusters = cluster_seeds(context.index, points) if is_clustered else [slice(None)]
            similarities = [
                SimilarityRanking(context.index, points[members], unlike_points, seeds.row)
                for members in clusters
            ]
        rankings: list[Ranking] = [
            CombinedRanking(ranking, tag_ranking) if tag_ranking else ranking
            for ranking in similarities
        ] or [self._create_seedless_ranking(unlike_points)]
        executor = self._filter.create_executor(
            context,
            seeds.track_ids + self._unlike.track_ids,
            music_only=seeds.is_music and (tag_ranking is None or tag_ranking.is_music),
        )
        return QueryPlan(rankings, executor, seeds.track_ids, tag_ranking)

    def _create_seedless_ranking(self, unlike_points: Floats) -> Ranking:
        """Rank by the query's terms or else its tempo, and by distance from `unlike_points`."""
        query, index = self._query, self._context.index
        ranking: Ranking | None = query.ranking
        if ranking is None and query.tempo_range:
            ranking = _create_tempo_ranking(self._context, query.tempo_range)
        if ranking and not len(unlike_points):
            return ranking
        if not len(unlike_points):
            raise RequestError("not_ready", "no track that the query names is indexed yet")
        cosines = (index.table.points @ normalize_rows(unlike_points).T).max(axis=1)
        scores = 1 - cosines.clip(0, 1)
        if ranking:
            scores *= ranking.to_scores(ranking.compute_keys(slice(None)))
        return FixedRanking(index.size, rows := np.flatnonzero(scores > 0), scores[rows])


def _create_tempo_ranking(context: SearchContext, tempo_range: tuple[float, float]) -> Ranking:
    """Rank by nearness to the middle of `tempo_range`, or to its half or double."""
    track_ids, tempos = track_facts.get_fact_values(context.db, "bpm")
    rows = context.index.find_rows(track_ids)
    octaves = np.log2(np.array(tempos, np.float32) / max(1, sum(tempo_range) / 2))[rows >= 0]
    scores = 1 / (1 + 4 * np.abs(octaves - np.rint(octaves)) + 0.1 * np.abs(octaves))
    return FixedRanking(context.index.size, rows[rows >= 0], scores)
