"""Matching of search words, seeds and filters to artist, album and file names."""

import os
import struct
import unicodedata

import mutagen
import numpy as np
import pytest

from support import Daemon, write_song
from timbrel.evaluation.synthesis import SYNTHESIS_RATE, synthesize_track, write_audio
from timbrel_client import RefusedError

ARTIST_BY_QUERY = {
    "bjorn": "Bjørn",
    "lukasz": "Łukasz",
    "royksopp": "Röyksopp",
    "abcd": "AB/CD",
    "REM": "R.E.M.",
    "dont go": "Don't Go",
    "!!!": "!!!",
    "夏天": "我们的夏天故事",
    "ヒカル": "宇多田ヒカルの歌",
    "celine dion": "Céline Dion",
    "beach boys": "The Beach Boys",
}
GREATEST_HITS_TAGS = {"album": "Greatest Hits", "genre": "Pop/Rock"}
TAGS_BY_FILE = {
    **{f"names/{index}": {"artist": name} for index, name in enumerate(ARTIST_BY_QUERY.values())},
    "d/z": {"artist": "Dorian", **GREATEST_HITS_TAGS, "track": "1", "disc": "1", "title": "First"},
    "d/y": {"artist": "Dorian", **GREATEST_HITS_TAGS, "track": "2", "disc": "1", "title": "Second"},
    "d/x": {"artist": "Dorian", **GREATEST_HITS_TAGS, "track": "1", "disc": "2", "title": "Third"},
    "d/w": {"artist": "Dorian", **GREATEST_HITS_TAGS, "track": "2", "disc": "2", "title": "Fourth"},
    "e/1": {"artist": "Eolian", **GREATEST_HITS_TAGS, "title": "Harbour"},
    "e/2": {"artist": "Eolian", "title": "Harbour (Radio Edit)"},
    "mix/1": {"artist": "Dorian feat. Guest", "album": "Mix", "compilation": "1"},
    "mix/2": {"artist": "Lydian", "album": "Mix", "compilation": "1", "genre": "Indie Rock"},
    unicodedata.normalize("NFD", "nfd/Été"): {},
}


@pytest.fixture(scope="module")
def names_daemon(tmp_path_factory):
    directory = tmp_path_factory.mktemp("names").resolve()
    for seed, (name, tags) in enumerate(TAGS_BY_FILE.items()):
        write_song(directory / f"{name}.flac", seed, 2, tags, rate=SYNTHESIS_RATE)
    with Daemon(directory) as daemon:
        daemon.start().wait_until_idle(indexed=len(TAGS_BY_FILE))
        yield daemon


@pytest.mark.parametrize(("query", "name"), ARTIST_BY_QUERY.items())
def test_words_seeds_and_filters_match_the_same_artist(names_daemon, query, name):
    client = names_daemon.client
    (track,) = client.tracks(words=query)
    assert track["artist"] == name
    assert client.tracks(filter={"artist": query}) == [track]
    assert client.similar([f"artist:{query}"]) == client.similar([track])


def test_a_file_is_found_by_its_name_with_the_extension(names_daemon):
    track = names_daemon.client.tracks()[0]
    stem = track["path"].rpartition("/")[2].removesuffix(".flac")
    assert track in names_daemon.client.tracks(words=f"{stem}.FLAC")
    assert not names_daemon.client.tracks(words=f"{stem}.mp3")


def test_a_typo_gets_a_suggestion_everywhere(names_daemon):
    for arguments in (
        ["artist:celinne dionn"],
        ["celinne", "dionn"],
        ["1", "--artist", "celinne dionn"],
    ):
        process = names_daemon.run_cli("similar", *arguments, check=False)
        assert process.returncode == 1
        assert "did you mean `celine dion`" in process.stderr.lower().replace("é", "e")


def test_featured_artists_and_compilations(names_daemon):
    client = names_daemon.client
    assert [track["album"] for track in client.tracks(filter={"artist": "Guest"})] == ["Mix"]
    assert len(client.tracks(filter={"artist": ["Dorian", "various artists"]})) == 6
    artists = [result["artist"] for result in client.artists(["artist:Dorian"], 50)]
    assert "Lydian" in artists
    assert not {"Dorian", "Guest", "Dorian feat. Guest"} & set(artists)
    albums = {(result["artist"], result["album"]) for result in client.albums(["artist:bjorn"], 50)}
    assert albums == {
        ("Various Artists", "Mix"),
        *((artist, GREATEST_HITS_TAGS["album"]) for artist in ("Dorian", "Eolian")),
    }


def test_an_ambiguous_album_is_refused_with_choices(names_daemon):
    with pytest.raises(RefusedError, match="several albums") as refusal:
        names_daemon.client.similar(["album:greatest hits"])
    dorian, eolian = sorted(refusal.value.details["choices"], key=lambda result: result["artist"])
    assert names_daemon.client.similar([dorian]) == names_daemon.client.similar([dorian["folder"]])
    assert "Dorian" in {track["artist"] for track in names_daemon.client.similar([eolian], 50)}


def test_album_tracks_are_complete_and_ordered(names_daemon):
    expected_titles = ["First", "Second", "Third", "Fourth"]
    assert [
        track["title"] for track in names_daemon.client.tracks(words="dorian greatest")
    ] == expected_titles
    m3u_text = names_daemon.run_cli("similar", "artist:bjorn", "--albums", "--m3u").stdout
    assert [
        line.split(" - ")[1] for line in m3u_text.splitlines() if ",Dorian - " in line
    ] == expected_titles


def test_one_word_of_a_tag_matches_the_tag(names_daemon):
    results = names_daemon.client.search("rock", 7)
    assert [result["tags"][0]["source"] for result in results] == ["given"] * 6 + ["predicted"]


def test_a_playlist_has_one_version_of_a_song(names_daemon):
    titles = [track["title"] or "" for track in names_daemon.client.playlist(["artist:bjorn"], 50)]
    assert sum("Harbour" in title for title in titles) == 1


def test_seed_paths_may_be_relative_to_the_working_directory_or_a_root(names_daemon):
    expected = names_daemon.run_cli(
        "similar", names_daemon.music_directories[0] / "nfd/Été.flac"
    ).stdout
    assert (
        names_daemon.run_cli(
            "similar", "nfd/Été.flac", cwd=names_daemon.music_directories[0]
        ).stdout
        == expected
    )
    assert names_daemon.run_cli("similar", "nfd/Été.flac").stdout == expected


def test_renamed_embedded_and_invalid_cue_sheets(music_directory, daemon):
    samples = np.append(synthesize_track("piano", 1, 3), synthesize_track("metal", 1, 3))
    sheet = 'FILE "CDImage.wav" WAVE\nTRACK 01 AUDIO\nINDEX 01 00:00:00\nTRACK 02 AUDIO\n'
    write_audio(music_directory / "renamed/Album.flac", samples)
    (music_directory / "renamed/CDImage.cue").write_text(f"{sheet}INDEX 01 00:03:00\n")

    path = write_audio(music_directory / "block.flac", samples[::-1].copy())
    block = struct.pack(">128sQB258xB", b"", 88_200, 0x80, 3)
    for number, sample in ((1, 0), (2, 3 * 44_100)):
        block += struct.pack(">QB12sB13xBQB3x", sample, number, b"", 0, 1, 0, 1)
    block += struct.pack(">QB12sB13xB", mutagen.File(path).info.total_samples, 170, b"", 0, 0)
    data = path.read_bytes()
    path.write_bytes(data[:42] + b"\x05" + len(block).to_bytes(3) + block + data[42:])

    album_sheet = f"{sheet}INDEX 01 00:02:00\nTRACK 03 AUDIO\nINDEX 01 40:00:00\n"
    write_song(music_directory / "one song.flac", 2, tags={"CUESHEET": album_sheet})
    write_song(music_directory / "beside/a.flac", 3)
    write_song(music_directory / "beside/b.flac", 4)
    os.symlink("loop.cue", music_directory / "beside/loop.cue")
    (music_directory / "tune.mod").write_bytes(bytes(1080) + b"M.K." + bytes(2000))
    daemon.start().wait_until_idle(indexed=7, pending=0, skipped=1)
    assert sum(track["start"] == 3 for track in daemon.client.tracks()) == 2
