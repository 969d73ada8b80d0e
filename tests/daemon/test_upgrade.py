"""What release 1 stored opens whole. The fixtures were written by that release itself."""

import json
import os
import resource
import shutil
import sqlite3
from contextlib import closing

import pytest

from support import ROOT, get_ids, run_program, wait_until, write_song
from timbrel.evaluation.synthesis import synthesize_track, write_audio
from upgrade_support import get_database_format, kill_during_migration

FIXTURE = ROOT / "tests/fixtures/release-1"
ANSWERS = json.loads((FIXTURE / "answers.json").read_text())
FIXTURE_MUSIC_DIRECTORY = b"/srv/fixture/music"
USER_LABELS = {
    ("piano.mp3", 0, "late night", True),
    ("piano 2.mp3", 0, "late-night", True),
    ("piano 2.mp3", 0, "hip-hop", False),
    ("metal.mp3", 0, "late night", False),
    ("metal.mp3", 0, "loud one", True),
    ("image.mp3", 4, "second part", True),
}


@pytest.fixture
def old_daemon(daemon, music_directory):
    """A daemon, not yet started, whose state release 1 made from `music_directory`."""
    shutil.copytree(FIXTURE / "music", music_directory, dirs_exist_ok=True)
    shutil.copytree(FIXTURE / "derived", daemon.state / "derived")
    shutil.copy(FIXTURE / "library.sqlite", daemon.state)
    with closing(sqlite3.connect(daemon.state / "library.sqlite")) as db, db:
        db.create_function(
            "relocate",
            1,
            lambda path: path.replace(FIXTURE_MUSIC_DIRECTORY, bytes(music_directory)),
        )
        for table in ("tracks", "folders"):
            db.execute(f"UPDATE {table} SET path = relocate(path)")
    return daemon


def get_user_labels(daemon):
    rows = daemon.client.request("export_labels")["labels"]
    return {(os.path.basename(row["path"]), row["start"], row["tag"], row["value"]) for row in rows}


def assert_state_is_whole(daemon):
    daemon.start().wait_until_idle(analysed=0, faults=[])
    actual = [(t["id"], t["start"], t["kind"], t["state"]) for t in daemon.client.tracks()]
    assert actual == [(t["id"], t["start"], t["kind"], t["state"]) for t in ANSWERS["tracks"]]
    assert get_user_labels(daemon) >= USER_LABELS


def test_the_first_query_is_answered_as_before_with_no_analysis(old_daemon, music_directory):
    old_daemon.start()
    neighbors = old_daemon.client.similar([6], 9)
    assert get_ids(neighbors) == get_ids(ANSWERS["similar"])
    scores = [track["score"] for track in ANSWERS["similar"]]
    assert [track["score"] for track in neighbors] == pytest.approx(scores, abs=1e-3)
    old_daemon.stop()
    assert_state_is_whole(old_daemon)
    assert get_database_format(old_daemon.state / "backups/format-1.sqlite") == 1

    tracks = old_daemon.get_tracks_by_name()
    assert tracks["piano.mp3"]["labels"] == ["80s", "late night"]  # not `folk`, as it was misread
    assert tracks["piano.mp3"]["artists"] == ["Band A", "Band B"]
    assert "loud one" in tracks["metal copy.opus"]["labels"]
    assert "techno.mp3" in str(old_daemon.client.request("export_labels", csv=True)["data"])


def test_a_label_on_a_deleted_file_reaches_a_copy_that_comes_later(old_daemon, music_directory):
    assert_state_is_whole(old_daemon)
    old_daemon.client.request("prune")
    write_song(music_directory / "other.flac", 9)
    write_audio(music_directory / "back.flac", synthesize_track("chiptune", 5, 4), rate=22_050)
    old_daemon.wait_until_idle(indexed=len(ANSWERS["tracks"]) + 2)
    assert [
        old_daemon.get_tracks_by_name()[name]["labels"] for name in ("back.flac", "other.flac")
    ] == [
        ["missed"],
        [],
    ]


@pytest.mark.parametrize("statement", ["DROP TABLE labels", "DROP COLUMN kind", "playlist_files"])
def test_a_kill_during_the_migration_loses_nothing(old_daemon, statement):
    kill_during_migration(old_daemon.state / "library.sqlite", statement)
    assert_state_is_whole(old_daemon)
    assert get_database_format(old_daemon.state / "backups/format-1.sqlite") == 1


@pytest.mark.parametrize("backed_up", [False, True])
def test_a_full_disk_during_the_migration_loses_nothing(old_daemon, backed_up):
    path = old_daemon.state / "library.sqlite"
    # The log of the upgrade, which rewrites a table of 2 MB, outgrows a copy of the database.
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE tracks SET reason = hex(zeroblob(150000))")
    max_file_size = path.stat().st_size + 4096 if backed_up else 100_000
    old_daemon.launch(
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))
    )
    assert old_daemon.process.wait(60) == 1
    assert "disk" in old_daemon.log and "Traceback" not in old_daemon.log
    assert (old_daemon.state / "backups/format-1.sqlite").exists() == backed_up
    assert_state_is_whole(old_daemon)


def test_its_model_kind_model_and_export_still_load(daemon, music_directory):
    shutil.copytree(FIXTURE / "music", music_directory, dirs_exist_ok=True)
    daemon.config = f'kind_model = "{FIXTURE / "kinds.json"}"'
    daemon.start("--model", FIXTURE / "small.npz").wait_until_idle(
        indexed=7, recipe="small", faults=[]
    )
    # The expected scores are those that release 1 gave.
    scores = [track["score"] for track in daemon.client.similar([music_directory / "metal.mp3"])]
    assert scores == pytest.approx([0.434, 0.428, 0.427, 0.418, 0.384, 0.368], abs=2e-3)
    daemon.run_cli("label", "--import", FIXTURE / "labels.csv")
    assert get_user_labels(daemon) >= USER_LABELS


def test_a_backup_of_release_1_is_restored(old_daemon, tmp_path):
    backup = shutil.move(old_daemon.state / "library.sqlite", tmp_path / "backup.sqlite")
    run_program("timbreld", "restore", backup, "--state", old_daemon.state)
    assert_state_is_whole(old_daemon)
    wait_until(lambda: list((old_daemon.state / "exports").glob("labels-*.csv")))
