import csv
import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from rich.cells import cell_len

from client_support import invoke_cli
from support import BIN, get_style, run_program, wait_until, write_song


def run_on_terminal(*command, columns=160):
    controller_fd, terminal_fd = pty.openpty()
    environment = os.environ | {"COLUMNS": str(columns), "TERM": "xterm"}
    output = b""
    with subprocess.Popen(command, stdout=terminal_fd, stderr=terminal_fd, env=environment):
        os.close(terminal_fd)
        with suppress(OSError):  # reading a pseudo-terminal fails once its other end has closed
            while chunk := os.read(controller_fd, 4096):
                output += chunk
    os.close(controller_fd)
    return output.decode()


def test_output_formats(shared_daemon, library_directory):
    arguments = ("similar", "metal-1.flac", "--count", "3")
    tracks = json.loads(
        shared_daemon.run_cli(*arguments, "--json", cwd=library_directory / "metal").stdout
    )["tracks"]
    paths = [track["path"] for track in tracks]
    assert (
        shared_daemon.run_cli(*arguments, cwd=library_directory / "metal").stdout.splitlines()
        == paths
    )
    playlist = shared_daemon.run_cli(
        *arguments, "--m3u", cwd=library_directory / "metal"
    ).stdout.splitlines()
    assert playlist[:3] == [
        "#EXTM3U",
        f"#EXTINF:12,{tracks[0]['artist']} - {tracks[0]['title']}",
        paths[0],
    ]
    assert shared_daemon.run_cli(
        "similar", "metal", "no", "1", "generator", "1", "--count", "3"
    ).stdout
    upload = shared_daemon.run_cli(
        "similar", "-", input=(library_directory / "metal/metal-1.flac").read_bytes(), text=False
    )
    assert upload.stdout.splitlines()[0].endswith(b"metal-1.flac")


def test_search_and_tags(shared_daemon):
    assert (
        "techno (predicted" in shared_daemon.run_cli("search", "techno", "-piano", "--table").stdout
    )
    assert "did you mean `techno`" in invoke_cli(shared_daemon, "search", '"tecno"').stderr
    assert "piano\tlearned\t3" in shared_daemon.run_cli("tags").stdout
    assert "piano\tpredicted" in shared_daemon.run_cli("tags", "piano no 6").stdout
    assert "indexed     30" in shared_daemon.run_cli("status", "--wait").stdout


@pytest.mark.parametrize(
    "command",
    [
        "search",
        "playlist",
        "similar 1 --but",
        "similar 1 --artists --but",
        "similar 1 --albums --but",
    ],
)
def test_the_interpretation_is_reported(shared_daemon, command):
    query = "please play some tecno or metal, but no piano, under 3 minutes"
    result = invoke_cli(shared_daemon, *command.split(), query, "--json")
    expected_line = "Understood: techno (for `tecno`) or metal, not piano, up to 180 s"
    assert expected_line in result.stderr.splitlines()
    assert json.loads(result.stdout)["interpretation"] == shared_daemon.client.interpret(query)


def test_playlist_arguments_are_text_or_seeds(shared_daemon):
    artist = "Metal Generator 1"
    result = invoke_cli(
        shared_daemon, "playlist", "metal", "--unlike", f"artist:{artist}", "--json"
    )
    assert "Understood: metal\n" in result.stderr
    artists = {track["artist"] for track in json.loads(result.stdout)["tracks"]}
    assert artists and artist not in artists
    result = invoke_cli(shared_daemon, "playlist", "like", *artist.split())
    assert f"Understood: like {artist} (artist)" in result.stderr
    for seed in ("techno no 1", "techno-1", "techno/techno-1.flac", f"artist:{artist}"):
        result = invoke_cli(shared_daemon, "playlist", seed)
        assert result.stdout
        assert "Understood" not in result.stderr and "Warning" not in result.stderr


def test_the_lexicon_and_missing_models_are_listed(shared_daemon):
    main_tags, all_tags = (
        set(invoke_cli(shared_daemon, "tags", *flags).stdout.splitlines())
        for flags in ([], ["--all"])
    )
    assert main_tags < all_tags
    status_text = invoke_cli(shared_daemon, "status").stdout
    models = shared_daemon.client.status()["models"]
    assert models
    for model in models:
        assert (model["name"] in status_text) != model["present"]


def test_control_characters_in_names_are_escaped(music_directory, daemon):
    write_song(music_directory / "two\nlines\x1b[2J.flac", 1)
    write_song(
        music_directory / "b.flac", 2, tags={"title": "[red]x[/red]\x1b]0;owned\x07\n/etc/passwd"}
    )
    write_song(music_directory / "c.flac", 3).rename(music_directory / os.fsdecode(b"\xff.flac"))
    daemon.start().wait_until_idle(indexed=3)
    table = run_on_terminal(BIN / "timbrel", "--endpoint", daemon.endpoint, "tracks")
    assert "[red]x[/red]" in table
    assert "\x1b[2J" not in table and "\x1b]0" not in table
    assert len(daemon.run_cli("tracks", "--m3u", text=False).stdout.splitlines()) == 7
    names = daemon.run_cli("tracks", "--null", text=False).stdout.split(b"\0")[:-1]
    assert all(map(os.path.exists, names))
    json_tracks = json.loads(daemon.run_cli("tracks", "--json").stdout)["tracks"]
    assert [os.fsencode(track["path"]) for track in json_tracks] == names


def test_the_first_scan_shows_progress(library_copy, daemon):
    output = run_on_terminal(
        BIN / "timbreld", *daemon.build_arguments("--once", "--recipe", "lasso")
    )
    assert "Indexing" in output and "/30" in output and "tracks/s" in output


def test_both_commands_find_the_same_socket(music_directory):
    assert "the daemon is not running" in run_program("timbrel", "status", check=False).stderr
    with subprocess.Popen([BIN / "timbreld", "run", music_directory]) as process:
        try:
            assert wait_until(
                lambda: run_program("timbrel", "status", check=False).stdout
            ).startswith("state")
        finally:
            process.terminate()


def test_demo():
    similar, search = run_program("timbreld", "demo").stdout.split("$ timbrel")[1:]
    assert similar.count("Chiptune No.") == 5
    assert search.count("techno (predicted") == 3


def test_the_command_loads_no_numpy():
    code = "import sys, timbrel_client.cli; print({'numpy', 'asyncio', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"set()\n"


def test_a_table_fits_80_columns_with_a_line_for_each_track(music_directory, daemon):
    long_tags = {
        "artist": "An Artist " * 6,
        "title": "A Title " * 9,
        "album": "长" * 30,
        "genre": "a; b",
    }
    for seed in range(3):
        write_song(music_directory / f"{seed}.flac", seed, tags=long_tags)
    daemon.start().wait_until_idle(indexed=3)
    table = run_on_terminal(
        BIN / "timbrel", "--endpoint", daemon.endpoint, "search", "a", columns=80
    )
    interpretation, *lines = re.sub(r"\x1b\[[0-9;]*m", "", table).splitlines()
    assert (interpretation, len(lines)) == ("Understood: a", 4)
    assert max(map(cell_len, lines)) <= 80
    assert "A Title A" in lines[1] and "state" not in lines[0]


@pytest.mark.filterwarnings("ignore::timbrel_client.TimbrelWarning")
def test_label_splits_arguments_into_tracks_and_tags(indexed_library, daemon):
    daemon.start().wait_until_idle(indexed=30)

    def get_tagged_ids(tag):
        return {track["id"] for track in daemon.client.tracks(filter={"tag": tag})}

    assert (
        daemon.run_cli("label", 5, 6, 7, "workout").stdout
        == "Saved 3 labels: `workout` on 3 tracks.\n"
    )
    assert get_tagged_ids("workout") == {5, 6, 7}
    daemon.client.label({"track": 1, "tag": tag} for tag in ("late night", "sad; slow"))
    daemon.run_cli("label", 2, "late", "night", "x")
    assert (get_tagged_ids("late night"), get_tagged_ids("x")) == ({1, 2}, {2})
    daemon.run_cli("label", 1, "sad; slow", "--clear")
    assert not get_tagged_ids("sad; slow")
    assert "Nothing to clear" in daemon.run_cli("label", 1, "x", "--clear").stdout
    daemon.run_cli(
        "label", "-", "piped", input=daemon.run_cli("search", "metal", "--count", 4).stdout
    )
    assert len(get_tagged_ids("piped")) == 4
    assert "only 1 example" in daemon.run_cli("search", "x").stderr
    failed = daemon.run_cli("label", "--import", "-", input="path,tag\nnone.mp3,a\n", check=False)
    assert failed.returncode == 1


@pytest.mark.parametrize(
    "arguments",
    [
        "tracks --json --m3u",
        "similar 1 --artists --albums",
        "label 1 a --no --clear",
        "label 1 a --tag b",
        "playlist 1 --daily",
        "search piano --cuont 3",
        "tags rename one",
        "tracks --force",
        "undo 1 --list",
        "playlists a --delete --add 1",
    ],
)
def test_ineffective_or_conflicting_options_are_usage_errors(shared_daemon, arguments):
    assert invoke_cli(shared_daemon, *arguments.split()).exit_code == 2


def test_help_and_completion(shared_daemon):
    assert "Usage:" in shared_daemon.run_cli("search", "-h").stdout

    def get_completions(line):
        words = {"COMP_WORDS": f"timbrel --endpoint {shared_daemon.endpoint} {line}"}
        words |= {"COMP_CWORD": str(len(line.split()) + 2), "_TIMBREL_COMPLETE": "bash_complete"}
        return run_program("timbrel", env=os.environ | words).stdout.splitlines()

    assert get_completions("search tec") == ["plain,techno"]
    assert "plain,Metal Generator 1" in get_completions("search a --artist met")
    assert get_completions("similar ./") == ["file,./"]


def test_exports(shared_daemon, tmp_path):
    rows = list(csv.DictReader(shared_daemon.run_cli("export").stdout.splitlines()))
    lines = list(map(json.loads, shared_daemon.run_cli("export", "--jsonl").stdout.splitlines()))
    assert len(rows) == len(lines) == 30
    assert all(row["predicted_tags"].startswith(get_style(row)) and "bpm" in row for row in rows)
    assert all(track["tags"][0]["tag"] == get_style(track) for track in lines)

    shared_daemon.run_cli("export", "--output", tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as arrays:
        nearest = np.argsort(-arrays["vectors"] @ arrays["vectors"][0])[:6]
        assert len({os.path.dirname(path) for path in arrays["paths"][nearest]}) == 1


def test_genres_that_are_missing_or_wrong(indexed_library, daemon):
    write_song(indexed_library / "metal/wrong.flac", 8, 12, {"genre": "Piano"})
    daemon.start().wait_until_idle(indexed=31)
    for name in ("metal", "piano"):
        daemon.client.label(
            {"track": path, "tag": name} for path in indexed_library.glob(f"*/{name}-*")
        )
    daemon.wait_until_idle()
    suggestions = json.loads(daemon.run_cli("genres", "--json").stdout)["tracks"]
    assert all(track["suggested_genre"] == get_style(track) for track in suggestions)
    assert len(suggestions) >= 8
    assert [os.path.basename(track["path"]) for track in suggestions if track["labels"]] == [
        "wrong.flac"
    ]
    assert all(0 < track["genre_confidence"] <= 1 for track in suggestions)
    daemon.client.label([{"track": indexed_library / "metal/wrong.flac", "tag": "techno"}])
    suggestions = json.loads(daemon.run_cli("genres", "--json").stdout)["tracks"]
    assert not any(track["labels"] for track in suggestions)


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"similar 1 --output a.{suffix}" for suffix in ("m3u", "json", "txt", "tsv")),
        "similar 1 --null --output a.txt",
        "similar 1 --artists --output a.tsv",
        "tracks --output a.tsv",
        *(f"export --output a.{suffix}" for suffix in ("csv", "jsonl", "npz")),
    ],
)
def test_output_replaces_earlier_output_unless_nothing_matches(shared_daemon, tmp_path, arguments):
    *arguments, name = arguments.split()
    arguments += [path := tmp_path / name]
    assert invoke_cli(shared_daemon, *arguments).exit_code == 0
    first_size = path.stat().st_size
    assert invoke_cli(shared_daemon, *arguments, "--artist", "Metal Generator 1").exit_code == 0
    content = path.read_bytes()
    assert 0 < len(content) < first_size
    result = invoke_cli(shared_daemon, *arguments, "--min-duration", 999)
    assert result.exit_code == 1 and "was not written" in result.stderr
    assert path.read_bytes() == content


def test_output_does_not_destroy_audio_or_labels(shared_daemon, tmp_path):
    audio = write_song(tmp_path / "song.flac", 1).read_bytes()
    (link := tmp_path / "link.m3u").symlink_to("song.flac")
    for command in (["similar", 1, "--output"], ["label", "--export"]):
        assert "holds audio" in invoke_cli(shared_daemon, *command, link, "--force").stderr
    assert link.read_bytes() == audio
    labels = tmp_path / "labels.csv"
    assert invoke_cli(shared_daemon, "label", "--export", labels).exit_code == 0
    assert "--force" in invoke_cli(shared_daemon, "export", "--output", labels).stderr
    assert labels.read_text().startswith("path,start")
    invoke_cli(shared_daemon, "export", "--output", labels, "--force")
    assert labels.read_text().startswith("id,")


def test_copy_to_replaces_nothing(shared_daemon, tmp_path):
    arguments = ("similar", 1, "--count", 1, "--copy-to", tmp_path)
    invoke_cli(shared_daemon, *arguments)
    for path in (links := list(tmp_path.iterdir())):
        path.unlink()
        path.symlink_to("absent")
    (tmp_path / ".playlist").write_text("mine")
    for _ in range(2):
        assert invoke_cli(shared_daemon, *arguments).exit_code == 0
    assert len(links) == 2 and all(path.is_symlink() for path in links)
    assert (tmp_path / ".playlist").read_text() == "mine"
    assert len(list(tmp_path.iterdir())) == 5
