import compileall
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support import ROOT, Daemon
from timbrel.evaluation.synthesis import write_library
from timbrel.pipeline.plugin_registry import PluginRegistry
from timbrel.workers.worker_pool import WORKER_NICENESS
from timbrel_plugins.musicnn.release import WHEEL
from timbrel_plugins.yamnet import MODEL_FILE

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


FETCHED_PATHS = {file: file.path for file in (WHEEL, MODEL_FILE)}
"""Where `timbreld fetch` installs each model, before the tests hide the user's directories."""


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        return
    # Hundreds of processes import these, and the environment may forbid them to keep bytecode.
    for package in ("daemon/timbrel", "plugins/timbrel_plugins", "clients/timbrel_client"):
        compileall.compile_dir(ROOT / package, quiet=2)
    # Otherwise one test's browser or daemon would leave another test's workers no time at all.
    os.nice(max(0, WORKER_NICENESS - 1 - os.nice(0)))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A script's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def private_home():
    """Keep every process away from the user's own configuration, state and socket."""
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        for kind in ("CONFIG", "DATA", "STATE"):
            patch.setenv(f"XDG_{kind}_HOME", os.path.join(home, kind.lower()))
        patch.delenv("TIMBREL_ENDPOINT", raising=False)
        patch.delenv("TIMBREL_KEY", raising=False)
        yield


@pytest.fixture(scope="session")
def registry():
    return PluginRegistry()


def get_fetched_path(file):
    """Return the user's copy of the weights `file`, or skip the test if there is none."""
    if not FETCHED_PATHS[file].is_file():
        pytest.skip(f"{file.name} is missing: run `timbreld fetch`")
    return FETCHED_PATHS[file]


@pytest.fixture(scope="session")
def weights_path():
    """The path of musicnn's weights."""
    return get_fetched_path(WHEEL)


@pytest.fixture(scope="session")
def yamnet_path():
    return get_fetched_path(MODEL_FILE)


@pytest.fixture
def data_home(tmp_path, monkeypatch):
    """A data directory with no models, for this process and those that it starts."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def installed_weights(data_home, weights_path):
    """musicnn is installed in `data_home`."""
    WHEEL.install(weights_path)


@pytest.fixture
def installed_yamnet(data_home, yamnet_path):
    """YAMNet is installed in `data_home`."""
    MODEL_FILE.install(yamnet_path)


@pytest.fixture(scope="session")
def library_directory(tmp_path_factory):
    """Six tracks in each of five styles, of which the first three have a genre. Read only."""
    folder = tmp_path_factory.mktemp("library").resolve()
    write_library(folder)
    return folder


@pytest.fixture(scope="session")
def shared_daemon(library_directory):
    """An idle daemon on that library, for tests that change nothing."""
    with Daemon(library_directory) as running:
        running.start().wait_until_idle()
        yield running


@pytest.fixture
def music_directory(tmp_path):
    (folder := tmp_path.resolve() / "music").mkdir()
    return folder


@pytest.fixture
def library_copy(library_directory, music_directory):
    """A copy of the library in `music_directory`."""
    return Path(shutil.copytree(library_directory, music_directory, dirs_exist_ok=True))


@pytest.fixture
def daemon(music_directory):
    """A daemon on `music_directory`, not yet started."""
    with Daemon(music_directory) as prepared:
        yield prepared


@pytest.fixture
def indexed_library(library_copy, daemon, shared_daemon):
    """As `library_copy`, and `daemon` has analysed it already."""
    daemon.copy_state_from(shared_daemon)
    return library_copy
