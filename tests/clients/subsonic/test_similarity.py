"""The similarity methods, in front of the stand-in server."""

import asyncio
import json
import re
from xml.etree import ElementTree

from client_support import run_relay
from timbrel_client import AsyncClient
from timbrel_client.subsonic.listing import list_tracks, parse_songs
from timbrel_client.subsonic.parameters import Parameters
from timbrel_client.subsonic.request_context import RequestContext
from timbrel_client.subsonic.similar_songs import find_sonic_path
from timbrel_client.subsonic.song_catalog import SongCatalog

from .stand_in import SEED_ID, convert_to_song
from .support import XMLNS, get_titles, run_bridge


def test_unmatched_songs_are_skipped_and_the_count_is_met(server, bridge, ranking):
    server.songs = [song for song in server.songs if song["title"] not in ranking[:12]]
    server.songs.append(server.songs[0] | {"id": "other", "title": "Other", "path": "other.mp3"})
    assert bridge.get_similar_titles(SEED_ID, 3) == ranking[12:15]
    assert bridge.get_nearest_titles(SEED_ID) == ranking[12:]
    assert bridge.get_nearest_titles(SEED_ID, 2**31 - 1) == ranking[12:]
    assert "18 of the server's 19 songs match: 0 by path and 18 by tags. 12 of" in bridge.read_log()
    server_songs = bridge.get_json("getSimilarSongs", id="other", post=True)["similarSongs"]["song"]
    assert get_titles(server_songs) == ["Server's"]
    assert bridge.get_validated("getSonicSimilarTracks", id="other")["error"]["code"] == 70
    assert sum(request.parameters.get("songOffset") == "0" for request in server.requests) == 1

    def get_path_titles(end_title, count):
        parameters = {"startSongId": SEED_ID, "endSongId": f"song {end_title}", "count": count}
        return get_titles(bridge.get_validated("findSonicPath", **parameters)["sonicMatch"])

    assert get_path_titles(ranking[-1], 1) == get_path_titles("Piano No. 1", 5) == ["Piano No. 1"]
    assert get_path_titles(ranking[-1], 2) == ["Piano No. 1", ranking[-1]]
    assert sorted(get_path_titles(ranking[-1], 25)) == sorted(["Piano No. 1", *ranking[12:]])
    server.hidden_titles["ann"] = get_path_titles(ranking[-1], 8)[1:-1]
    replanned = get_path_titles(ranking[-1], 8)
    assert (replanned[0], replanned[-1], len(set(replanned))) == ("Piano No. 1", ranking[-1], 8)
    assert not set(replanned) & {*server.hidden_titles["ann"], *ranking[:12]}


def test_a_user_gets_only_items_that_they_can_currently_access(server, bridge, ranking):
    server.hidden_titles = {"bob": ranking[:25], "s3cret-key": ranking[1:]}
    assert bridge.get_similar_titles(SEED_ID, 3, u="bob") == ranking[25:28]
    assert bridge.get_similar_titles(SEED_ID, 3) == ranking[:3]
    assert bridge.get_similar_titles(SEED_ID, 3, u=None, p=None, apiKey="s3cret-key") == ranking[:1]
    hidden_id = f"song {ranking[0]}"
    assert bridge.get_validated("getSimilarSongs", id=hidden_id, u="bob")["error"]["code"] == 70
    assert bridge.get_validated("getSimilarSongs", id=SEED_ID, p="wrong")["error"]["code"] == 40
    server.hidden_titles["ann"] = ranking[:2]
    assert bridge.get_nearest_titles(SEED_ID, 3) == ranking[2:5]
    accessible_names = {song["artist"] for song in server.songs if song["title"] in ranking[25:]}
    for method, field in [("getArtistInfo", "artistInfo"), ("getArtistInfo2", "artistInfo2")]:
        info = bridge.get_validated(method, id=SEED_ID, u="bob")[field]
        assert {artist["name"] for artist in info["similarArtist"]} == accessible_names
        assert all(artist["id"] == f"artist {artist['name']}" for artist in info["similarArtist"])
        assert info["biography"] == "<b>Born</b>"
    assert bridge.get_similar_titles(SEED_ID, 3, u="cat", post=True) == ranking[:3]
    form_requests = [request for request in server.requests if request.parameters.get("u") == "cat"]
    assert not any("s3cret" in request.path for request in form_requests)


def test_special_characters_survive_in_every_format(server, bridge):
    comment = '<a href="x">&amp;\n\x07\ud800é'
    for song in server.songs:
        song["comment"] = comment
    response = bridge.call_method("getSonicSimilarTracks", id=SEED_ID, count=1)
    assert response.headers["Access-Control-Allow-Origin"] == "*"
    (match,) = ElementTree.fromstring(response.body)
    assert 0 < float(match.get("similarity")) <= 1
    entry = match.find(f"{XMLNS}entry")
    assert entry.get("comment") == '<a href="x">&amp;\n\ufffd\ufffdé'
    assert [genre.get("name") for genre in entry.findall(f"{XMLNS}genres")] == ["One", "Two"]
    fields = bridge.get_validated("getSonicSimilarTracks", id=SEED_ID)
    assert fields["sonicMatch"][0]["entry"]["comment"] == comment
    jsonp = bridge.call_method("getSonicSimilarTracks", id=SEED_ID, f="jsonp", callback="load").body
    assert json.loads(jsonp.removeprefix(b"load(")[:-1])["subsonic-response"] == fields
    assert (
        b"alert" not in bridge.call_method("findSonicPath", f="jsonp", callback="alert(1);a").body
    )
    (info,) = bridge.get_xml("getArtistInfo2", id=SEED_ID, count=1)
    assert [child.tag for child in info] == [f"{XMLNS}biography", f"{XMLNS}similarArtist"]
    assert info[0].text == "<b>Born</b>"
    extensions = bridge.get_validated("getOpenSubsonicExtensions")["openSubsonicExtensions"]
    assert [extension["name"] for extension in extensions] == ["formPost", "sonicSimilarity"]
    element = bridge.get_xml("getOpenSubsonicExtensions.view")[1]
    assert (element.get("name"), element.findtext(f"{XMLNS}versions")) == ("sonicSimilarity", "1")


def test_a_path_is_complete_when_there_are_too_many_unmatched_tracks_to_exclude(
    shared_daemon, tracks_by_title
):
    songs = {song["id"]: song for song in map(convert_to_song, list(tracks_by_title.values())[::3])}
    start_id, *_, end_id = songs

    class FakeApiClient:
        async def fetch_item(self, _item_type, song_id):
            return songs[song_id]

        async def fetch_items(self, _item_type, song_ids):
            return {song_id: songs[song_id] for song_id in song_ids}

    async def find_path():
        async with AsyncClient(shared_daemon.endpoint) as daemon:
            catalog = SongCatalog(parse_songs(songs.values()), await list_tracks(daemon), {})
            catalog.unmatched_track_ids.update(range(1000, 20_000))
            query = [("startSongId", start_id), ("endSongId", end_id), ("count", "9")]
            context = RequestContext(Parameters(query, []), FakeApiClient(), daemon, catalog, None)
            return await find_sonic_path(context)

    song_ids = [match["entry"]["id"] for match in asyncio.run(find_path())["sonicMatch"]]
    assert (song_ids[0], song_ids[-1], len(set(song_ids))) == (start_id, end_id, 9)


def test_a_daemon_warning_is_logged_once(server, shared_daemon):
    def add_warnings(request, forward):
        messages = ("every operation", request["op"])
        return forward() | {"warnings": [{"code": "test", "message": text} for text in messages]}

    with run_relay(shared_daemon, add_warnings) as relay, run_bridge(server.url, relay) as bridge:
        for method in ("getSimilarSongs", "getArtistInfo2") * 2:
            assert bridge.get_validated(method, id=SEED_ID, count=1)["status"] == "ok"
        messages = re.findall("The daemon warns: (.*)", bridge.read_log())
    assert messages == ["every operation", "status", "tracks", "similar", "artists"]
