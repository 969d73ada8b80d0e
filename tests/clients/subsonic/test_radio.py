"""Repeated calls of getSimilarSongs, with which apps extend their queue."""

import time

from timbrel_client.subsonic.radio_history import RadioHistory

from .stand_in import SEED_ID
from .support import get_titles


def test_repeated_requests_return_new_songs_to_each_user(bridge, ranking):
    assert bridge.get_similar_titles(SEED_ID, 4) == ranking[:4]
    assert bridge.get_similar_titles(SEED_ID, 0) == []
    fields = bridge.get_validated("getSimilarSongs2", id=SEED_ID, count=4)
    assert get_titles(fields["similarSongs2"]["song"]) == ranking[4:8]
    assert bridge.get_nearest_titles(SEED_ID, 4) == ranking[:4]
    assert bridge.get_similar_titles(SEED_ID, 4, u="bob") == ranking[:4]
    # Recent songs fill the response only after all others.
    assert bridge.get_similar_titles(SEED_ID, 25) == ranking[8:] + ranking[:4]

    queue = ["Piano No. 1"]
    for _ in range(4):  # as in continuous play, where the last song is the next seed
        queue += bridge.get_similar_titles(f"song {queue[-1]}", 3, u="cat")
    assert len(set(queue)) == 13


def test_the_history_is_limited_by_size_and_expires(monkeypatch):
    history = RadioHistory()
    for start in range(0, 600, 50):
        history.add_response(range(start, start + 50), library_size=100_000)
    assert history.get_recent_ids() == set(range(100, 600))
    history.add_response(range(600, 610), library_size=130)
    assert history.get_recent_ids() == set(range(550, 610))
    history.add_response(range(20), library_size=30)
    assert history.get_recent_ids() == set(range(20))
    now = time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now + 5 * 3600)
    assert history.get_recent_ids() == set(range(20))
    monkeypatch.setattr(time, "monotonic", lambda: now + 7 * 3600)
    assert history.get_recent_ids() == set()
