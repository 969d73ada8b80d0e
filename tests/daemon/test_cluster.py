"""A real Dask scheduler and real workers, on loopback."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import ExitStack, closing

import pytest

from support import BIN, wait_until, write_song

pytest.importorskip("distributed", reason="the `dask` extra is not installed")

# A worker on which the built-in decoder has another version.
OUTDATED_DECODER_SOURCE = """
import timbrel_plugins.decoders as decoders
decoders.PyAV.version = 99
"""


class LoopbackCluster:
    def __init__(self, directory, stack):
        self._directory, self._stack = directory, stack
        scheduler_file = directory / "scheduler.json"
        self.scheduler = self._start_process(
            "scheduler", "--port", "0", "--scheduler-file", scheduler_file
        )
        self.address = json.loads(
            wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text())
        )["address"]

    def start_worker(self, **environment):
        options = ("--nthreads", "1", "--no-nanny", "--local-directory", self._directory)
        return self._start_process("worker", self.address, *options, **environment)

    def _start_process(self, *arguments, **environment):
        loopback_options = (
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        )
        process = subprocess.Popen(
            [BIN / "dask", *arguments, *loopback_options], env=os.environ | environment
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process


@pytest.fixture
def dask(tmp_path):
    with ExitStack() as stack:
        yield LoopbackCluster(tmp_path, stack)


def fetch_stored_results(daemon):
    with closing(sqlite3.connect(daemon.state / "library.sqlite")) as db:
        query = """SELECT partial_hash, extractor, data FROM results
            JOIN recordings ON id = recording ORDER BY 1, 2"""
        return db.execute(query).fetchall()


def test_results_are_complete_after_worker_and_scheduler_failures(
    dask, library_directory, music_directory, daemon, shared_daemon
):
    # The workers can read the files only at the mapped path.
    path_mapping = f'paths = {{ "{music_directory}" = "{library_directory}" }}'
    daemon.config = f'[cluster]\nscheduler = "{dask.address}"\n{path_mapping}'
    first_worker, _ = dask.start_worker(), dask.start_worker()
    daemon.start().wait_until_idle(cluster={"workers": 2, "analysed": 0})

    def copy_styles(*styles):
        for name in styles:
            shutil.copytree(library_directory / name, music_directory / name)

    copy_styles("ambient", "piano", "metal")
    wait_until(lambda: daemon.client.status()["cluster"]["analysed"] >= 2)
    first_worker.kill()
    wait_until(lambda: daemon.wait_until_idle(indexed=18)["cluster"]["workers"] == 1)
    previous_count = daemon.client.status()["cluster"]["analysed"]
    copy_styles("techno")
    assert daemon.wait_until_idle(indexed=24)["cluster"]["analysed"] == previous_count + 6

    copy_styles("chiptune")
    dask.scheduler.kill()
    daemon.wait_until_idle(indexed=30, skipped=0, retrying=0)
    wait_until(lambda: "is unreachable" in str(daemon.client.status()["faults"]))
    assert fetch_stored_results(daemon) == fetch_stored_results(shared_daemon)
    daemon.stop()


def test_pretrained_weights_are_sent_to_workers(
    dask, installed_weights, installed_yamnet, music_directory, daemon, tmp_path
):
    dask.start_worker(XDG_DATA_HOME=str(tmp_path / "nothing"))
    daemon.config = f'[cluster]\nscheduler = "{dask.address}"'
    daemon.start().wait_until_idle(weights=True, cluster={"workers": 1, "analysed": 0})
    write_song(music_directory / "a.flac", 1)
    daemon.wait_until_idle(indexed=1, cluster={"workers": 1, "analysed": 1}, faults=[])
    for tag in ("jazz", "saxophone"):
        assert daemon.client.search(tag)[0]["tags"][0]["source"] == "pretrained"


def test_outdated_misconfigured_and_frozen_workers_fall_back_to_local_analysis(
    dask, music_directory, daemon, tmp_path
):
    (tmp_path / "sitecustomize.py").write_text(OUTDATED_DECODER_SOURCE)
    paths = [str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])]
    outdated_worker = dask.start_worker(PYTHONPATH=os.pathsep.join(paths))
    path_mapping = f'paths = {{ "{music_directory}" = "{tmp_path}/other" }}'
    daemon.config = f'[cluster]\nscheduler = "{dask.address}"\n{path_mapping}'
    daemon.start().wait_until_idle(cluster={"workers": 1, "analysed": 0})
    write_song(music_directory / "a.flac", 1)
    status = daemon.wait_until_idle(indexed=1, cluster={"workers": 0, "analysed": 0})
    assert "is refused: its version of decoder `pyav` is 99" in status["faults"][0]

    outdated_worker.terminate()
    current_worker = dask.start_worker()
    daemon.wait_until_idle(cluster={"workers": 1, "analysed": 0}, faults=[])
    write_song(tmp_path / "other/b.flac", 2)
    write_song(music_directory / "b.flac", 3)
    status = daemon.wait_until_idle(indexed=2, cluster={"workers": 0, "analysed": 0})
    assert "has a different file" in status["faults"][0]

    current_worker.send_signal(signal.SIGSTOP)
    write_song(music_directory / "c.flac", 4)
    assert "does not respond" in daemon.wait_until_idle(indexed=3)["faults"][0]
