"""`timbreld fetch`, and what a library gains from the models that it installs."""

import json
import shutil
import socket
import sqlite3
from contextlib import closing
from functools import partial
from importlib import resources

import numpy as np
import pytest
from click.testing import CliRunner

from support import run_program, write_song
from timbrel.cli.fetch import fetch
from timbrel.common.errors import TimbrelError
from timbrel.evaluation.synthesis import SYNTHESIS_RATE, write_audio
from timbrel.service.pretrained_models import list_pretrained_models
from timbrel.tagging.text_encoder import TextEncoder
from timbrel_plugins import yamnet
from timbrel_plugins.musicnn.release import WHEEL
from timbrel_plugins.weights_files import download_url


def get_presence(registry):
    models = list_pretrained_models(registry, TextEncoder())
    return {model.name: model.check_presence() for model in models}


def test_fetch_explains_an_unreachable_model_and_succeeds(installed_weights, registry, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        download = partial(download_url, f"http://127.0.0.1:{unlistening.getsockname()[1]}/model")
        monkeypatch.setattr(yamnet, "MODEL_FILE", yamnet.MODEL_FILE._replace(download=download))
        result = CliRunner().invoke(fetch, catch_exceptions=False)
    assert result.exit_code == 0
    assert result.stdout == f"The weights of `musicnn` are in {WHEEL.path}.\n"
    for text in (
        "refused",
        "`yamnet` is missing",
        "instruments",
        "--from yamnet_spectra_in.tflite",
    ):
        assert text in result.stderr
    assert get_presence(registry) == {"musicnn": True, "yamnet": False}


def test_fetch_installs_the_valid_models_of_a_directory(data_home, yamnet_path, registry, tmp_path):
    with pytest.raises(TimbrelError, match="holds none of the models"):
        CliRunner().invoke(fetch, ["--from", tmp_path], catch_exceptions=False)
    shutil.copy(yamnet_path, tmp_path)
    (tmp_path / WHEEL.name).write_bytes(b"truncated")
    process = run_program("timbreld", "fetch", "--from", tmp_path, check=False)
    assert (process.returncode, "SHA-256 differs" in process.stderr) == (1, True)
    assert get_presence(registry) == {"musicnn": False, "yamnet": True}
    assert list(WHEEL.path.parent.iterdir()) == [yamnet.MODEL_FILE.path]


def read_result_rows(daemon):
    with closing(sqlite3.connect(daemon.state / "library.sqlite")) as db:
        return set(db.execute("SELECT rowid, recording, extractor FROM results"))


def get_kinds(daemon):
    return {name: track["kind"] for name, track in daemon.get_tracks_by_name().items()}


def test_a_library_gains_yamnet_and_keeps_its_second_opinion(
    data_home, weights_path, yamnet_path, music_directory, daemon, tmp_path
):
    kind_model = json.loads(resources.read_text("timbrel.pipeline", "starters/kinds.json"))
    kind_model["all_features"]["bias"] = [0, 0, 1000]  # every track is noise
    (tmp_path / "kinds.json").write_text(json.dumps(kind_model))
    daemon.config = f'kind_model = "{tmp_path / "kinds.json"}"'
    write_song(music_directory / "short.flac", 2)
    write_song(music_directory / "excerpted.flac", 3, seconds=120, rate=16_000)
    noise = np.random.default_rng(0).normal(0, 0.1, 5 * SYNTHESIS_RATE)
    write_audio(music_directory / "noise.flac", np.float32(noise))
    daemon.start().wait_until_idle(indexed=3, weights=False)
    assert set(get_kinds(daemon).values()) == {"noise"}
    previous_rows = read_result_rows(daemon)

    expected = {"short.flac": "music", "excerpted.flac": "music", "noise.flac": "noise"}
    run_program("timbreld", "fetch", "--from", yamnet_path)
    daemon.wait_until_idle(indexed=3, analysed=6, next_model=None, faults=[])
    assert get_kinds(daemon) == expected
    assert daemon.client.search("saxophone")[0]["tags"][0]["source"] == "pretrained"
    rows = read_result_rows(daemon)
    assert previous_rows < rows
    assert len(rows - previous_rows) == 3 + 2  # YAMNet's vectors, and the changes of kind

    # With musicnn, every track is classified again.
    run_program("timbreld", "fetch", "--from", weights_path)
    daemon.wait_until_idle(indexed=3, analysed=9, next_model=None, faults=[], weights=True)
    assert get_kinds(daemon) == expected
