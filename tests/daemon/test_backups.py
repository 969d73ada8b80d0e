"""Crash recovery, backups, restores and detection of database corruption."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from support import run_program, wait_until, write_song
from timbrel_client import RefusedError


@pytest.fixture
def crashed_daemon(music_directory, daemon, tmp_path):
    """A daemon that was killed with a label in its WAL, and a backup from before that label."""
    write_song(music_directory / "a.flac", 1)
    daemon.start().wait_until_idle(indexed=1)
    daemon.client.label([{"track": 1, "tag": "before"}])
    run_program("timbreld", "backup", tmp_path / "backup", "--state", daemon.state)
    daemon.client.label({"track": 1, "tag": f"after {index}"} for index in range(500))
    daemon.process.kill()
    daemon.process.wait()
    assert (daemon.state / "library.sqlite-wal").stat().st_size
    return daemon


def corrupt_table(path, table):
    with closing(sqlite3.connect(path)) as db:
        root_page_row = db.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)
        ).fetchone()
        page_size = db.execute("PRAGMA page_size").fetchone()[0]
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with path.open("r+b") as file:
        file.seek((root_page_row[0] - 1) * page_size)
        file.write(b"\xff" * page_size)


def test_labels_survive_a_crash(crashed_daemon):
    crashed_daemon.start().wait_until_idle()
    assert len(crashed_daemon.get_tracks_by_name()["a.flac"]["labels"]) == 501


@pytest.mark.parametrize("is_manual_copy", [False, True])
def test_restore_discards_the_stale_wal(crashed_daemon, tmp_path, is_manual_copy):
    if is_manual_copy:
        shutil.copyfile(tmp_path / "backup", crashed_daemon.state / "library.sqlite")
    else:
        run_program("timbreld", "restore", tmp_path / "backup", "--state", crashed_daemon.state)
        assert list(crashed_daemon.state.glob("replaced-*/library.sqlite"))
    crashed_daemon.start().wait_until_idle(indexed=1, analysed=0, faults=[])
    assert crashed_daemon.get_tracks_by_name()["a.flac"]["labels"] == ["before"]
    run_program("timbreld", "backup", tmp_path / "again", "--state", crashed_daemon.state)


def test_restore_refuses_a_corrupt_backup_and_a_running_daemon(crashed_daemon, tmp_path):
    arguments = ("timbreld", "restore", tmp_path / "backup", "--state", crashed_daemon.state)
    crashed_daemon.start()
    assert "running" in run_program(*arguments, check=False).stderr
    crashed_daemon.stop()
    corrupt_table(tmp_path / "backup", "events")
    assert "nothing was restored" in run_program(*arguments, check=False).stderr
    assert len(crashed_daemon.start().get_tracks_by_name()["a.flac"]["labels"]) == 501


def test_corruption_in_a_large_database_fails_backup_and_appears_in_status(
    crashed_daemon, tmp_path
):
    path = crashed_daemon.state / "library.sqlite"
    crashed_daemon.start().stop()
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE padding AS SELECT zeroblob(140000000)")
    corrupt_table(path, "events")
    result = run_program(
        "timbreld", "backup", tmp_path / "new", "--state", crashed_daemon.state, check=False
    )
    assert (result.returncode, (tmp_path / "new").exists()) == (1, False)
    assert "is damaged" in result.stderr
    crashed_daemon.start()
    with pytest.raises(RefusedError):
        crashed_daemon.client.request("export_labels", csv=True)
    wait_until(lambda: "is damaged" in str(crashed_daemon.client.status()["faults"]))
