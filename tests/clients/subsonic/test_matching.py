"""Matching a server's songs to tracks."""

import pytest

from timbrel_client.subsonic.matching import (
    extract_song_metadata,
    extract_track_metadata,
    match_songs,
)

TAGS = {"title": "Song", "artist": "Artist", "album": "Album"}
NO_TAGS = dict.fromkeys(TAGS)


def make_track(path, size=1000, **fields):
    defaults = {"path": path, "size": size, "duration": 200.4, "start": 0.0, "stop": None}
    return extract_track_metadata(defaults | TAGS | fields)


def make_song(path, size=1000, **fields):
    return extract_song_metadata({"path": path, "size": size, "duration": 200} | TAGS | fields)


GENERATED_PATH = "Artist/Album/01 - Song.flac"
CASES = {
    "a relative path": (
        make_song("a/b/1.flac"),
        [make_track("/m/c/b/1.flac"), make_track("/m/a/b/1.flac")],
        "path",
    ),
    "another mount": (
        make_song("/data/a/b/1.flac"),
        [make_track("/m/a/b/1.flac", **NO_TAGS)],
        "path",
    ),
    "Windows, case and NFD": (
        make_song("D:\\E\u0301\\1.flac"),
        [make_track("/é/1.flac", **NO_TAGS)],
        "path",
    ),
    "a name that is not UTF-8": (
        make_song("a/\ufffd.mp3"),
        [make_track(b"/a/\xe9.mp3", **NO_TAGS)],
        "path",
    ),
    "retagged since the scan": (
        make_song("a/b/1.flac"),
        [make_track("/a/b/1.flac", 9, title="X")],
        "path",
    ),
    "no size": (make_song("a/b/1.flac", -1), [make_track("/m/a/b/1.flac", **NO_TAGS)], "path"),
    "a generated path": (
        make_song(GENERATED_PATH),
        [make_track("/x.flac", 999), make_track("/y.flac")],
        "tags",
    ),
    "the path of another edition": (
        make_song(GENERATED_PATH),
        [make_track(f"/{GENERATED_PATH}", 9), make_track("/y")],
        "tags",
    ),
    "a subtitle": (make_song(GENERATED_PATH, title="Song (Live)"), [make_track("/y.flac")], "tags"),
    "nested subtitles": (
        make_song(GENERATED_PATH, title="Song (Live (1999))"),
        [make_track("/y")],
        "tags",
    ),
    "a bracketed subtitle": (
        make_song(GENERATED_PATH, title="Song [Live]"),
        [make_track("/y")],
        "tags",
    ),
    "two title values": (make_song(GENERATED_PATH), [make_track("/y", title="Song; Lied")], "tags"),
    "the longer of two nested titles": (
        make_song(GENERATED_PATH, title="Song 2 (Live)"),
        [make_track("/x"), make_track("/y", title="Song 2")],
        "tags",
    ),
    "other whitespace": (
        make_song(GENERATED_PATH, 77, title="A  B\xa0C"),
        [make_track("/y", title="A B C")],
        "tags",
    ),
    "an estimated duration": (make_song(GENERATED_PATH, duration=731), [make_track("/y")], "tags"),
    "no tags": (
        make_song("?/?/y.wav", title="y", artist="?"),
        [make_track("/y.wav", **NO_TAGS)],
        "tags",
    ),
    "one file on two albums": (
        make_song(GENERATED_PATH),
        [make_track("/x", album="Hits"), make_track("/y")],
        "tags",
    ),
    "a transcoded copy": (make_song(GENERATED_PATH, 77), [make_track("/y.flac")], "tags"),
    "no path": (make_song(None), [make_track("/y.flac")], "tags"),
    "a CUE track": (make_song("a/all.flac"), [make_track("/a/all.flac", start=60.0)], "tags"),
    "a file with a CUE sheet": (
        make_song("a/1.ape", duration=999),
        [make_track("/a/1.ape", stop=9.0)],
        None,
    ),
    "only the file name": (make_song("a/1.wav", title="A"), [make_track("/b/1.wav")], None),
    "only the size": (make_song(GENERATED_PATH, title="Other"), [make_track("/y.wav")], None),
    "another duration": (
        make_song(GENERATED_PATH, 77),
        [make_track(f"/{GENERATED_PATH}", duration=230.0)],
        None,
    ),
    "an ambiguous path": (
        make_song("1.mp3", 7, title="A"),
        [make_track("/a/1.mp3"), make_track("/b/1.mp3")],
        None,
    ),
    "invalid field types": (
        make_song([], "big", duration=float("inf"), title={}),
        [make_track("/y.flac")],
        None,
    ),
}


@pytest.mark.parametrize(("song", "tracks", "basis"), CASES.values(), ids=CASES)
def test_a_song_matches_the_last_track_or_none(song, tracks, basis):
    assert match_songs([song], tracks) == ([(0, len(tracks) - 1, basis)] if basis else [])


def test_a_longer_title_of_the_same_size_does_not_take_a_matched_track():
    songs = [make_song("x/2.wav", title="Song 2"), make_song(GENERATED_PATH)]
    assert match_songs(songs, [make_track("/y.wav")]) == [(1, 0, "tags")]


def test_copies_match_different_tracks():
    matches = match_songs(
        [make_song(GENERATED_PATH)] * 2, [make_track("/a/x.flac"), make_track("/b/x.flac")]
    )
    assert sorted(match.track_index for match in matches) == [0, 1]


def test_the_same_file_comes_before_its_transcoded_copy():
    matches = match_songs(
        [make_song("x/y.mp3", 77), make_song(GENERATED_PATH)], [make_track("/y.flac")]
    )
    assert [match.song_index for match in matches] == [1, 0]
