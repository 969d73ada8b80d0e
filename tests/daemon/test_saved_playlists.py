"""Saved playlists are as safe as labels."""

import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import Daemon, get_ids, run_program, wait_until, write_song
from timbrel_client import RefusedError, calls


def read_playlist(daemon, name):
    return daemon.client.request("playlists", name=name)["playlists"][0]


def get_stems(daemon, name):
    return [Path(track["path"]).stem for track in read_playlist(daemon, name)["tracks"]]


def read_entries(file):
    return [line for line in file.read_text().splitlines() if not line.startswith("#")]


def test_entries_outlast_absence_transcoding_pruning_and_pending_moves(
    music_directory, daemon, tmp_path
):
    paths = [write_song(music_directory / f"{seed}.flac", seed) for seed in range(5)]
    client = daemon.start().client
    daemon.wait_until_idle(indexed=5)
    tracks = daemon.get_tracks_by_name()
    client.request("pause")
    for seed in (3, 4):
        paths[seed].rename(music_directory / f"moved-{seed}.flac")
    daemon.wait_for_status(pending=2, scanning=False)
    pending = sorted(client.tracks(state="pending"), key=lambda track: track["path"])
    client.save_playlist("mine", [*(tracks[path.name] for path in paths[:3]), *pending])
    expected = ["0", "1", "2", "moved-3", "moved-4"]
    assert get_stems(daemon, "mine") == expected

    paths[0].rename(tmp_path / "0.flac")
    write_song(music_directory / "1.mp3", 1)
    paths[1].unlink()
    assert client.request("prune")["pruned"] == 2
    result = client.request("playlists", name="mine")
    (saved,) = result["playlists"]
    assert [entry["index"] for entry in saved["missing"]] == [0, 1]
    assert result["warnings"][0]["code"] == "missing_tracks"
    client.request("edit_playlist", name="mine", edits=[{"remove": saved["tracks"][0]["entry"]}])
    client.undo()
    (tmp_path / "0.flac").rename(paths[0])
    client.request("resume")
    daemon.wait_until_idle(indexed=5)
    assert get_stems(daemon, "mine") == expected


def test_edits_merge_conflict_and_can_be_undone(indexed_library, daemon):
    client = daemon.start().client
    daemon.wait_until_idle(indexed=30)
    cursor = client.request("events")["cursor"]

    def apply_edits(*edits, **fields):
        return client.request("edit_playlist", name="Both", edits=edits, **fields)

    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(
                lambda track_id: apply_edits({"insert": [track_id]}, create=True), range(1, 21)
            )
        )
    saved = read_playlist(daemon, "both")
    track_ids, revision = get_ids(saved["tracks"]), saved["revision"]
    entries = [track["entry"] for track in saved["tracks"]]
    assert sorted(track_ids) == list(range(1, 21))

    apply_edits({"remove": entries[0]}, revision=revision)
    apply_edits({"remove": entries[1]}, {"remove": entries[0]}, revision=revision)
    apply_edits({"insert": [30], "before": entries[1]}, {"move": entries[2]}, revision=revision)
    for entry in (entries[0], entries[2]):
        with pytest.raises(RefusedError, match="moved or removed meanwhile"):
            apply_edits({"remove": entries[5]}, {"move": entry}, revision=revision)
    expected = [30, *track_ids[3:], track_ids[2]]
    assert get_ids(read_playlist(daemon, "both")["tracks"]) == expected

    for code, fields in (("conflict", {"revision": revision}), ("exists", {"replace": False})):
        with pytest.raises(RefusedError) as refusal:
            client.request("save_playlist", name="both", tracks=[1], **fields)
        assert refusal.value.code == code
    client.save_playlist("both", calls.playlist([1], 2))
    apply_edits({"rename": "Other"})
    client.delete_playlist("other")
    assert client.playlists() == []
    events = [e for e in client.request("events", after=cursor)["events"] if "playlist" in e]
    assert [event["name"] for event in events[-3:]] == ["both", "Other", None]
    assert {event["playlist"] for event in events} == {saved["id"]}
    for _ in range(3):
        client.undo()
    assert get_ids(read_playlist(daemon, "both")["tracks"]) == expected


def test_a_request_follows_a_moved_library_a_renamed_tag_and_a_new_state(
    indexed_library, daemon, tmp_path
):
    client = daemon.start(umask=0o027).client
    daemon.wait_until_idle(indexed=30)
    (indexed_library / "lists").mkdir()
    fields = {"query": "metal -piano", "filter": {"not_folder": indexed_library / "metal"}}
    file = indexed_library / "lists/a.m3u"
    rewrite = (indexed_library, "/music")
    client.save_playlist("a", calls.playlist(count=30, **fields), output=file, rewrite=rewrite)
    assert stat.S_IMODE(file.stat().st_mode) == 0o640
    file.chmod(0o600)
    near_piano = calls.playlist([indexed_library / "piano"], filter={"tag": "techno"})
    assert client.save_playlist("b", near_piano)["count"] == 3
    client.edit_tags(["metal", "techno"], "loud stuff")
    assert read_playlist(daemon, "a")["request"]["query"] == '"loud stuff" -piano'
    expected = {name: sorted(get_stems(daemon, name)) for name in "ab"}
    assert [len(stems) for stems in expected.values()] == [21, 6]
    daemon.stop()

    moved = indexed_library.rename(tmp_path.resolve() / "moved")
    (moved / "ambient/ambient-1.flac").rename(moved / "ambient/ambient-1.fla")
    daemon.music_directories = [moved]
    daemon.start().wait_until_idle(indexed=30)
    assert {name: sorted(get_stems(daemon, name)) for name in "ab"} == expected
    file = moved / "lists/a.m3u"
    wait_until(lambda: "/music/ambient/ambient-1.fla" in read_entries(file))
    assert (len(read_entries(file)), stat.S_IMODE(file.stat().st_mode)) == (21, 0o600)
    assert client.status()["faults"] == []
    daemon.stop()

    with Daemon(moved) as other:
        os.remove(file)
        other.start().run_cli("label", "--import", max((daemon.state / "exports").iterdir()))
        other.wait_until_idle(indexed=30)
        assert {name: sorted(get_stems(other, name)) for name in "ab"} == expected
        wait_until(lambda: file.exists() and len(read_entries(file)) == 21)


def test_a_restore_keeps_the_file_owned_and_its_import_brings_the_latest_state(
    music_directory, daemon, tmp_path
):
    for seed in range(3):
        write_song(music_directory / f"{seed}.flac", seed, tags={"genre": "Rock"})
    client, file = daemon.start().client, tmp_path / "list.m3u"
    daemon.wait_until_idle(indexed=3)
    client.save_playlist("mine", [1], output=file)
    client.label([{"track": 1, "tag": "calm"}])
    client.set_kind(1, "speech")
    client.edit_tags(["rock"], "stone")
    run_program("timbreld", "backup", tmp_path / "backup", "--state", daemon.state)
    client.undo()
    client.label([{"track": 1, "tag": "calm", "value": None}])
    client.set_kind(1, None)
    client.request("edit_playlist", name="mine", edits=[{"insert": [2, 3]}])
    daemon.process.kill()
    daemon.process.wait()

    output = run_program("timbreld", "restore", tmp_path / "backup", "--state", daemon.state).stdout
    export = Path(output.split()[-1])
    daemon.start()
    wait_until(lambda: len(read_entries(file)) == 1)
    assert sorted(client.tracks(ids=[1])[0]["labels"]) == ["calm", "stone"]
    daemon.run_cli("label", "--import", export)
    (track,) = client.tracks(ids=[1])
    assert (track["labels"], track["kind"]) == (["rock"], "music")
    wait_until(lambda: len(read_entries(file)) == 3)
    daemon.stop()

    (daemon.state / "library.sqlite").write_bytes(b"")
    refusal = daemon.run_once(check=False).stderr
    assert "it is empty" in refusal and "timbreld restore" in refusal and "exports" in refusal
    shutil.move(daemon.state / "library.sqlite", tmp_path)
    daemon.run_once()
    assert export.exists()


def test_undoing_a_creation_keeps_later_edits(music_directory, daemon):
    paths = [str(write_song(music_directory / f"{seed}.flac", seed)) for seed in range(2)]
    client = daemon.start().client
    daemon.wait_until_idle(indexed=2)
    creation = client.request("save_playlist", name="mine", tracks=paths[:1])["change"]
    addition = client.request("edit_playlist", name="mine", edits=[{"insert": paths[1:]}])["change"]
    with pytest.raises(RefusedError, match="`mine` stays"):
        client.request("undo", change=creation)
    assert get_stems(daemon, "mine") == ["0", "1"]
    for change in (addition, creation):
        client.request("undo", change=change)
    assert client.request("playlists")["playlists"] == []


def test_a_file_that_no_scan_has_listed_can_be_added(music_directory, daemon):
    client = daemon.start().client
    daemon.wait_until_idle()
    path = write_song(music_directory / "new" / "a.flac", 1)
    client.request("save_playlist", name="mine", tracks=[str(path)])
    assert get_stems(daemon, "mine") == ["a"]
