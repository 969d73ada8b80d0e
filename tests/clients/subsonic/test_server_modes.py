"""The bridge in front of the stand-in server's modes for Navidrome, gonic and LMS."""

from itertools import count

import pytest

from .server_modes import GonicServer, LmsServer, NavidromeServer
from .stand_in import SEED_ID
from .support import get_titles, run_bridge


@pytest.mark.parametrize("server_class", [NavidromeServer, GonicServer, LmsServer])
def test_every_type_of_id_is_a_seed(server_class, shared_daemon, tracks_by_title):
    user_names = (f"user{number}" for number in count())  # a new user has no radio history
    with (
        server_class(tracks_by_title.values()) as server,
        run_bridge(server.url, shared_daemon) as bridge,
    ):
        # Where IDs are numbered, this song's numbers also belong to unrelated items.
        seed_song = server.songs[-1]
        for field in ("id", "parent", "albumId", "artistId"):
            seed_id = seed_song[field]
            titles = [song["title"] for song in server.songs if song[field] == seed_id]
            seed_track_ids = [tracks_by_title[title]["id"] for title in titles]
            expected = get_titles(shared_daemon.client.similar(seed_track_ids, 3))
            assert bridge.get_similar_titles(seed_id, 3, u=next(user_names)) == expected, field
            fields = bridge.get_validated(
                "getSimilarSongs2", id=seed_id, count=3, u=next(user_names)
            )
            assert get_titles(fields["similarSongs2"]["song"]) == expected, field

        info = bridge.get_validated("getArtistInfo2", id=seed_song["artistId"], count=2)
        expected_artists = shared_daemon.client.artists([{"artist": seed_song["artist"]}], 2)
        names = [artist["name"] for artist in info["artistInfo2"]["similarArtist"]]
        assert names == [artist["artist"] for artist in expected_artists]
        info = bridge.get_validated("getArtistInfo", id=seed_song["parent"], count=2)
        directory_ids = {artist["id"] for artist in info["artistInfo"]["similarArtist"]}
        top_ids = {directory["id"] for directory in server.list_top_directories(server.songs)}
        assert len(directory_ids & top_ids) == 2

        assert bridge.get_similar_titles("pl-1") == ["Server's"]
        for song_id in ("pl-1", seed_song["albumId"]):
            assert bridge.get_validated("getSonicSimilarTracks", id=song_id)["error"]["code"] == 70


def test_navidrome_clients_share_a_complete_catalog(shared_daemon, tracks_by_title, ranking):
    with (
        NavidromeServer(tracks_by_title.values()) as server,
        run_bridge(server.url, shared_daemon) as bridge,
    ):
        songs_by_title = {song["title"]: song for song in server.songs}
        songs_by_title[ranking[0]]["title"] += " (Live (1999))"
        songs_by_title[ranking[1]]["duration"] *= 3
        expected = [f"{ranking[0]} (Live (1999))", ranking[1]]
        for client_name, has_duration in [("SubMusic", False), ("DSub", True)]:
            fields = bridge.get_validated(
                "getSonicSimilarTracks", id=SEED_ID, count=2, c=client_name
            )
            assert get_titles(fields["sonicMatch"]) == expected
            assert ("duration" in fields["sonicMatch"][0]["entry"]) == has_duration
        assert bridge.read_log().count("songs match") == 1
        assert "30 songs match: 0 by path and 30 by tags" in bridge.read_log()

        server.real_path_clients.add("timbrel")
        assert bridge.get_nearest_titles(SEED_ID, 2, u="bob", post=True) == expected
        assert "30 songs match: 30 by path and 0 by tags" in bridge.read_log()
