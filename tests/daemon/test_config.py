"""Loading and validating config.toml."""

import re
import tomllib

import msgspec
import pytest

from support import ROOT, run_program
from timbrel.common.errors import TimbrelError
from timbrel.config import Config, load_config
from timbrel.pipeline.recipe import find_recipe


def test_sample_config_has_the_defaults_and_every_key(registry, tmp_path):
    assert load_config(ROOT / "config.toml") == Config()
    text = re.sub(r"(?m)^#(?=[\w\[])", "", (ROOT / "config.toml").read_text())
    assert tomllib.loads(text).keys() == {field.name for field in msgspec.structs.fields(Config)}
    (tmp_path / "config.toml").write_text(text)
    assert find_recipe("mine", load_config(tmp_path / "config.toml").recipes, registry).views


def test_paths_may_be_relative_or_begin_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    text = 'folders = ["~/Music", "../more"]\r\nendpoint = "ipc://~/socket"'
    (tmp_path / "config.toml").write_text(text, "utf-8-sig")
    config = load_config(tmp_path / "config.toml")
    assert config.folders == ["/home/someone/Music", str(tmp_path.parent / "more")]
    assert config.endpoint == "ipc:///home/someone/socket"


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("wokers = 2", "unknown key `wokers`; did you mean `workers`"),
        ("workers = 'two'", "at `workers`"),
        ("[metric]\nsorce = 'none'", "did you mean `source`"),
        ("[metric]\nsource = 'plays'", "needs a `path`"),
        ("workers = ", "line 1|end of document"),
    ],
)
def test_errors_name_the_file_and_the_key(tmp_path, text, expected_error):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(TimbrelError, match=f"config.toml: .*({expected_error})"):
        load_config(tmp_path / "config.toml")


@pytest.mark.parametrize(
    ("encoder", "expected_error"),
    [
        ('"qv"', "no encoder named `qv`; did you mean `vq`"),
        ('{ name = "vq", tao = 2 }', "did you mean `tau`"),
        ('{ name = "vq", k = 4 }', "tau cannot be more than k"),
    ],
)
def test_recipe_errors_name_the_file_and_the_cause(
    music_directory, daemon, encoder, expected_error
):
    daemon.config = f'recipes.default.views = [{{ feature = "mfs", encoder = {encoder} }}]'
    message = daemon.run_once(check=False).stderr
    assert expected_error in message
    assert "config.toml" in message


def test_nonexistent_music_directory_is_refused(tmp_path):
    assert (
        "is not a folder" in run_program("timbreld", "run", tmp_path / "Musik", check=False).stderr
    )
