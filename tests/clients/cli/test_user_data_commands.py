"""The commands that change playlists, labels and tags. The tests share one daemon."""

import json
import shutil

import pytest

from client_support import invoke_cli, run_relay
from support import Daemon, get_ids, wait_until, write_song
from timbrel_client import RefusedError
from timbrel_client.cli import label_commands


@pytest.fixture(scope="module")
def daemon(shared_daemon, library_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("user-data").resolve()
    shutil.copytree(library_directory, directory, dirs_exist_ok=True)
    with Daemon(directory) as daemon:
        daemon.copy_state_from(shared_daemon)
        daemon.start().wait_until_idle(indexed=30)
        yield daemon


def get_playlist_ids(daemon, name):
    return get_ids(daemon.client.get_playlist(name)["tracks"])


def add_song(daemon, name, seed, tags=None):
    path = write_song(daemon.music_directories[0] / name, seed, tags=tags)
    wait_until(lambda: daemon.get_tracks_by_name().get(name, {}).get("state") == "indexed")
    return path


def test_save_replaces_only_with_force_and_can_be_undone(daemon):
    daemon.client.save_playlist("Handmade", [1, 2])
    result = invoke_cli(daemon, "playlist", "metal", "--save", "handmade")
    assert result.exit_code == 1 and "--force" in result.stderr
    for command in ("playlist metal --save handmade --force", "playlists handmade --delete"):
        assert "`timbrel undo`" in invoke_cli(daemon, *command.split()).output
        assert [p["count"] for p in daemon.client.playlists() if p["name"] == "Handmade"] != [2]
        invoke_cli(daemon, "undo")
        assert get_playlist_ids(daemon, "handmade") == [1, 2]


def test_mixes_are_saved_all_or_none(daemon, tmp_path):
    names = [f"{mix['name']} mix" for mix in daemon.client.mixes(5)]
    daemon.client.save_playlist(names[-1], [1])
    before = daemon.client.playlists()
    command = ("mixes", "--count", 5, "--save", "--output", tmp_path)
    assert "--force" in invoke_cli(daemon, *command).stderr
    assert (daemon.client.playlists(), list(tmp_path.iterdir())) == (before, [])
    (foreign_file := tmp_path / f"{names[-1]}.m3u8").write_text("mine")
    assert invoke_cli(daemon, *command, "--force").exit_code == 1
    assert daemon.client.playlists() == before
    foreign_file.unlink()
    assert invoke_cli(daemon, *command, "--force").exit_code == 0
    assert all(daemon.client.get_playlist(name)["request"] for name in names)


@pytest.mark.filterwarnings("ignore::timbrel_client.TimbrelWarning")
def test_edits_use_the_displayed_positions_and_keep_missing_entries(daemon, tmp_path):
    song = add_song(daemon, "absent.flac", 101)
    assert invoke_cli(daemon, "playlists", "Trip", "--add", 1).exit_code == 1
    additions = [word for track in (1, song, 2, 3) for word in ("--add", track)]
    invoke_cli(daemon, "playlists", "Trip", "--create", *additions)
    song_id = get_playlist_ids(daemon, "trip")[1]
    shutil.move(song, tmp_path)
    wait_until(lambda: daemon.client.get_playlist("trip")["missing"])
    result = invoke_cli(daemon, "playlists", "trip", "--table")
    row = result.stdout.splitlines()[2].split("\t")
    assert (row[0], row[-1]) == ("2", "missing") and str(song) in row
    assert result.stderr.startswith("Warning")

    assert invoke_cli(daemon, "playlists", "trip", "--remove", 5).exit_code == 2
    invoke_cli(daemon, "playlists", "trip", "--move", 4, 1, "--remove", 1, "--add", 5)
    assert get_playlist_ids(daemon, "trip") == [3, 2, 5]
    invoke_cli(daemon, "playlists", "trip", "--move", 1, 4, "--rename", "Holiday")
    shutil.move(tmp_path / song.name, song)
    wait_until(lambda: not daemon.client.get_playlist("holiday")["missing"])
    assert get_playlist_ids(daemon, "holiday") == [song_id, 2, 5, 3]


def test_an_earlier_change_or_tag_edit_can_be_listed_and_undone(daemon):
    daemon.client.label([{"track": 1, "tag": "a"}, {"track": 1, "tag": "b", "value": False}])
    assert "\nb\tlearned\t\t1" in invoke_cli(daemon, "tags").stdout
    invoke_cli(daemon, "tags", "rename", "a", "c")
    invoke_cli(daemon, "tags", "delete", "b")
    listing = invoke_cli(daemon, "undo", "--list").stdout
    assert "renaming `a` to `c`" in listing and "b\t(deleted)" in listing
    history = json.loads(invoke_cli(daemon, "undo", "--list", "--json").stdout)
    assert "renaming" in invoke_cli(daemon, "undo", history["changes"][1]["change"]).stdout
    [edit] = daemon.client.changes()["edits"]
    assert edit["tag"] == "b"
    invoke_cli(daemon, "undo", "--edit", edit["edit"])
    assert daemon.client.changes()["edits"] == []


def test_prune_without_a_terminal_deletes_labels_only_with_yes(daemon):
    invoke_cli(daemon, "label", song := add_song(daemon, "pruned.flac", 102), "doomed")
    song.unlink()
    wait_until(lambda: daemon.client.request("prune", dry_run=True)["labels"])
    result = invoke_cli(daemon, "prune", input="y\n")
    assert result.exit_code == 1 and "--yes" in result.stderr
    assert daemon.client.request("prune", dry_run=True)["labels"] == 1
    assert invoke_cli(daemon, "prune", "--yes").exit_code == 0
    assert daemon.client.request("prune", dry_run=True)["labels"] == 0


def test_a_path_from_the_music_directory_labels_the_audio_that_is_there_now(daemon, tmp_path):
    song = add_song(daemon, "replaced.flac", 103)
    write_song(tmp_path / "new.flac", 104).replace(song)
    assert invoke_cli(daemon, "label", "replaced.flac", "fresh").exit_code == 0
    add_song(daemon, "original.flac", 103)
    daemon.wait_until_idle()
    tracks = daemon.get_tracks_by_name()
    assert (tracks["replaced.flac"]["labels"], tracks["original.flac"]["labels"]) == (["fresh"], [])


def test_import_retries_and_sends_a_large_file_by_path(daemon, tmp_path, monkeypatch):
    (file := tmp_path / "labels.csv").write_text("path,tag\npiano/piano-1.flac,imported\n")
    monkeypatch.setattr(label_commands, "_MAX_INLINE_BYTES", 10)
    imports = []

    def refuse_first_imports(request, forward):
        if request["op"] == "import_labels":
            imports.append(request)
            if len(imports) < 3:
                raise RefusedError({"code": "not_ready", "message": "still reading"})
        return forward()

    with run_relay(daemon, refuse_first_imports) as relay:
        result = invoke_cli(relay, "label", "--import", file)
    assert result.stderr.count("Waiting") == 1 and "Saved 1 labels" in result.stdout
    assert imports[-1]["file"] == str(file) and "data" not in imports[-1]


def test_import_reports_playlists(daemon, shared_daemon, library_directory, tmp_path):
    daemon.client.save_playlist("Exported", [1, 2])
    invoke_cli(daemon, "label", "--export", tmp_path / "labels.csv")
    with Daemon(library_directory) as other_daemon:
        other_daemon.copy_state_from(shared_daemon)
        other_daemon.start().wait_until_idle(indexed=30)
        result = invoke_cli(other_daemon, "label", "--import", tmp_path / "labels.csv")
    assert "Imported the playlist `Exported`." in result.stdout


def test_tsv_cells_are_not_formulas(daemon, tmp_path):
    add_song(daemon, "formula.flac", 105, {"title": "=1+1", "artist": '"=2+2"'})
    invoke_cli(daemon, "tracks", "formula", "--output", tmp_path / "a.tsv")
    assert "\t'\"=2+2\"\t'=1+1\t" in (tmp_path / "a.tsv").read_text()


@pytest.mark.parametrize("command", ["tracks", "similar 1", "playlist metal", "mixes", "genres"])
def test_a_warning_is_printed_once_and_is_in_the_json(daemon, command):
    result = invoke_cli(daemon, *command.split(), "--not-tag", "christmas", "--json")
    [warning] = json.loads(result.stdout)["warnings"]
    assert warning["code"] == "unmatched_filter"
    interpretation = "Understood: metal\n" if "metal" in command else ""
    assert result.stderr == f"Warning: {warning['message']}\n{interpretation}"
