"""The examples of the manual, run as they stand."""

import json
import os
import re
import shutil
import subprocess
import sys

import msgpack
import pytest
import zmq

from support import BIN, ROOT, Daemon, get_style, run_program
from timbrel.config import load_config
from timbrel.pipeline.recipe import find_recipe
from timbrel.server.operations import OPERATIONS
from timbrel_client import Client

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# These depend on the order of indexing or on the model, so only their type is compared.
VARYING = {"id", "score", "cursor", "path", "artist", "duration", "tag", "share"}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / "docs" / page).read_text())


def assert_like(shown, found, key=None):
    if isinstance(shown, dict):
        for name, value in shown.items():
            assert_like(value, found[name], name)
    elif isinstance(shown, list) and shown:
        assert len(found) >= len(shown)
        for pair in zip(shown, found, strict=False):
            assert_like(*pair)
    else:
        assert type(shown) is type(found) if key in VARYING else shown == found, key


@pytest.fixture
def home(tmp_path_factory, library_directory, shared_daemon):
    """A home folder with ~/Music, which is indexed already, and a shell that runs in it."""
    home = tmp_path_factory.mktemp("h").resolve()
    shutil.copytree(library_directory, home / "Music")
    (state := home / "timbrel").mkdir()
    run_program("timbreld", "backup", state / "library.sqlite", "--state", shared_daemon.state)
    with Daemon() as spare:  # for its short socket path
        environment = os.environ | {
            "HOME": str(home),
            "XDG_DATA_HOME": str(home),
            "TIMBREL_ENDPOINT": spare.endpoint,
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        }

        def shell(script):
            command = ["bash", "-ec", f"trap 'kill $(jobs -p) || true; wait' EXIT\n{script}"]
            done = subprocess.run(
                command, cwd=home, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
            return done.stdout

        yield home, shell


def test_the_protocols_examples(library_copy, shared_daemon):
    text = (ROOT / "docs/protocol.md").read_text()
    examples = re.findall(r"(?m)^> (.*)\n< (.*)$", text.replace('"/music', f'"{library_copy}'))
    with (
        Daemon(library_copy) as daemon,
        zmq.Context() as context,
        context.socket(zmq.REQ) as socket,
    ):
        daemon.copy_state_from(shared_daemon)
        daemon.start().wait_until_idle(indexed=30)
        socket.rcvtimeo, socket.linger = 60_000, 0
        socket.connect(daemon.endpoint)
        for request, reply in examples:
            socket.send(msgpack.packb(json.loads(request)))
            assert_like(json.loads(reply), msgpack.unpackb(socket.recv()))
    assert len(examples) >= 15
    headings = re.findall(r"\w+", " ".join(re.findall(r"(?m)^### (.*)", text)))
    assert set(headings) == set(OPERATIONS)


def test_the_commands_of_the_usage_page_and_the_python_program(home, weights_path):
    folder, shell = home
    (folder / "example.py").write_text(*blocks("python.md", "python"))
    script = f"timbreld fetch --from {weights_path}\n" + "".join(blocks("usage.md", "sh"))
    output = shell(f"{script}{sys.executable} example.py")
    assert "Saved 2 labels from 2 rows" in output
    assert "#EXTM3U" in output
    assert "/Music/" in (folder / "dinner.m3u").read_text()
    assert all("/Music/piano/" in line for line in output.splitlines()[-5:])


def test_every_method_of_the_client_is_documented():
    text = (ROOT / "docs/python.md").read_text()
    methods = {name for name in dir(Client) if not name.startswith("_")} - {"close"}
    assert methods == set(re.findall(r"`([a-z_]+)\(", text))


def test_the_commands_of_the_running_page(home):
    output = home[1]("".join(blocks("running.md", "sh")))
    assert "Stopped." in output


def test_the_plugin_tutorial(home):
    folder, shell = home
    (folder / "signs.py").write_text(blocks("plugins.md", "python")[0])
    (folder / "config.toml").write_text(*blocks("plugins.md", "toml"))
    output = shell("".join(blocks("plugins.md", "sh")))
    assert "encoder `signs` keeps the contract" in output
    systems = json.loads((folder / "evaluation/results.json").read_text())["systems"]
    assert systems["signs"]["qbe_auc"]["value"] > 0.8


def test_the_embedding_and_the_fact(library_copy, daemon):
    (daemon.home / "mine.py").write_text(blocks("plugins.md", "python")[1])
    daemon.run_once()
    daemon.config = 'plugins = ["mine.py"]\nrecipes.mine.views = [{ feature = "octaves" }]'
    daemon.start().wait_until_idle(indexed=30, analysed=0, refined=30)
    crests = sorted(track["crest"] for track in daemon.client.tracks())
    assert (
        len(daemon.run_cli("tracks", "--where", f"min_crest={crests[20]}").stdout.splitlines())
        == 10
    )
    for name in ("octaves", "crest"):
        run_program("timbreld", "plugins", "--check", name, "--config", daemon.home / "config.toml")
    daemon.stop()
    daemon.start("--recipe", "mine").wait_until_idle(recipe="mine")
    (best,) = daemon.client.search("bassy", 1)
    assert (get_style(best), best["tags"][0]["source"]) == ("techno", "pretrained")


@pytest.mark.parametrize("page", ["configuration.md", "cluster.md", "words.md"])
def test_configurations_load(page, tmp_path, registry):
    (tmp_path / "config.toml").write_text(*blocks(page, "toml"))
    config = load_config(tmp_path / "config.toml")
    assert find_recipe(config.recipe, config.recipes, registry).views


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
