"""Real processes and files for the tests."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from timbrel.evaluation.synthesis import STYLES, synthesize_track, write_audio
from timbrel.storage.database.connections import DATABASE_FILE_NAME
from timbrel_client import Client, NotRunningError

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent


def run_program(program, *arguments, check=True, **options):
    """Run `program`, which is `timbrel` or `timbreld`. With `check`, it must exit with 0."""
    options.setdefault("text", True)
    result = subprocess.run([BIN / program, *map(str, arguments)], capture_output=True, **options)
    assert not check or result.returncode == 0, result.stderr
    return result


def wait_until(condition, timeout=60, interval=0.02):
    """Return the first true value of `condition()`, which is polled every `interval` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout} s waiting for {condition}"
        time.sleep(interval)
    return value


def write_song(path, seed, seconds=4.0, tags=None, **options):
    """Write synthetic music to `path`. Each `seed` gives a different song."""
    return write_audio(
        path, synthesize_track(STYLES[seed % len(STYLES)], seed, seconds), tags, **options
    )


def get_ids(tracks):
    return [track["id"] for track in tracks]


class ApproximateScore(float):
    """A score that equals any number within 1e-4 of it."""

    def __eq__(self, other):
        return abs(self - other) < 1e-4


def get_ranking(tracks):
    """Return the (id, score) pairs of `tracks`, with scores that compare approximately."""
    return [(track["id"], ApproximateScore(track["score"])) for track in tracks]


def get_style(track):
    return Path(track["path"]).parent.name


class Daemon:
    """`timbreld run` as a process, with its own state and socket."""

    def __init__(self, *music_directories):
        self.music_directories = list(music_directories)
        self.home = Path(tempfile.mkdtemp(prefix="tb"))  # short enough for a socket's path
        self.state = self.home / "state"
        self.endpoint = f"ipc://{self.home}/socket"
        self.config = ""
        self.env = None
        self.process = None
        self.client = Client(self.endpoint)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
            print(self.log)
        self.client.close()
        shutil.rmtree(self.home)

    @property
    def log(self):
        return (self.home / "log").read_text(errors="replace")

    def build_arguments(self, *options):
        default_config = "" if "settle_seconds" in self.config else "settle_seconds = 0.2\n"
        (self.home / "config.toml").write_text(default_config + self.config)
        path_options = ["--config", self.home / "config.toml", "--state", self.state]
        return [
            "run",
            *self.music_directories,
            *path_options,
            "--endpoint",
            self.endpoint,
            "--workers",
            "1",
            *options,
        ]

    def copy_state_from(self, other):
        """Copy the database of the daemon `other`, so that its music needs no analysis."""
        self.state.mkdir()
        source, target = (
            sqlite3.connect(daemon.state / DATABASE_FILE_NAME) for daemon in (other, self)
        )
        with closing(source), closing(target):
            source.backup(target)

    def launch(self, *options, prefix=(), **popen_options):
        with (self.home / "log").open("a") as log:
            command = [*(prefix or [BIN / "timbreld"]), *self.build_arguments(*options)]
            self.process = subprocess.Popen(
                command, stderr=log, **{"env": self.env, **popen_options}
            )

    def start(self, *options, **launch_options):
        self.launch(*options, **launch_options)
        wait_until(self.poll_status)
        return self

    def run_once(self, *options, check=True):
        return run_program("timbreld", *self.build_arguments("--once", *options), check=check)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(10) == 0

    def wait_until_idle(self, **expected):
        """Return the status, once the daemon is idle and the status has the `expected` fields."""
        return self.wait_for_status(idle=True, **expected)

    def wait_for_status(self, timeout=60, **expected):
        """Return the status, once it has the `expected` fields."""

        def get_matching_status():
            status = self.client.status()
            return status if expected.items() <= status.items() else None

        try:
            return wait_until(get_matching_status, timeout)
        except AssertionError:
            raise AssertionError(
                f"expected {expected}, but the status is {self.client.status()}"
            ) from None

    def get_tracks_by_name(self):
        """Return the tracks by file name."""
        return {os.path.basename(track["path"]): track for track in self.client.tracks()}

    def get_child_processes(self):
        return psutil.Process(self.process.pid).children()

    def run_cli(self, *arguments, **options):
        return run_program("timbrel", "--endpoint", self.endpoint, *arguments, **options)

    def poll_status(self):
        assert self.process.poll() is None, self.log
        try:
            return self.client.status()
        except NotRunningError:
            return None


def synthesize_band(bpm, tonic, minor, seconds, rate):
    """Return samples of drums, bass and the chords I, IV, V, I. `tonic` is in semitones from C."""
    time = np.arange(round(seconds * rate)) / rate
    beat, phase = np.divmod(time * bpm / 60, 1)
    seconds_since_beat = phase * 60 / bpm
    degree = np.array([0, 5, 7, 0])[(beat // 2 % 4).astype(int)]
    third = 4 - minor * (degree != 7)
    notes = (degree - 12, degree, degree + third, degree + 7, degree + 12)
    pitches = [130.81 * 2 ** ((tonic + note) / 12) for note in notes]
    chords = sum(
        np.sin(2 * np.pi * n * hertz * time) / n**2 for hertz in pitches for n in (1, 2, 3)
    )
    noise = np.random.default_rng(0).normal(size=len(time))
    kick = np.sin(2 * np.pi * 50 * seconds_since_beat) * np.exp(-30 * seconds_since_beat)
    snare = (beat % 2) * np.exp(-30 * seconds_since_beat)
    drums = 3 * kick + noise * (snare + 0.3 * np.exp(-30 * (phase % 0.5)))
    return 0.08 * (chords * np.exp(-2 * seconds_since_beat) + drums)
