"""The `playlist`, `path`, `artists`, `albums`, `duplicates` and `map` operations."""

import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from support import get_ids, get_style, write_song
from timbrel.evaluation.synthesis import SYNTHESIS_RATE, synthesize_track, write_audio
from timbrel_client import RefusedError


@pytest.fixture(scope="module")
def client(shared_daemon):
    return shared_daemon.client


def test_playlist_starts_near_its_seed_and_alternates_artists(shared_daemon, client):
    for seed in shared_daemon.get_tracks_by_name().values():
        results = client.playlist([seed["id"]], 12)
        assert len({*get_ids(results), seed["id"]}) == 13
        assert {get_style(track) for track in results[:3]} == {get_style(seed)}
        assert all(
            previous_track["artist"] != next_track["artist"]
            for previous_track, next_track in pairwise([seed, *results])
        )


def test_playlist_accepts_minutes_and_history(client):
    assert len(client.playlist([1], minutes=0.9)) == 5  # each track lasts 12 s
    history = [1]
    while results := client.playlist(count=4, history=history):
        history += get_ids(results)
    assert sorted(history) == list(range(1, 31))


def test_playlist_accepts_a_filter_and_a_query(library_directory, client):
    results = client.playlist([1], 20, filter={"folder": library_directory / "metal"})
    assert [get_style(track) for track in results] == ["metal"] * 6
    assert get_style(client.playlist(query="techno", count=3)[0]) == "techno"


@pytest.mark.parametrize("count", [2, 3, 8, 30, 100])
def test_path_includes_both_endpoints_and_no_repeats(library_directory, client, count):
    start, end = library_directory / "piano/piano-1.flac", library_directory / "metal/metal-1.flac"
    results = client.path(start, end, count)
    assert len(set(get_ids(results))) == len(results) == min(count, 30)
    assert (results[0]["path"], results[-1]["path"]) == (str(start), str(end))
    if count == 8:
        assert (get_style(results[1]), get_style(results[-2])) == ("piano", "metal")


def test_path_refuses_identical_endpoints(client):
    with pytest.raises(RefusedError, match="the same track"):
        client.path(1, 1)


def test_artists_and_albums_are_ranked_by_similarity(client):
    results = client.artists([{"artist": "Piano Generator 1"}], 3)
    assert {artist["artist"] for artist in results[:2]} == {
        "Piano Generator 2",
        "Piano Generator 3",
    }
    assert results[0]["score"] >= results[1]["score"] > results[2]["score"]
    (top_album,) = client.albums(query="techno", count=1)
    assert {get_style(track) for track in top_album["tracks"]} == {"techno"}


def test_map_clusters_tracks_by_style(shared_daemon, client):
    result = client.request("map", tags=["piano", "metal"])
    style_by_id = {
        track["id"]: get_style(track) for track in shared_daemon.get_tracks_by_name().values()
    }
    styles = np.array([style_by_id[track_id] for track_id in np.frombuffer(result["ids"], "<u4")])
    positions = np.frombuffer(result["positions"], "<f4").reshape(30, 2)
    distances = np.linalg.norm(positions - positions[:, None], axis=2) + 9 * np.eye(30)
    assert (styles[distances.argmin(axis=1)] == styles).all()
    assert set(np.frombuffer(result["colours"], np.uint8)[styles == "metal"]) == {1}


def test_duplicates_are_grouped_and_deduplicated_in_playlists(library_copy, daemon, shared_daemon):
    piano, techno = synthesize_track("piano", 900), synthesize_track("techno", 901)
    samples_by_name = {
        "a.flac": piano,
        "a.mp3": piano / 4,
        "a.opus": np.append(np.zeros(5 * SYNTHESIS_RATE), piano),
        "b.flac": techno,
        "b.m4a": techno,
    }
    for name, samples in samples_by_name.items():
        write_audio(library_copy / name, samples)
    shutil.copy(library_copy / "b.flac", library_copy / "b copy.flac")
    daemon.copy_state_from(shared_daemon)
    daemon.start().wait_until_idle(indexed=36)
    groups = [
        sorted(Path(track["path"]).name for track in group) for group in daemon.client.duplicates()
    ]
    assert sorted(groups) == [["a.flac", "a.mp3", "a.opus"], ["b copy.flac", "b.flac", "b.m4a"]]
    assert daemon.run_cli("duplicates").stdout.count("\n\n") == 2
    results = daemon.client.playlist([library_copy / "a.mp3"], 100)
    assert [Path(track["path"]).name[0] for track in results if get_style(track) == "music"] == [
        "b"
    ]
    assert len(results) == 31


def test_many_copies_do_not_truncate_paths_or_name_searches(indexed_library, daemon):
    short_audio = write_song(indexed_library / "copies/bach 0.flac", 1, 1.2).read_bytes()
    for index in range(1, 200):
        (indexed_library / f"copies/bach {index}.flac").write_bytes(short_audio)
    daemon.start().wait_until_idle(indexed=230)
    endpoints = (indexed_library / "piano/piano-1.flac", indexed_library / "copies/bach 0.flac")
    assert len(daemon.client.path(*endpoints, 11)) == 11
    write_song(indexed_library / "bach again.flac", 2)
    shutil.rmtree(indexed_library / "copies")
    daemon.wait_until_idle(indexed=31)
    assert len(daemon.client.tracks(count=1, words="bach")) == 1
