"""The forest, delta, tombstones and filters, on a database large enough to have a forest."""

import os
from dataclasses import replace

import numpy as np
import pytest

from timbrel.formats.user_events import Label, create_label_event
from timbrel.index import forest
from timbrel.index.derived_files import MIN_FOREST_ROWS, SavedIndex, load_index
from timbrel.index.relevance import RelevanceConfig, sample_relevant_tracks
from timbrel.learning.search_space import ViewPart, fit_space
from timbrel.pipeline.excerpts import Coverage
from timbrel.pipeline.extractors import ExtractorResult, TrackAnalysis
from timbrel.pipeline.model_file import Model, find_starter_model
from timbrel.pipeline.recipe import find_recipe
from timbrel.search.executor import SearchExecutor
from timbrel.search.rankings import CombinedRanking, SimilarityRanking
from timbrel.search.tag_ranking import TagRanking, TagTerm, TermGroup
from timbrel.storage.analysis import analysis_results, stored_models
from timbrel.storage.catalog import filter_clauses, tag_queries
from timbrel.storage.catalog.filter_clauses import SqlFilter
from timbrel.storage.database.connections import Database
from timbrel.storage.user_data import changes
from timbrel.tagging.building import BuildSettings, compact_index, refit_tags
from timbrel.tagging.snapshot import load_snapshot
from timbrel.tagging.tag_scorer import TagScorer
from timbrel.tagging.vocabulary import Vocabulary

FOREST_SIZE = MIN_FOREST_ROWS + 1000
RNG = np.random.default_rng(0)
CLUSTER_IDS = RNG.integers(300, size=FOREST_SIZE + 500)
VECTORS = (
    RNG.normal(size=(300, 64))[CLUSTER_IDS] + RNG.normal(size=(len(CLUSTER_IDS), 64))
).astype(np.float32)


def add_tracks(database, model, indices):
    with database.write() as db:
        for index in indices:
            db.execute(
                "INSERT INTO recordings (id, partial_hash, start) VALUES (?, ?, 0)",
                (index + 1, RNG.bytes(8)),
            )
            db.execute(
                """INSERT INTO tracks (id, recording, folder, path, stat_signature, sheets, year)
                VALUES (?1, ?1, 1, ?2, 0, 0, ?3)""",
                (index + 1, os.fsencode(f"/m/{index}"), int(CLUSTER_IDS[index])),
            )
            db.execute(
                "INSERT INTO credits VALUES (?1, 1, ?2, ?2)", (index + 1, f"artist{index // 4}")
            )
            analysis = TrackAnalysis(
                {model.keys[0]: ExtractorResult(VECTORS[index])}, Coverage.WHOLE, "pyav 1"
            )
            analysis_results.store_analysis(db, index + 1, analysis)


@pytest.fixture(scope="module")
def built_index(tmp_path_factory, registry):
    """The database, its index (forest, delta and tombstones), build settings and `SavedIndex`."""
    directory = tmp_path_factory.mktemp("state")
    database = Database(directory / "library.sqlite")
    recipe = find_recipe("no-encoding", {}, registry)
    space = fit_space(
        VECTORS[:2000], np.empty((0, 2, 64)), [ViewPart(64, 1, False)], allow_anchors=False
    )
    model = Model.build(recipe, find_starter_model(recipe).load_views(registry), space, 1)
    with database.write() as db:
        stored_models.set_serving_model(db, stored_models.add_model(db, model), model.keys)
    add_tracks(database, model, range(FOREST_SIZE))
    settings = BuildSettings(database.path, directory, [], RelevanceConfig(), {}, True)
    generation = compact_index(None, settings, SavedIndex(1))
    add_tracks(database, model, range(FOREST_SIZE, FOREST_SIZE + 500))
    with database.write() as db:
        db.execute("UPDATE tracks SET state = 'deleted' WHERE id % 20 = 0")
    yield (
        database,
        load_index(database.db, directory, generation, with_forest=True),
        settings,
        generation,
    )
    database.close()


def compute_recall(page_pairs):
    """Return the mean recall@10 of `page_pairs`, which are (actual, expected) track IDs."""
    return np.mean([len(set(actual) & set(expected)) / 10 for actual, expected in page_pairs])


def search_exactly(index, ranking, is_allowed=True):
    """Return the IDs of the top 10 live tracks under `ranking`, by scoring every row."""
    keys = np.where(index.get_live_mask() & is_allowed, ranking.compute_keys(slice(None)), -np.inf)
    return index.table.tracks[np.argsort(-keys)[:10]].tolist()


@pytest.mark.parametrize("as_row", [True, False])
def test_recall_against_exact_search(built_index, as_row):
    index = built_index[1]
    assert index.forest.size == FOREST_SIZE
    executor, track_ids, hit_count = SearchExecutor(index), [], 0
    for row in range(0, FOREST_SIZE + 500, 100):
        seed = index.table.points[row : row + 1]
        ranking = SimilarityRanking(index, seed, row=row if as_row else None)
        track_ids += (page := executor.find_top_k(ranking, 10).tracks.tolist())
        hit_count += len(set(page) & set(search_exactly(index, ranking)))
    assert hit_count / len(track_ids) >= 0.95
    assert max(track_ids) > FOREST_SIZE
    assert all(track % 20 for track in track_ids)


@pytest.mark.parametrize("years", [(7, 7), (100, 130), (100, 170), (0, 250), (10, 300), (999, 999)])
def test_any_filter_gives_a_full_page_of_the_nearest(built_index, years):
    database, index, *_ = built_index
    sql_filter = SqlFilter(database.db, [filter_clauses.match_ranges("year", [years])])
    year = CLUSTER_IDS[index.table.tracks - 1]
    is_allowed = (years[0] <= year) & (year <= years[1])

    def generate_page_pairs(searched_index):
        for row in range(30):
            ranking = SimilarityRanking(searched_index, index.table.points[row, None], row=row)
            actual = (
                SearchExecutor(searched_index, sql_filter).find_top_k(ranking, 10).tracks.tolist()
            )
            yield actual, search_exactly(index, ranking, is_allowed) if is_allowed.any() else []

    assert all(
        actual == expected for actual, expected in generate_page_pairs(replace(index, forest=None))
    )
    assert all(len(actual) == len(expected) for actual, expected in generate_page_pairs(index))
    assert not is_allowed.any() or compute_recall(generate_page_pairs(index)) >= 0.95


@pytest.fixture(scope="module")
def tag_snapshot(built_index):
    """A snapshot from `refit_tags`, with bounds for the forest's rows but not for the delta."""
    database, index, settings, generation = built_index
    with database.write() as db:
        for cluster, tag in enumerate(["a", "b", "c"]):
            members = np.flatnonzero(cluster == CLUSTER_IDS % 10).tolist()
            events = [
                create_label_event(Label(tag, index % 9 > 0), member + 1, b"")
                for index, member in enumerate(members[::7])
            ]
            changes.record_events(db, events)
    file_name = refit_tags(None, settings, generation, None, False)
    snapshot = load_snapshot(settings.directory, file_name, index, Vocabulary(index.model, {}))
    assert [len(scored_tag.bounds) for scored_tag in snapshot.common.values()] == [FOREST_SIZE] * 3
    return snapshot.with_index(index)


def create_ranking(db, snapshot, query):
    """Return the ranking for `query`: space-separated tags, with "|" between alternatives."""
    groups = []
    for word in query.split():
        keys, is_positive = word.removeprefix("-").split("|"), not word.startswith("-")
        terms = [TagTerm(key, key, TagScorer(db, snapshot, key), is_positive) for key in keys]
        groups.append(TermGroup(terms, 1 if is_positive else 2))
    return TagRanking(groups)


@pytest.mark.parametrize("query", ["a", "-a", "a b", "a -b", "-a -b c", "a|b -c"])
@pytest.mark.parametrize("with_seed", [False, True])
def test_bounds_give_the_exact_page(built_index, tag_snapshot, query, with_seed):
    database, index, *_ = built_index
    ranking = create_ranking(database.db, tag_snapshot, query)
    if with_seed:
        seeds = [SimilarityRanking(index, index.table.points[row, None]) for row in range(30)]
        combined_rankings = [CombinedRanking(seed_ranking, ranking) for seed_ranking in seeds]
        assert (
            compute_recall(
                (
                    SearchExecutor(index).find_top_k(combined, 10).tracks,
                    search_exactly(index, combined),
                )
                for combined in combined_rankings
            )
            >= 0.95
        )
        index = replace(index, forest=None)
        ranking = CombinedRanking(SimilarityRanking(index, index.table.points[:1]), ranking)
    assert (ranking.upper_bounds >= ranking.compute_keys(slice(None))).all()
    assert SearchExecutor(index).find_top_k(ranking, 10).tracks.tolist() == search_exactly(
        index, ranking
    )


def test_explanations_report_the_given_labels(built_index, tag_snapshot):
    database, index, *_ = built_index
    rows = np.flatnonzero(index.get_live_mask())
    explanations = create_ranking(database.db, tag_snapshot, "a").explain_rows(rows)
    pairs = zip(index.table.tracks[rows].tolist(), explanations, strict=True)
    given_probabilities = {
        track: term["probability"] for track, (term,) in pairs if term["source"] == "given"
    }
    assert given_probabilities == {
        track_id: value
        for track_id, value in tag_queries.get_answers(database.db, "a").items()
        if track_id % 20
    }


def test_sources_of_relevance(built_index, tmp_path):
    database = built_index[0]
    (tmp_path / "a.m3u").write_text("/m/1\n/m/50\n/m/absent\n")
    (tmp_path / "b.M3U8").write_text("50\n90\n")
    ids, relevant = sample_relevant_tracks(
        database.db, RelevanceConfig("playlists", str(tmp_path)), [b"/m"]
    )
    assert (ids, relevant.tolist()) == ([2, 51, 91], [[1, 1, 0], [1, 1, 1], [0, 1, 1]])

    rows = [f"fan {n // 2},Artist {n},20" for n in range(8)]
    (tmp_path / "plays.csv").write_text("\n".join(["user,artist,plays", *rows]))
    for relevance, size in (
        (RelevanceConfig("plays", str(tmp_path / "plays.csv")), 8),
        (RelevanceConfig(), 4),
    ):
        ids, relevant = sample_relevant_tracks(database.db, relevance, [])
        groups = (np.array(ids) - 1) // size
        assert len(ids) >= 31
        assert np.array_equal(relevant, groups[:, None] == groups)


def test_a_miscompiled_annoy_is_detected(monkeypatch):
    class SingleNeighborIndex(forest.AnnoyIndex):
        def get_nns_by_vector(self, *arguments):
            return super().get_nns_by_vector(*arguments)[:1]

    assert forest.check_annoy()
    monkeypatch.setattr(forest, "AnnoyIndex", SingleNeighborIndex)
    assert not forest.check_annoy()
