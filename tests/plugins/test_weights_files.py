"""Downloading and installing files of weights."""

import hashlib
import http.server
import os
import shutil
import socket
import threading
from functools import partial

import pytest

from timbrel_plugins import weights_files
from timbrel_plugins.musicnn.release import WHEEL
from timbrel_plugins.weights_files import WeightsFile, download_url

DATA = b"weights" * 1000


@pytest.fixture
def server_url(tmp_path, monkeypatch):
    """The URL at which the directory `tmp_path / "public"` is served."""
    monkeypatch.setenv("no_proxy", "*")
    (tmp_path / "public").mkdir()
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "public")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def create_weights_file(base_url):
    download = partial(download_url, f"{base_url}/model.bin")
    return WeightsFile("model.bin", hashlib.sha256(DATA).hexdigest(), download)


def test_only_a_download_with_the_right_checksum_is_installed(data_home, server_url, tmp_path):
    file, published = create_weights_file(server_url), tmp_path / "public/model.bin"
    with pytest.raises(ConnectionError, match="404"):
        file.install(None)
    published.write_bytes(DATA[:-1])
    with pytest.raises(OSError, match="SHA-256 differs"):
        file.install(None)
    assert not list(file.path.parent.iterdir())
    published.write_bytes(DATA)
    file.install(None)
    assert file.read(None) == DATA

    file.path.write_bytes(b"damaged")
    file.install(None)
    published.unlink()
    file.install(None)  # needs no download
    assert file.read(None) == DATA


def test_a_server_that_never_replies_times_out(data_home, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(weights_files, "_TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        file = create_weights_file(f"http://127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(ConnectionError, match="timed out"):
            file.install(None)


@pytest.mark.parametrize(("name", "source"), [("model.bin", "."), ("renamed", "renamed")])
def test_a_local_copy_is_installed_from_a_directory_or_a_file(data_home, tmp_path, name, source):
    file = WeightsFile("model.bin", hashlib.sha256(DATA).hexdigest(), download=None)
    (tmp_path / "renamed").write_bytes(b"another model")
    with pytest.raises(FileNotFoundError):
        file.install(tmp_path / source)
    (tmp_path / name).write_bytes(DATA)
    file.install(tmp_path / source)
    assert file.read(None) == DATA


def test_the_wheel_comes_from_the_index_configured_for_uv(
    data_home, weights_path, server_url, tmp_path, monkeypatch
):
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_DEFAULT_INDEX", server_url)
    (tmp_path / "public/musicnn").mkdir()
    shutil.copy(weights_path, tmp_path / "public/musicnn")
    WHEEL.install(None)
    assert WHEEL.path.read_bytes() == weights_path.read_bytes()
