"""Path lookups, the backlog's filters and pruning, in process."""

import os
from contextlib import closing

import pytest

from timbrel.storage.analysis import backlog
from timbrel.storage.catalog import filter_clauses, pruning, recording_copies, track_queries
from timbrel.storage.database.connections import Database


@pytest.fixture
def db(tmp_path):
    """Holds the indexed tracks 1 to 3, each with the recording and directory of that number."""
    with closing(Database(tmp_path / "library.sqlite")) as database:
        for track_id in (1, 2, 3):
            database.db.execute(
                "INSERT INTO recordings (id, partial_hash, start) VALUES (?1, ?1, 0)", (track_id,)
            )
            database.db.execute(
                """INSERT INTO tracks (id, recording, folder, path, stat_signature, sheets, probed,
                state) VALUES (?1, ?1, ?1, ?2, 0, 0, 1, 'indexed')""",
                (track_id, os.fsencode(tmp_path / f"{track_id}/song.ogg")),
            )
        yield database.db


def find_directory_tracks(db, directories):
    clause = filter_clauses.match_any_value(db, "folder", directories)
    return sorted(filter_clauses.SqlFilter(db, [clause]).find_all_matches())


def test_exact_paths_need_no_link_resolution(db, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(os.path, "realpath")
        track_ids = track_queries.find_by_paths(db, [os.fsencode(tmp_path / "2/song.ogg")])
        directory_track_ids = find_directory_tracks(db, [tmp_path / "1", tmp_path / "3"])
    assert (track_ids, directory_track_ids) == ([2], [1, 3])


def test_a_link_to_a_directory_is_resolved(db, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "2")
    assert find_directory_tracks(db, [tmp_path / "1", tmp_path / "link"]) == [1, 2]


@pytest.mark.parametrize("field", ["folder", "album", "artist", "tag", "camelot"])
def test_no_values_match_no_track(db, field):
    clause = filter_clauses.match_any_value(db, field, [])
    assert filter_clauses.SqlFilter(db, [clause]).find_all_matches() == []
    assert filter_clauses.SqlFilter(db, [clause]).filter_tracks([1, 2]) == []


def test_unfinished_recordings_are_filtered(db, tmp_path):
    backlog.mark_finished(db, [3], 99)
    path = os.fsencode(tmp_path / "2/song.ogg")
    assert sorted(backlog.find_unfinished_recordings(db, 99)) == [1, 2]
    assert backlog.find_unfinished_recordings(db, 99, directory_id=1) == [1]
    assert backlog.find_unfinished_recordings(db, 99, path=path) == [2]
    assert backlog.find_unfinished_recordings(db, 99, recording=3) == []
    assert backlog.find_unfinished_recordings(db, None, recording=3) == [3]


def test_copies_stay_linked_when_the_recording_between_them_is_pruned(db):
    recording_copies.link_copies(db, 1, 2)
    recording_copies.link_copies(db, 2, 3)
    db.execute("UPDATE tracks SET state = 'deleted' WHERE id = 2")
    pruning.execute_pruning(db, pruning.plan_pruning(db, False, True))
    assert sorted(recording_copies.get_copies(db, 1)) == [1, 3]
    assert recording_copies.find_duplicate_groups(db) == [[1, 3]]
