"""What release 2 stored opens whole. That release wrote the fixture itself, with PyAV 18.

It was paused when it stopped. `pending.mp3` has a label but was never probed, and `moved.mp3` is
not yet known to be `unmoved.mp3`. `answers.json` has its replies after a restart.
"""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import msgspec
import mutagen
import pytest

from support import ROOT, get_ids, run_program, wait_until
from upgrade_support import get_database_format, kill_during_migration

FIXTURE = ROOT / "tests/fixtures/release-2"
ANSWERS = json.loads((FIXTURE / "answers.json").read_text())
FIXTURE_ROOT = b"/tmp/fixture"
TRACK_IDS = {track["path"]: track["id"] for track in ANSWERS["tracks"]}
FIXED_PLAYLIST = [
    "piano/piano-1.mp3",
    "deleted.mp3",
    "transcoded.mp3",  # saved as original.flac, which was then deleted
    "pending.mp3",
    "moved.mp3",  # saved by its pending id, which release 2 itself loses
    "image.mp3",
    "piano/piano-1.mp3",
    "long.m4a",
]


@pytest.fixture
def old_daemon(daemon, music_directory):
    """A daemon, not yet started, with the fixture's state as if it had been written here."""
    root = music_directory.parent
    for name in ("music", "playlists"):
        shutil.copytree(FIXTURE / name, root / name, dirs_exist_ok=True)
    shutil.copytree(FIXTURE / "derived", daemon.state / "derived")
    shutil.copy(FIXTURE / "library.sqlite", daemon.state)

    def relocate_paths(value):
        match value:
            case bytes():
                return value.replace(FIXTURE_ROOT, bytes(root))
            case str():
                return value.replace(FIXTURE_ROOT.decode(), str(root))
            case list():
                return [relocate_paths(item) for item in value]
            case dict():
                return {key: relocate_paths(item) for key, item in value.items()}
        return value

    def relocate_definition(data):
        return msgspec.msgpack.encode(relocate_paths(msgspec.msgpack.decode(data)))

    with closing(sqlite3.connect(daemon.state / "library.sqlite")) as db, db:
        db.create_function("relocate", 1, relocate_paths)
        db.create_function("relocate_definition", 1, relocate_definition)
        for table in ("tracks", "folders", "statements", "playlist_files"):
            db.execute(f"UPDATE {table} SET path = relocate(path)")
        for name in ("pending.mp3", "moved.mp3"):  # an unprobed file is known only by its inode
            status = (path := music_directory / name).stat()
            file_id = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"
            for table in ("tracks", "statements"):
                db.execute(f"UPDATE {table} SET file_id = ? WHERE path = ?", (file_id, bytes(path)))
        db.execute("UPDATE folders SET real = relocate(real)")
        db.execute("UPDATE playlists SET definition = relocate_definition(definition)")
    return daemon


def get_relative_path(daemon, track):
    return os.path.relpath(track["path"], daemon.music_directories[0])


def get_user_labels(daemon):
    """Return the labels of the files that exist, in the form that `ANSWERS` has."""
    return sorted(
        [get_relative_path(daemon, row), row["start"], row["tag"], row["value"]]
        for row in daemon.client.request("export_labels")["labels"]
        if os.path.exists(row["path"])
    )


def get_expected_labels(key):
    return [row for row in ANSWERS[key] if row[0] in TRACK_IDS]


def get_playlist(daemon, name):
    return daemon.client.request("playlists", name=name)["playlists"][0]


def read_playlist_file(path):
    return [line for line in path.read_text().splitlines() if not line.startswith("#")]


def assert_tracks_match(daemon):
    fields = ("path", "start", "kind", "labels")
    tracks = [
        track | {"path": get_relative_path(daemon, track)}
        for track in daemon.client.tracks(state="indexed")
    ]
    actual, expected = (
        sorted([track[field] for field in fields] for track in source)
        for source in (tracks, ANSWERS["tracks"])
    )
    assert actual == expected
    assert get_user_labels(daemon) == get_expected_labels("labels")


def assert_state_is_whole(daemon):
    """Start `daemon`, and compare its tracks, labels and playlists with those of release 2."""
    daemon.start().wait_until_idle(indexed=17, analysed=1, faults=[])  # pending.mp3
    assert_tracks_match(daemon)
    # If the library has moved, the file that was never probed is a new track.
    pending_id = daemon.get_tracks_by_name()["pending.mp3"]["id"]
    old_ids = {pending_id: TRACK_IDS["pending.mp3"]}

    def get_old_ids(tracks):
        return [old_ids.get(track_id, track_id) for track_id in get_ids(tracks)]

    tracks = daemon.client.tracks(state="indexed")
    assert get_old_ids(tracks) == get_ids(ANSWERS["tracks"])
    assert [get_relative_path(daemon, t) for t in tracks] == [t["path"] for t in ANSWERS["tracks"]]
    summaries = daemon.client.request("playlists")["playlists"]
    assert {summary["name"]: summary["daily"] for summary in summaries} == {
        **dict.fromkeys(ANSWERS["playlists"], False),
        "Daily": True,
    }
    assert len(get_playlist(daemon, "Daily")["tracks"]) == 3
    for name in ANSWERS["playlists"].keys() - {"Fixed"}:
        assert get_old_ids(get_playlist(daemon, name)["tracks"]) == ANSWERS["playlists"][name], name
    fixed = get_playlist(daemon, "Fixed")
    assert get_old_ids(fixed["tracks"]) == [TRACK_IDS[p] for p in FIXED_PLAYLIST if p in TRACK_IDS]
    assert [(e["index"], os.path.basename(e["path"])) for e in fixed["missing"]] == [
        (1, "deleted.mp3")
    ]


def assert_playlist_files_follow_changes(daemon, plain_file):
    """Bring back the deleted track and rename another, and wait for all three files."""
    (music,) = daemon.music_directories
    shutil.copy(FIXTURE / "removed/deleted.mp3", music)
    (music / "piano/piano-2.mp3").rename(music / "piano/renamed.mp3")
    wait_until(lambda: read_playlist_file(plain_file) == [str(music / p) for p in FIXED_PLAYLIST])
    relative_file, rewrite_file = music / "lists/relative.m3u", music / "lists/rewrite.m3u"
    expected = {f"../piano/{name}.mp3" for name in ("piano-1", "renamed", "piano-3")}
    wait_until(lambda: set(read_playlist_file(relative_file)) == expected)
    expected = {"/media/music/deleted.mp3", "/media/music/piano/renamed.mp3"}
    wait_until(lambda: set(read_playlist_file(rewrite_file)) >= expected)
    assert not [line for line in read_playlist_file(rewrite_file) if "/metal/" in line]
    daemon.wait_until_idle(indexed=18, analysed=1, faults=[])
    assert daemon.get_tracks_by_name()["deleted.mp3"]["labels"] == ["missed"]


def test_the_state_opens_whole_and_stays_current(old_daemon, music_directory):
    assert_state_is_whole(old_daemon)
    client = old_daemon.client
    assert get_ids(client.tracks()) == get_ids(ANSWERS["tracks"])
    assert get_database_format(old_daemon.state / "backups/format-5.sqlite") == 5
    tracks = client.similar([TRACK_IDS["piano/piano-1.mp3"]], 9)
    assert get_ids(tracks) == get_ids(ANSWERS["similar"])
    expected_scores = [track["score"] for track in ANSWERS["similar"]]
    assert [track["score"] for track in tracks] == pytest.approx(expected_scores, abs=1e-3)

    assert client.request("undo")["undone"] == ANSWERS["undone"]
    assert get_user_labels(old_daemon) == get_expected_labels("labels_after_undo")
    client.request("undo")  # renaming the files' genre `metal` to `heavy`
    assert old_daemon.get_tracks_by_name()["metal-1.mp3"]["labels"] == ["loud", "metal"]

    assert_playlist_files_follow_changes(old_daemon, music_directory.parent / "playlists/plain.m3u")


def test_mp4_files_that_were_retagged_and_moved_keep_their_ids(old_daemon, music_directory):
    for name in ("long", "short"):
        file = mutagen.File(music_directory / f"{name}.m4a", easy=True)
        file["title"] = "A much longer title " * 100
        file.save()
        (music_directory / f"{name}.m4a").rename(music_directory / f"techno/new {name}.m4a")
    old_daemon.start().wait_until_idle(indexed=17, analysed=1, faults=[])
    for name in ("long", "short"):
        track = old_daemon.get_tracks_by_name()[f"new {name}.m4a"]
        assert (track["id"], track["labels"]) == (TRACK_IDS[f"{name}.m4a"], [f"{name} one"])


def test_a_backup_is_restored_after_the_library_has_moved(old_daemon, music_directory, tmp_path):
    backup = shutil.move(old_daemon.state / "library.sqlite", tmp_path / "backup.sqlite")
    run_program("timbreld", "restore", backup, "--state", old_daemon.state)
    old_daemon.music_directories = [music_directory.rename(music_directory.with_name("moved"))]
    assert_state_is_whole(old_daemon)
    assert_playlist_files_follow_changes(old_daemon, music_directory.parent / "playlists/plain.m3u")


def test_kills_during_the_migration_lose_nothing(old_daemon):
    for statement in ("INSERT INTO events", "DROP TABLE statements"):
        kill_during_migration(old_daemon.state / "library.sqlite", statement)
    assert_state_is_whole(old_daemon)
    assert get_database_format(old_daemon.state / "backups/format-5.sqlite") == 5


def test_its_export_gives_a_new_state_the_same_labels(daemon, music_directory):
    shutil.copytree(FIXTURE / "music", music_directory, dirs_exist_ok=True)
    daemon.start().wait_until_idle(indexed=17)
    for _ in range(2):
        result = daemon.client.request("import_labels", data=(FIXTURE / "labels.csv").read_bytes())
        assert result["unmatched"] == []
        daemon.wait_until_idle()
        assert_tracks_match(daemon)
    shutil.copy(FIXTURE / "removed/deleted.mp3", music_directory)
    daemon.wait_until_idle(indexed=18)
    assert daemon.get_tracks_by_name()["deleted.mp3"]["labels"] == ["missed"]
