import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from timbrel.common.errors import TimbrelError
from timbrel.tagging import text_encoder
from timbrel.tagging.lexicon import DATA_DIRECTORY, Lexicon
from timbrel.tagging.phrase_mapper import PhraseMapper
from timbrel.tagging.text_encoder import TextEncoder, fetch_encoder

# Read on import, before any fixture redirects the data directory.
MODEL_DIRECTORY = text_encoder.get_default_directory()


@pytest.fixture(scope="module")
def encoder():
    encoder = TextEncoder(MODEL_DIRECTORY)
    if not encoder.is_available:
        pytest.skip("the text encoder is not installed; run `timbreld fetch`")
    return encoder


@pytest.fixture(scope="module")
def mapper(lexicon, encoder, tmp_path_factory):
    return PhraseMapper(lexicon, encoder, tmp_path_factory.mktemp("cache"))


@pytest.fixture
def target_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(text_encoder, "get_default_directory", lambda: tmp_path / "target")
    return tmp_path / "target"


def test_a_missing_encoder_maps_nothing(lexicon, tmp_path):
    encoder = TextEncoder(tmp_path)
    assert PhraseMapper(lexicon, encoder, tmp_path).map_phrase("snowstorm") is None
    with pytest.raises(TimbrelError, match="no text encoder in"):
        encoder.embed_phrases(["snowstorm"])


def test_a_damaged_encoder_is_named(tmp_path):
    for name in ("model.onnx", "tokenizer.json"):
        (tmp_path / name).write_text("damaged")
    with pytest.raises(TimbrelError, match=f"cannot load the text encoder in {tmp_path}"):
        TextEncoder(tmp_path).embed_phrases(["snowstorm"])


def test_fetch_refuses_missing_and_wrong_files(tmp_path, target_directory):
    with pytest.raises(FileNotFoundError, match="does not contain"):
        fetch_encoder(tmp_path)
    (tmp_path / "model_quantized.onnx").write_text("another model")
    with pytest.raises(OSError, match="SHA-256 differs"):
        fetch_encoder(tmp_path)
    assert list(target_directory.iterdir()) == []


def test_fetch_installs_and_repairs_from_a_directory(encoder, target_directory):
    fetch_encoder(encoder.directory)
    (target_directory / "tokenizer.json").write_text("damaged")
    fetch_encoder(encoder.directory)
    assert TextEncoder(target_directory).content_hash == encoder.content_hash


def test_fetch_gives_up_on_a_hub_that_never_answers(tmp_path):
    script = (
        "from timbrel.tagging import text_encoder as module;"
        "module._HUB_TIMEOUT_SECONDS = 0.2; module.fetch_encoder(None)"
    )
    with socket.create_server(("127.0.0.1", 0)) as server:
        environment = {
            "HOME": str(tmp_path),
            "PYTHONPATH": os.pathsep.join(sys.path),
            "HF_ENDPOINT": f"http://127.0.0.1:{server.getsockname()[1]}",
            "HF_HUB_ETAG_TIMEOUT": "100000",
        }
        result = subprocess.run(
            [sys.executable, "-c", script], env=environment, capture_output=True, text=True
        )
    assert "OSError: cannot download onnx/model_quantized.onnx" in result.stderr


def test_threads_get_the_same_embeddings(encoder):
    phrases = ["rain", "a sunny day", "long " * 1000, "\ud800", ""]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(TextEncoder(encoder.directory).embed_phrases, [phrases] * 4))
    for vectors in results:
        np.testing.assert_array_equal(vectors, encoder.embed_phrases(phrases))
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize(
    ("phrase", "name"),
    [
        ("snowstorm", "snow"),
        ("terrified", "scary"),
        ("violinist", "violin"),
        ("nigerian", "african"),
    ],
)
def test_maps_a_phrase_to_related_entries(mapper, phrase, name):
    assert mapper.map_phrase(phrase).entries[0][0].name == name


@pytest.mark.parametrize(
    "phrase", ["xqzt", "asdkjh", "diana krall", "margaret", "honestly", "mortgage", "", "?!"]
)
def test_ignores_gibberish_names_and_filler(mapper, phrase):
    assert mapper.map_phrase(phrase) is None


def test_maps_to_a_library_tag_only_if_it_is_nearer(mapper):
    tags = ["bedtime for children", "seen live"]
    assert mapper.map_phrase("kids bedtime", tags).tag == "bedtime for children"
    assert mapper.map_phrase("snowstorm", tags).tag is None


def test_the_cache_is_reused_repaired_and_keyed_by_the_lexicon(encoder, tmp_path, monkeypatch):
    directory, cache_directory = tmp_path / "lexicon", tmp_path / "cache"
    shutil.copytree(DATA_DIRECTORY, directory)
    batch_sizes = []

    def embed_phrases(phrases):
        batch_sizes.append(len(phrases))
        return np.random.default_rng(0).normal(size=(len(phrases), 8))

    def count_rebuilds():
        PhraseMapper(Lexicon(directory), encoder, cache_directory).prepare_embeddings()
        return len(batch_sizes)

    monkeypatch.setattr(encoder, "embed_phrases", embed_phrases)
    assert [count_rebuilds(), count_rebuilds()] == [1, 1]
    (cache_file,) = cache_directory.iterdir()
    cache_file.write_bytes(cache_file.read_bytes()[:200])
    assert [count_rebuilds(), count_rebuilds()] == [2, 2]
    with (directory / "moods.toml").open("a") as file:
        file.write("'very glad' = '1 happy'\n")
    assert count_rebuilds() == 3
