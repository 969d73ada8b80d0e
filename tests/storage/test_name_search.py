"""Name search with more matches than its limits, in process."""

from contextlib import closing

import pytest

from timbrel.formats.track_description import parse_metadata
from timbrel.storage.catalog import name_index
from timbrel.storage.database.connections import Database

FILLER_COUNT = 2500
LONG_ALBUM = "A very long name of an album, which lowers the rank of every track that is on it"


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    rows = [
        (f"Love song number {number}", "John Prolific", "Hits One")
        for number in range(FILLER_COUNT)
    ]
    rows += [("Love", "John Rare", LONG_ALBUM), ("Love love", "X", "Hits Two")]
    with closing(Database(tmp_path_factory.mktemp("state") / "library.sqlite")) as database:
        with database.write() as db:
            for track_id, (title, artist, album) in enumerate(rows, 1):
                path = b"/m/%d.ogg" % track_id
                db.execute(
                    """INSERT INTO tracks (id, folder, path, stat_signature, sheets, state, title,
                    album) VALUES (?, 1, ?, 0, 0, 'indexed', ?, ?)""",
                    (track_id, path, title, album),
                )
                description = parse_metadata({"title": title, "artist": artist, "album": album})
                name_index.index_names(db, track_id, path, description)
        yield database.db


def test_the_exact_title_is_first_and_the_best_rank_second(db):
    assert name_index.find_tracks(db, "love", "indexed")[:2] == [FILLER_COUNT + 1, FILLER_COUNT + 2]


def test_the_exact_title_is_found_beyond_the_ranked_matches(db, monkeypatch):
    monkeypatch.setattr(name_index, "_MAX_RANKED_MATCHES", 2100)
    assert name_index.find_tracks(db, "love", "indexed")[0] == FILLER_COUNT + 1


def test_one_prolific_name_hides_no_other(db):
    assert set(name_index.find_artists(db, "john").values()) == {"John Prolific", "John Rare"}
    assert set(name_index.find_albums(db, "hits").values()) == {"Hits One", "Hits Two"}
