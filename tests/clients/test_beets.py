import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from client_support import WARNING, add_warning, run_relay
from support import Daemon, write_song

pytest.importorskip("beets", reason="beets is not installed")


class Beets:
    """`beet` as a process, with its own configuration and library."""

    def __init__(self, home, directory, endpoint):
        self.home, self.directory, self.endpoint = home, directory, endpoint
        self.config = {}

    def __call__(self, *arguments, status=0, **settings):
        config = {
            "directory": str(self.directory),
            "library": str(self.home / "library.db"),
            "plugins": ["timbrel"],
            "import": {"copy": False, "write": False, "autotag": False},
            "timbrel": {"endpoint": self.endpoint, "count": 4, "fields": ["Metal"]} | settings,
        }
        config |= self.config
        (self.home / "config.yaml").write_text(json.dumps(config))
        process = subprocess.run(
            [sys.executable, "-m", "beets", *map(str, arguments)],
            env=os.environ | {"BEETSDIR": str(self.home)},
            capture_output=True,
            text=True,
        )
        self.stderr = process.stderr
        assert process.returncode == status, process.stderr
        return (process.stderr if status else process.stdout).splitlines()


@pytest.fixture(scope="module")
def beet(shared_daemon, library_directory, tmp_path_factory):
    """Beets has two of the daemon's five styles, through a link, and one file of its own."""
    home = tmp_path_factory.mktemp("beets")
    (directory := home / "link").symlink_to(library_directory)
    (home / "unindexed").mkdir()
    shutil.copy(library_directory / "techno/techno-1.flac", home / "unindexed")
    beets = Beets(home, directory, shared_daemon.endpoint)
    beets("import", directory / "piano", directory / "metal", home / "unindexed")
    return beets


def filter_imported_tracks(tracks):
    return [track for track in tracks if track["title"].startswith(("Piano", "Metal"))]


def test_similar_items_come_best_first_and_fill_the_count(beet, shared_daemon, library_directory):
    seed = library_directory / "piano/piano-1.flac"
    expected = filter_imported_tracks(shared_daemon.client.similar([seed], 100))[:8]
    template = "$timbrel_score $title"
    lines = beet("ls", "-f", template, "similar:path::piano-1", "timbrel_score-", count=8)
    assert lines == [f"{track['score']:.3f} {track['title']}" for track in expected]


def get_titles(tracks):
    return [track["title"] for track in filter_imported_tracks(tracks)]


def test_a_file_is_a_seed_and_other_terms_narrow_the_whole_ranking(
    beet, shared_daemon, library_directory
):
    seed = library_directory / "techno/techno-2.mp3"
    ranked = get_titles(shared_daemon.client.similar([seed], 100))
    # A term on a flexible field makes beets match in Python, and not in SQL.
    query = ["^mood:sad", f"similar:{seed}", f"^title:{ranked[1]}", "timbrel_score-"]
    assert beet("ls", "-f", "$title", *query) == [ranked[0], *ranked[2:5]]


def test_an_item_far_down_the_ranking_is_found(beet, shared_daemon, library_directory):
    ranked = shared_daemon.client.similar([library_directory / "piano/piano-1.flac"], 100)
    last = filter_imported_tracks(ranked)[-1]
    assert ranked.index(last) >= 16  # beyond what is tried before the items' directories are ranked
    query = ["similar:path::piano-1", f"title:{last['title']}"]
    lines = beet("ls", "-f", "$timbrel_score $title", *query, count=1)
    assert lines == [f"{last['score']:.3f} {last['title']}"]


def test_terms_combine(beet, shared_daemon, library_directory):
    def list_titles(*query):
        return beet("ls", "-f", "$title", *query, "timbrel_score-", count=2)

    seed = library_directory / "piano/piano-1.flac"
    combined = get_titles(shared_daemon.client.similar([seed], 100, query="metal"))
    assert list_titles(f"similar:{seed}", "sounds:metal") == combined[:2]
    metal = get_titles(shared_daemon.client.search("metal", 100))
    assert set(list_titles("title:Metal", "^sounds:metal")) == set(metal[2:6])
    piano = [title for title in metal if title.startswith("Piano")]
    assert list_titles("sounds:metal", "title:Piano", ",", "sounds:metal") == metal[:2] + piano[:2]


def test_a_smart_playlist_is_narrowed_too(beet, shared_daemon, monkeypatch):
    playlist = {"name": "p.m3u", "query": "sounds:metal title:Piano timbrel_score-"}
    settings = {"playlist_dir": str(beet.home), "playlists": [playlist]}
    config = {"plugins": ["timbrel", "smartplaylist"], "smartplaylist": settings}
    monkeypatch.setattr(beet, "config", config)
    beet("splupdate")
    piano = [t["path"] for t in shared_daemon.client.search("metal", 100) if "/piano/" in t["path"]]
    lines = (beet.home / "p.m3u").read_text().splitlines()
    assert list(map(os.path.realpath, lines)) == piano[:4]


def test_tags_find_items_and_albums(beet, shared_daemon, library_directory):
    expected = filter_imported_tracks(shared_daemon.client.search("metal -piano", 100))[:4]
    lines = beet("ls", "-f", "$title", "sounds:metal -piano", "timbrel_score-")
    assert sorted(lines) == sorted(track["title"] for track in expected)
    assert lines[-1] == expected[-1]["title"]
    sentence = "sounds:I'd like some metal, but no piano"
    assert beet("ls", "-f", "$title", sentence, "timbrel_score-") == lines
    assert beet("ls", "-a", "-p", "sounds:metal") == [str(beet.directory / "metal")]
    assert beet("ls", "-a", "-p", "sounds:metal", "title:Piano") == [str(beet.directory / "piano")]


def get_predicted_tags(verdicts, threshold):
    likely_verdicts = (verdict for verdict in verdicts if verdict["probability"] >= threshold)
    return [
        verdict["tag"]
        for verdict in likely_verdicts
        if verdict["source"] in ("predicted", "pretrained")
    ]


def test_predicted_tags_are_stored_and_no_file_is_written(beet, shared_daemon, library_directory):
    def snapshot_files():
        return {
            path: (path.stat().st_mtime_ns, path.read_bytes())
            for path in library_directory.glob("*/*")
        }

    before = snapshot_files()
    assert beet("timbrel") == ["Items tagged: 12. Not indexed by Timbrel: 1."]
    assert snapshot_files() == before
    verdicts = shared_daemon.client.annotate(library_directory / "metal/metal-4.flac")
    metal = next(verdict for verdict in verdicts if verdict["tag"] == "metal")
    assert metal["source"] == "predicted"
    tags = "; ".join(get_predicted_tags(verdicts, 0.5)[:3])
    template, absent_endpoint = "$timbrel_metal $timbrel_tags", f"ipc://{beet.home}/none"
    lines = beet(
        "ls", "-f", template, "timbrel_metal:0.01..", "path::metal-4", endpoint=absent_endpoint
    )
    assert lines == [f"{metal['probability']:.3f} {tags}"]


def test_given_tags_come_first_and_predicted_ones_are_few(beet, shared_daemon, library_directory):
    beet("timbrel", "path::metal-1", threshold=0, predictions=2)
    predicted_tags = get_predicted_tags(
        shared_daemon.client.annotate(library_directory / "metal/metal-1.flac"), 0
    )
    assert len(predicted_tags) > 2
    assert beet("ls", "-f", "$timbrel_tags", "path::metal-1") == [
        "; ".join(["metal", *predicted_tags[:2]])
    ]


def test_tempo_and_key_fill_only_empty_fields_unless_forced(music_directory, tmp_path):
    for seed, (bpm, key) in enumerate([("127.6", "Ebm"), ("90", "8B")]):
        write_song(music_directory / f"{seed}.flac", seed, 12, {"bpm": bpm, "initialkey": key})
    before = {path: path.read_bytes() for path in music_directory.iterdir()}
    with Daemon(music_directory) as daemon:
        beet = Beets(tmp_path, music_directory, daemon.endpoint)
        beet("import", music_directory)
        with closing(sqlite3.connect(tmp_path / "library.db")) as db, db:
            db.execute("UPDATE items SET bpm = 0, initial_key = NULL WHERE bpm > 100")
            db.execute("UPDATE items SET bpm = 45, initial_key = 'Gm' WHERE bpm = 90")
        daemon.start().wait_until_idle(indexed=2)

        def store_and_list(*options):
            lines = beet("timbrel", *options)[1:]
            return lines + beet("ls", "-f", "$bpm $initial_key", "path+")

        assert store_and_list() == ["0 ", "45 Gm"]
        counts = ["Tempos stored: 1.", "Keys stored: 1."]
        assert store_and_list("--bpm", "--key") == [*counts, "128 D#m", "45 Gm"]
        assert store_and_list("--key", "--force") == ["Keys stored: 1.", "128 D#m", "45 C"]
        beet("update", "--nomove")
        assert beet("ls", "-f", "$bpm $initial_key", "path+") == ["128 D#m", "45 C"]
    assert {path: path.read_bytes() for path in music_directory.iterdir()} == before


def test_errors_are_one_plain_line(beet):
    [line] = beet("ls", "sounds:piano", endpoint=f"ipc://{beet.home}/none", status=1)
    assert line.startswith("error: timbrel: the daemon is not running")
    [line] = beet("ls", 'sounds:"tecno"', status=1)
    assert "did you mean `techno`" in line
    [line] = beet("ls", "similar:don't", status=1)
    assert "no item matches" in line
    [line] = beet("ls", "sounds:piano", "bpm:x", status=1)
    assert line.startswith("invalid query")


def test_a_warning_is_shown_once(beet, shared_daemon):
    with run_relay(shared_daemon, add_warning) as relay:
        beet("timbrel", endpoint=relay.endpoint)
    assert beet.stderr.splitlines() == [f"timbrel: {WARNING['message']}"]
