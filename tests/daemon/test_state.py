import os
import random
import re
import resource
import shutil
import signal
import sqlite3
import stat
from contextlib import closing

import psutil
import pytest

from support import Daemon, get_ids, get_ranking, run_program, wait_until, write_song
from timbrel_client import RefusedError


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_daemon_and_its_workers(library_copy, daemon, signal_number):
    daemon.start()
    wait_until(lambda: daemon.client.status()["indexed"])
    workers = daemon.get_child_processes()
    # Any increment takes the suite's niceness to the maximum, so check the requested one too.
    assert (workers[0].nice(), workers[0].cmdline()[-1]) == (19, "19")
    daemon.process.send_signal(signal_number)
    assert daemon.process.wait(5) == 0
    assert all(map(has_exited, workers))
    assert "Traceback" not in daemon.log
    assert not (daemon.home / "socket").exists()


def test_a_second_daemon_is_refused(music_directory, daemon):
    daemon.start()
    assert (
        "already running on the state"
        in daemon.run_once("--endpoint", f"{daemon.endpoint}2", check=False).stderr
    )
    assert (
        "already running on the socket"
        in daemon.run_once("--state", daemon.home / "2", check=False).stderr
    )
    (existing_file := daemon.home / "existing").write_text("keep")
    process = daemon.run_once(
        "--state", daemon.home / "2", "--endpoint", f"ipc://{existing_file}", check=False
    )
    assert (process.returncode, existing_file.read_text()) == (1, "keep")
    assert daemon.wait_until_idle()


def test_sigkill_loses_no_labels_or_analyses(library_copy, daemon):
    def label_and_count():
        """Add one label, and return the number of searchable tracks."""
        nonlocal label_count
        for track in daemon.client.tracks(count=1):
            label_count += daemon.client.label(
                [{"track": track["path"], "tag": f"tag {label_count}"}]
            )
        return daemon.client.status()["indexed"]

    rng, label_count, indexed = random.Random(0), 0, 0
    for _ in range(4):
        daemon.start()
        assert daemon.client.status()["indexed"] >= indexed
        target_count = min(30, indexed + rng.randint(1, 6))
        indexed = wait_until(
            lambda target_count=target_count: (count := label_and_count()) >= target_count and count
        )
        workers = daemon.get_child_processes()
        daemon.process.kill()
        daemon.process.wait()
        wait_until(lambda workers=workers: all(map(has_exited, workers)))
    assert daemon.start().wait_until_idle(indexed=30)["analysed"] <= 30 - indexed
    assert len(daemon.client.request("export_labels")["labels"]) == label_count


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_loses_no_labels_or_tracks(music_directory, daemon):
    write_song(music_directory / "a.flac", 1)
    daemon.start().wait_until_idle(indexed=1)
    daemon.client.label([{"track": 1, "tag": "before", "value": True}])
    daemon.wait_until_idle()
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    with pytest.raises(RefusedError, match="disk"):
        daemon.client.label([{"track": 1, "tag": "during", "value": True}])
    write_song(music_directory / "b.flac", 2)
    wait_until(lambda: "disk" in str(daemon.client.status()["faults"]))
    assert daemon.client.search("before")
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    daemon.wait_until_idle(indexed=2, skipped=0, faults=[])
    assert daemon.get_tracks_by_name()["a.flac"]["labels"] == ["before"]


def test_state_is_private_and_a_backup_restores(library_copy, daemon, tmp_path):
    daemon.start().wait_until_idle()
    daemon.client.label([{"track": 1, "tag": "mine", "value": True}])
    for path in (daemon.state, *daemon.state.rglob("*"), daemon.home / "socket"):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path
    with Daemon(library_copy) as restored_daemon:
        restored_daemon.state.mkdir()
        run_program(
            "timbreld", "backup", restored_daemon.state / "library.sqlite", "--state", daemon.state
        )
        second_backup = run_program(
            "timbreld",
            "backup",
            restored_daemon.state / "library.sqlite",
            "--state",
            daemon.state,
            check=False,
        )
        assert "exists" in second_backup.stderr
        restored_daemon.start().wait_until_idle(analysed=0)
        assert restored_daemon.get_tracks_by_name() == daemon.get_tracks_by_name()


@pytest.mark.parametrize("damage", ["newer", "header", "middle", "foreign"])
def test_an_invalid_database_is_refused_and_not_modified(music_directory, daemon, damage):
    daemon.run_once()
    path = daemon.state / "library.sqlite"
    if damage in ("newer", "foreign"):
        with closing(sqlite3.connect(path)) as db:
            db.execute(f"PRAGMA {'user_version' if damage == 'newer' else 'application_id'} = 99")
    else:
        with path.open("r+b") as file:
            file.seek(0 if damage == "header" else 3 * 4096)
            file.write(b"\xff" * 8192)
    original_bytes = path.read_bytes()
    process = daemon.run_once(check=False)
    assert {"newer": "newer version", "foreign": "not a Timbrel"}.get(
        damage, "is damaged"
    ) in process.stderr
    assert (process.returncode, path.read_bytes()) == (1, original_bytes)


@pytest.mark.skipif(not psutil.LINUX, reason="needs Linux")
def test_the_daemon_process_imports_no_analysis_libraries(daemon):
    daemon.start().wait_until_idle()
    mapped_paths = [mapping.path for mapping in psutil.Process(daemon.process.pid).memory_maps()]
    assert any("/numpy/" in path for path in mapped_paths)
    assert [path for path in mapped_paths if re.search("/(scipy|numba|sklearn|av)/", path)] == []


def test_pause_and_resume(music_directory, daemon):
    daemon.start().wait_until_idle()
    daemon.run_cli("pause")
    write_song(music_directory / "a.flac", 1)
    daemon.wait_for_status(paused=True, pending=1, scanning=False, idle=False)
    assert not daemon.get_child_processes()
    daemon.run_cli("resume")
    daemon.wait_until_idle(indexed=1)
    wait_until(lambda: not daemon.get_child_processes())


def test_music_files_are_only_read(shared_daemon, library_directory):
    assert sum(len(names) for _, _, names in os.walk(library_directory)) == 30
    max_ctime = max(path.stat().st_ctime for path in library_directory.rglob("*"))
    assert max_ctime <= (shared_daemon.home / "config.toml").stat().st_mtime


@pytest.mark.parametrize("copy", [shutil.copy2, shutil.copyfile], ids=["same times", "new times"])
def test_a_backup_works_under_another_mount_point(library_directory, shared_daemon, tmp_path, copy):
    new_root = shutil.copytree(library_directory, tmp_path.resolve() / "mount", copy_function=copy)
    with Daemon(new_root) as second_daemon:
        second_daemon.state.mkdir()
        run_program(
            "timbreld",
            "backup",
            second_daemon.state / "library.sqlite",
            "--state",
            shared_daemon.state,
        )
        second_daemon.start().wait_until_idle(indexed=30, unavailable=0, pending=0, analysed=0)
        assert get_ids(second_daemon.get_tracks_by_name().values()) == get_ids(
            shared_daemon.get_tracks_by_name().values()
        )
        assert get_ranking(second_daemon.client.similar([1], 29)) == get_ranking(
            shared_daemon.client.similar([1], 29)
        )
        assert all(
            track["path"].startswith(str(new_root))
            for track in second_daemon.get_tracks_by_name().values()
        )
