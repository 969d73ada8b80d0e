import os
import shutil
import subprocess

import pytest

from client_support import WARNING, add_warning, run_relay
from support import ROOT

EXAMPLE_DIRECTORY = ROOT / "clients/examples/node"
pytestmark = [
    pytest.mark.skipif(not shutil.which("node"), reason="node is not installed"),
    pytest.mark.skipif(
        not (EXAMPLE_DIRECTORY / "node_modules").is_dir(),
        reason="run `npm install` in clients/examples/node",
    ),
]


def run_example(endpoint, file):
    command = ["node", EXAMPLE_DIRECTORY / "similar.js", file]
    environment = os.environ | {"TIMBREL_ENDPOINT": endpoint}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=30)


def test_results_equal_those_of_the_python_client(shared_daemon, library_directory):
    seed = library_directory / "piano/piano-1.flac"
    process = run_example(shared_daemon.endpoint, seed)
    assert process.returncode == 0, process.stderr
    scores, paths = zip(*(line.split("\t") for line in process.stdout.splitlines()), strict=True)
    expected = shared_daemon.client.similar([seed])
    assert list(paths) == [track["path"] for track in expected]
    assert [*map(float, scores)] == pytest.approx([track["score"] for track in expected], abs=0.006)


def test_it_shows_the_daemons_error(shared_daemon, library_directory):
    process = run_example(shared_daemon.endpoint, library_directory / "absent.flac")
    assert (process.returncode, process.stdout) == (1, "")
    assert process.stderr.startswith("no track in the library matches")


def test_it_times_out_without_a_daemon(daemon, music_directory):
    process = run_example(daemon.endpoint, music_directory / "a.flac")
    assert (process.returncode, process.stderr) == (1, f"no daemon answers at {daemon.endpoint}\n")


def test_it_shows_warnings(shared_daemon, library_directory):
    with run_relay(shared_daemon, add_warning) as relay:
        process = run_example(relay.endpoint, library_directory / "piano/piano-1.flac")
    assert (process.returncode, process.stderr) == (0, f"Warning: {WARNING['message']}\n")
