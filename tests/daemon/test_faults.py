"""Isolation of crashes, hangs and errors in plugins and files."""

import subprocess

import pytest

from support import get_ids, run_program, wait_until, write_song

DECODER_SOURCE = """
import errno, os, time
from timbrel.api import Decoder, UnreadableError, hookimpl

class Faulty(Decoder, frozen=True):
    name = "faulty"
    priority = 200

    def open(self, path):
        if path.endswith(b"crash.flac"):
            os.abort()
        if path.endswith(b"hang.flac"):
            time.sleep(1000)
        if os.path.exists(path + b".txt"):
            raise OSError(errno.EIO, "Input/output error")
        raise UnreadableError("declined")

@hookimpl
def register_plugins(register):
    register(Faulty)
"""
ENCODER_TEMPLATE = """
import os, numpy as np
from timbrel.api import Encoder, hookimpl

class Mine(Encoder, frozen=True):
    name = "mine"
    version = {version}

    def encode(self, frames, learned):
        if os.path.exists(__file__ + ".broken"):
            return {fault}
        return np.abs(frames) ** self.version

@hookimpl
def register_plugins(register):
    register(Mine)
"""
RECIPE_CONFIG = """
plugins = ["mine.py"]
recipe = "mine"
recipes.mine.views = [{ feature = "mfcc", encoder = "mine" }]
"""


def install_encoder(daemon, version=1, fault="frames"):
    (daemon.home / "mine.py").write_text(ENCODER_TEMPLATE.format(version=version, fault=fault))
    daemon.config = RECIPE_CONFIG


def test_decoder_crashes_and_hangs_skip_the_file_and_io_errors_are_retried(music_directory, daemon):
    (daemon.home / "faulty.py").write_text(DECODER_SOURCE)
    daemon.config = 'plugins = ["faulty.py"]\nstall_seconds = 3'
    for seed, name in enumerate(["crash", "hang", "good", "io_error"]):
        write_song(music_directory / f"{name}.flac", seed)
    (music_directory / "io_error.flac.txt").touch()
    daemon.start("--recipe", "no-encoding")
    assert (
        "Input/output error" in daemon.wait_until_idle(indexed=1, skipped=2, pending=1)["faults"][0]
    )
    assert (
        daemon.get_tracks_by_name()["crash.flac"]["reason"]
        == "decoder `faulty` crashes on this file"
    )
    assert (
        daemon.get_tracks_by_name()["hang.flac"]["reason"] == "decoder `faulty` hangs on this file"
    )
    (music_directory / "io_error.flac.txt").unlink()
    daemon.wait_until_idle(indexed=2, skipped=2, faults=[])


def test_a_killed_worker_skips_no_file(library_copy, daemon):
    daemon.start()
    wait_until(lambda: daemon.client.status()["indexed"])
    daemon.get_child_processes()[0].kill()
    daemon.wait_until_idle(indexed=30, skipped=0)


@pytest.mark.parametrize(
    ("fault", "expected_message"),
    [
        ("1 / 0", "encoder `mine` raised ZeroDivisionError"),
        ("frames[1:]", "encoder `mine` returned shape"),
        ("frames * np.nan", "encoder `mine` returned NaN"),
        ("frames[:, 1:]", "encoder `mine` and pooling `mean` gave 38 numbers"),
        ("os.abort()", "encoder `mine` crashes"),
    ],
)
def test_an_encoder_error_names_the_plugin_and_skips_no_file(
    music_directory, daemon, fault, expected_message
):
    install_encoder(daemon, fault=fault)
    write_song(music_directory / "a.flac", 1)
    daemon.start().wait_until_idle(indexed=1)
    (daemon.home / "mine.py.broken").touch()
    write_song(music_directory / "b.flac", 2)
    assert (
        expected_message
        in daemon.wait_until_idle(indexed=1, pending=1, skipped=0, retrying=1)["faults"][0]
    )
    (daemon.home / "mine.py.broken").unlink()
    daemon.wait_until_idle(indexed=2, faults=[])


def test_a_plugin_that_fails_to_import(music_directory, daemon):
    install_encoder(daemon)
    (daemon.home / "mine.py").write_text("import no_such_module")
    process = daemon.run_once(check=False)
    assert process.returncode == 1
    assert "mine.py failed to load: ModuleNotFoundError" in process.stderr
    listing = run_program("timbreld", "plugins", "--config", daemon.home / "config.toml").stdout
    assert "failed: ModuleNotFoundError" in listing
    assert "encoder\tvq\t1\tk=1024, tau=8" in listing
    assert daemon.run_once("--recipe", "paper").returncode == 0


def test_a_new_plugin_version_replaces_the_model_atomically(library_copy, daemon):
    install_encoder(daemon)
    old_model = daemon.start().wait_until_idle(indexed=30)["model"]
    daemon.client.label([{"track": 1, "tag": "mine", "value": True}])
    original_ids = get_ids(daemon.client.similar([1], 29))
    daemon.stop()
    install_encoder(daemon, version=2, fault="1 / 0")
    (daemon.home / "mine.py.broken").touch()
    daemon.start().wait_until_idle(indexed=30, model=old_model, retrying=1)
    assert get_ids(daemon.client.similar([1], 29)) == original_ids
    (daemon.home / "mine.py.broken").unlink()
    wait_until(
        lambda: (
            len(daemon.client.similar([1], 29)) == 29
            and daemon.client.status()["model"] != old_model
        )
    )
    assert get_ids(daemon.client.similar([1], 29)) != original_ids
    assert daemon.client.search("mine", 1)[0]["id"] == 1


def test_a_new_decoder_version_reanalyzes_its_files(music_directory, daemon):
    decoder_template = """
from timbrel.api import hookimpl
from timbrel_plugins.decoders import Sndfile

class Mine(Sndfile, frozen=True):
    name, priority, version = "mine", 200, %d

@hookimpl
def register_plugins(register):
    register(Mine)
"""
    write_song(music_directory / "a.flac", 1)
    daemon.config = 'plugins = ["mine.py"]'
    for version, analyzed_count in ((1, 1), (1, 0), (22, 1)):
        (daemon.home / "mine.py").write_text(decoder_template % version)
        assert f"{analyzed_count} analysed" in daemon.run_once().stderr


def test_a_plugins_failure_shows_in_the_exit_status_and_has_a_traceback(music_directory, daemon):
    write_song(music_directory / "a.flac", 1)
    install_encoder(daemon, fault="1 / 0")
    (daemon.home / "mine.py.broken").touch()
    config = ("--config", daemon.home / "config.toml")
    daemon.start("--verbose")
    assert daemon.run_cli("status", "--wait", check=False).returncode == 1
    check_process = run_program("timbreld", "plugins", "--check", "mine", *config, check=False)
    assert all("return 1 / 0" in text for text in (daemon.log, check_process.stderr))


def test_a_deeply_nested_directory_does_not_affect_others(music_directory, daemon):
    daemon.start().wait_until_idle()
    subprocess.run(["mkdir", "-p", "d/" * 1100], cwd=music_directory, check=True)
    try:
        write_song(music_directory / "a.flac", 1)
        daemon.wait_until_idle(indexed=1)
        write_song(music_directory / "later/b.flac", 2)
        daemon.wait_until_idle(indexed=2)
    finally:
        subprocess.run(["rm", "-rf", "d"], cwd=music_directory, check=True)
