"""Building a user's catalog, and rebuilding it when the server's library changes."""

from support import wait_until

from .stand_in import SEED_ID


def test_songs_are_listed_by_album_if_an_empty_search_returns_nothing(server, bridge, ranking):
    empty_response = b'{"subsonic-response": {"status": "ok"}}'
    server.hooks["search3"] = lambda handler: handler.send_body(empty_response)
    assert bridge.get_similar_titles(SEED_ID) == ranking


def test_reassigned_song_ids_give_no_wrong_song(server, bridge, ranking):
    assert bridge.get_nearest_titles(SEED_ID, 4) == ranking[:4]
    songs_by_title = {song["title"]: song for song in server.songs}
    nearest, farthest = songs_by_title[ranking[0]], songs_by_title[ranking[-1]]
    nearest["id"], farthest["id"] = farthest["id"], nearest["id"]
    assert bridge.get_nearest_titles(SEED_ID, 4) == ranking[1:5]
    wait_until(lambda: bridge.get_nearest_titles(SEED_ID, 4) == ranking[:4])


def test_an_artist_added_to_the_server_becomes_a_seed(server, bridge):
    server.songs.append(
        {"id": "other", "title": "Other", "artist": "Unmatched", "artistId": "x", "albumId": "y"}
    )
    server.hidden_titles["ann"] = ["Metal No. 1", "Metal No. 2"]
    assert len(bridge.get_similar_titles(SEED_ID)) == 27
    server.hidden_titles.clear()
    parameters = {"id": "artist Metal Generator 1", "count": 1}
    wait_until(lambda: bridge.get_json("getSimilarSongs2", **parameters)["status"] == "ok")
