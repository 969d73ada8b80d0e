"""Playlist generation, filters, and the M3U files of saved playlists."""

import os
import shutil
from collections import Counter
from itertools import pairwise

import pytest

from support import get_ids, get_style, synthesize_band, wait_until, write_song
from timbrel.common.musical_keys import get_compatible_keys
from timbrel.evaluation.synthesis import SYNTHESIS_RATE, write_audio
from timbrel_client import RefusedError, calls


def read_m3u_entries(m3u_path):
    return [line for line in m3u_path.read_text().splitlines() if not line.startswith("#")]


def test_dissimilar_seeds_get_equal_result_counts(shared_daemon, library_directory):
    seeds = [library_directory / f"{name}/{name}-1.flac" for name in ("metal", "piano", "techno")]
    for query_method in (shared_daemon.client.playlist, shared_daemon.client.similar):
        assert Counter(map(get_style, query_method(seeds, 12))) == {
            "metal": 4,
            "piano": 4,
            "techno": 4,
        }


def test_vary_selects_a_different_deterministic_playlist(shared_daemon):
    first_ids, repeated_ids, other_ids = (
        get_ids(shared_daemon.client.playlist([1], 6, vary=variation)) for variation in (1, 1, 2)
    )
    assert first_ids == repeated_ids != other_ids


def test_playlist_from_tags_and_repeated_filter_options(shared_daemon, library_directory):
    def count_styles(*arguments):
        return Counter(
            line.split("/")[-2] for line in shared_daemon.run_cli(*arguments).stdout.splitlines()
        )

    assert count_styles("playlist", "techno", "-piano", "--count", 5) == {"techno": 5}
    directory_options = [
        "--folder",
        library_directory / "metal",
        "--folder",
        library_directory / "piano",
    ]
    assert count_styles("tracks", *directory_options) == {"metal": 6, "piano": 6}
    assert count_styles("tracks", *directory_options, "--not-tag", "metal") == {
        "metal": 3,
        "piano": 6,
    }
    assert count_styles("tracks", "--tag", "metal", "--tag", "techno") == {"metal": 3, "techno": 3}
    assert count_styles(
        "tracks", *directory_options, "--not-folder", library_directory / "piano"
    ) == {"metal": 6}
    assert (
        count_styles("tracks", *directory_options, "--not-artist", "piano generator 1")["piano"] < 6
    )


def test_tempo_and_key_in_fields_filters_and_dj_playlists(music_directory, daemon):
    for index in range(16):
        bpm, tonic = (
            100 * 1.015 ** (index % 4) * (1.3 if index > 7 else 1),
            7 * (index // 2 % 2) + 6 * (index > 11),
        )
        tags = {"bpm": "65", "initialkey": "Abm"} if index == 15 else None
        write_audio(
            music_directory / f"{index}.flac",
            synthesize_band(bpm, tonic, False, 8 + 7 * index % 40, SYNTHESIS_RATE),
            tags,
            rate=SYNTHESIS_RATE,
        )
    client = daemon.start().client
    daemon.wait_until_idle(indexed=16)

    def get_file_numbers(tracks):
        return {int(os.path.basename(track["path"])[:-5]) for track in tracks}

    tagged_track = daemon.get_tracks_by_name()["15.flac"]
    assert (tagged_track["bpm"], tagged_track["key"], tagged_track["camelot"]) == (
        65,
        "G# minor",
        "1A",
    )
    tempo_filter = {"min_bpm": 125, "max_bpm": 140}
    assert get_file_numbers(client.tracks(filter=tempo_filter)) == set(range(8, 15))
    assert get_file_numbers(client.tracks(filter=tempo_filter | {"half_or_double": True})) == set(
        range(8, 16)
    )
    assert get_file_numbers(client.search("125-140 bpm", 20)) == set(range(8, 15))
    assert get_file_numbers(client.tracks(filter={"key": "C"})) == {0, 1, 4, 5, 8, 9}
    assert get_file_numbers(client.tracks(filter={"compatible_key": "8B"})) == set(range(12))

    mix = client.playlist([music_directory / "0.flac"], 5, dj=True)
    assert len(mix) == 5
    for previous_track, next_track in pairwise([daemon.get_tracks_by_name()["0.flac"], *mix]):
        assert next_track["bpm"] == pytest.approx(previous_track["bpm"], rel=0.04)
        assert next_track["camelot"] in get_compatible_keys(previous_track["camelot"])


def test_saved_playlist_file_is_updated_on_library_changes(indexed_library, daemon):
    daemon.start().wait_until_idle(indexed=30)
    (indexed_library / "lists").mkdir()
    m3u_path = indexed_library / "lists/heavy.m3u8"
    options = [
        "--folder",
        indexed_library / "metal",
        "--save",
        "Heavy",
        "--output",
        m3u_path,
        "--relative",
    ]
    assert "Saved `Heavy`, with 6 tracks" in daemon.run_cli("playlist", "metal", *options).stderr
    assert [line.startswith("../metal/metal-") for line in read_m3u_entries(m3u_path)] == [True] * 6
    daemon.stop()
    write_song(indexed_library / "metal/new.flac", 8)
    (indexed_library / "metal/metal-1.flac").unlink()
    daemon.start()
    wait_until(lambda: "../metal/new.flac" in read_m3u_entries(m3u_path))
    assert len(read_m3u_entries(m3u_path)) == 6

    m3u_path.write_text("mine now\n")
    (indexed_library / "metal/metal-2.mp3").unlink()
    wait_until(lambda: "left alone" in str(daemon.client.status()["faults"]))
    daemon.run_cli("playlists", "heavy", "--delete")
    assert (m3u_path.read_text(), daemon.client.playlists()) == ("mine now\n", [])


def test_save_playlist_refuses_foreign_files_and_rewrites_paths(indexed_library, daemon, tmp_path):
    client = daemon.start().client
    daemon.wait_until_idle(indexed=30)
    (foreign_path := tmp_path / "foreign.m3u").write_text("keep")
    (tmp_path / "link.m3u").symlink_to(foreign_path)
    for output in (foreign_path, tmp_path / "link.m3u", indexed_library / "piano/piano-1.flac"):
        with pytest.raises(RefusedError):
            client.save_playlist("a", [1], output=output)
    assert (foreign_path.read_text(), client.playlists()) == ("keep", [])

    call, m3u_path = (
        calls.playlist([indexed_library / "piano/piano-1.flac"], 3),
        tmp_path / "generated.m3u",
    )
    client.save_playlist("a", call, output=m3u_path, rewrite=(indexed_library, r"D:\Music"))
    assert [line.startswith("D:\\Music\\piano\\piano-") for line in read_m3u_entries(m3u_path)] == [
        True
    ] * 3


def test_mixes_are_named_by_their_tags(indexed_library, daemon, tmp_path):
    daemon.start().wait_until_idle(indexed=30)
    daemon.run_cli("mixes", "--count", 5, "--length", 4, "--save", "--output", tmp_path)
    m3u_paths = list(tmp_path.glob("*.m3u8"))
    assert len(m3u_paths) == len(daemon.client.playlists()) >= 2
    assert {len(read_m3u_entries(m3u_path)) for m3u_path in m3u_paths} == {4}
    assert all(
        get_style(track) == mix["name"] for mix in daemon.client.mixes(5) for track in mix["tracks"]
    )


def test_output_file_is_unchanged_when_the_daemon_is_down(shared_daemon, daemon, tmp_path):
    m3u_path = tmp_path / "list.m3u"
    shared_daemon.run_cli("similar", 1, "--count", 3, "--output", m3u_path)
    assert daemon.run_cli("similar", 1, "--output", m3u_path, check=False).returncode == 1
    assert len(read_m3u_entries(m3u_path)) == 3
    assert (
        "must end in"
        in shared_daemon.run_cli("similar", 1, "--output", "a.mp3", check=False).stderr
    )


def test_repeated_copy_to_does_not_overwrite_a_modified_file(shared_daemon, tmp_path):
    (output_directory := tmp_path / "phone").mkdir()
    source_paths = shared_daemon.run_cli(
        "playlist", 1, "--count", 3, "--copy-to", output_directory
    ).stdout.splitlines()
    copied_paths = [
        output_directory / name for name in read_m3u_entries(output_directory / "playlist.m3u8")
    ]
    assert [os.path.getsize(path) for path in copied_paths] == [
        os.path.getsize(path) for path in source_paths
    ]
    shutil.copy(copied_paths[1], copied_paths[0])
    assert (
        "Copied 1 file "
        in shared_daemon.run_cli("playlist", 1, "--count", 3, "--copy-to", output_directory).stderr
    )
    assert copied_paths[0].read_bytes() == copied_paths[1].read_bytes()
