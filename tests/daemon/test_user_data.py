"""User data stays with its recording through file changes, prunes, imports and undo."""

import csv
import os
import shutil

import numpy as np
import pytest

from library_simulation import encode_song
from support import Daemon, get_ids, wait_until, write_song
from timbrel.evaluation.synthesis import synthesize_track, write_audio
from timbrel_client import RefusedError, calls


def get_labels_by_file(daemon):
    return {name: track["labels"] for name, track in daemon.get_tracks_by_name().items()}


def test_labels_on_pending_and_partial_files_survive_rename_and_completion(
    music_directory, daemon, tmp_path
):
    complete_audio = write_song(tmp_path / "whole.mp3", 2, 20).read_bytes()
    write_song(music_directory / "seed.flac", 3)
    (music_directory / "half.mp3").write_bytes(complete_audio[: len(complete_audio) // 2])
    daemon.start().wait_until_idle(indexed=2)
    daemon.run_cli("pause")
    write_song(music_directory / "a.flac", 1)
    daemon.wait_for_status(pending=1, scanning=False)
    daemon.client.label(
        {"track": music_directory / name, "tag": "new"} for name in ("a.flac", "half.mp3")
    )
    (music_directory / "a.flac").rename(music_directory / "b.flac")
    with (music_directory / "half.mp3").open("ab") as file:
        file.write(complete_audio[len(complete_audio) // 2 :])
    daemon.run_cli("resume")
    wait_until(lambda: (daemon.get_tracks_by_name().get("half.mp3", {}).get("duration") or 0) > 19)
    daemon.wait_until_idle(indexed=3)
    assert get_labels_by_file(daemon) == {"b.flac": ["new"], "half.mp3": ["new"], "seed.flac": []}


def test_label_by_path_applies_to_the_current_audio(music_directory, daemon, tmp_path):
    old_audio = write_song(music_directory / "a.flac", 1).read_bytes()
    daemon.config = "settle_seconds = 0"
    client = daemon.start().client
    daemon.wait_until_idle(indexed=1)
    client.request("pause")
    new_audio = write_song(tmp_path / "new.flac", 2).read_bytes()
    (music_directory / "a.flac").write_bytes(new_audio)
    client.label([{"track": music_directory / "a.flac", "tag": "new"}])

    pending_audio = write_song(music_directory / "b.flac", 3).read_bytes()
    (music_directory / "broken.flac").write_bytes(b"not audio")
    daemon.wait_for_status(pending=3, scanning=False)
    client.request("import_labels", data=b"path,tag\nb.flac,pending\n")
    with pytest.raises(RefusedError, match="was skipped"):
        client.label([{"track": music_directory / "broken.flac", "tag": "lost"}])
    (music_directory / "b.flac").write_bytes(old_audio)
    (music_directory / "c.flac").write_bytes(pending_audio)
    client.request("resume")
    client.request("rescan")
    daemon.wait_until_idle(indexed=3)
    expected = {"a.flac": ["new"], "b.flac": [], "c.flac": ["pending"], "broken.flac": []}
    assert get_labels_by_file(daemon) == expected


def test_prune_reports_counts_and_writes_an_export(music_directory, daemon):
    for seed, name in enumerate("ab"):
        write_song(music_directory / f"{name}.flac", seed)
    daemon.start().wait_until_idle(indexed=2)
    daemon.client.label({"track": music_directory / "a.flac", "tag": tag} for tag in ("one", "two"))
    original_audio = (music_directory / "a.flac").read_bytes()
    (music_directory / "a.flac").unlink()
    assert (
        daemon.run_cli("prune", "--dry-run").stdout == "This would forget 1 track and 2 labels.\n"
    )
    assert len(daemon.client.request("export_labels", csv=True)["data"].splitlines()) == 3
    assert "2 labels" in daemon.run_cli("prune", "--yes").stderr
    (music_directory / "a.flac").write_bytes(original_audio)
    daemon.wait_until_idle(indexed=2)
    assert get_labels_by_file(daemon)["a.flac"] == []
    daemon.run_cli("label", "--import", max((daemon.state / "exports").glob("labels-*.csv")))
    assert get_labels_by_file(daemon)["a.flac"] == ["one", "two"]


@pytest.mark.parametrize("exclusion", ["marker", "pattern", "unplugged"])
def test_prune_keeps_labels_of_files_moved_to_excluded_directories(
    music_directory, tmp_path, exclusion
):
    for seed, name in enumerate(("a", "b", "disk/c")):
        write_song(music_directory / f"{name}.flac", seed)
    with Daemon(music_directory) as daemon:
        daemon.start().wait_until_idle(indexed=3)
        daemon.client.label(
            {"track": music_directory / f"{name}.flac", "tag": name} for name in "ab"
        )
        daemon.stop()
        (music_directory / "a.flac").rename(music_directory / "disk/a.flac")
        if exclusion == "marker":
            (music_directory / "disk/.nomedia").touch()
        elif exclusion == "pattern":
            daemon.config = 'ignore = ["disk"]'
        else:
            (music_directory / "disk").rename(tmp_path / "away")
            (music_directory / "disk").symlink_to(tmp_path / "media")
        daemon.start().wait_until_idle(indexed=1)
        assert daemon.client.request("prune") == {"pruned": 0, "labels": 0, "kept_labels": 1}
        daemon.stop()
        (music_directory / "disk/.nomedia").unlink(missing_ok=True)
        if exclusion == "unplugged":
            (tmp_path / "away").rename(tmp_path / "media")
        daemon.config = ""
        daemon.start().wait_until_idle(indexed=3)
        assert get_labels_by_file(daemon) == {"a.flac": ["a"], "b.flac": ["b"], "c.flac": []}


def test_known_excluded_files_and_trash_do_not_block_prune(music_directory, daemon):
    for seed, name in enumerate(("a", "old/b")):
        write_song(music_directory / f"{name}.flac", seed)
    daemon.start().wait_until_idle(indexed=2)
    daemon.client.label([{"track": music_directory / "a.flac", "tag": "mine"}])
    (music_directory / "old/.nomedia").touch()
    (music_directory / ".Trash").mkdir()
    (music_directory / "a.flac").rename(music_directory / ".Trash/a.flac")
    assert daemon.client.request("prune") == {"pruned": 1, "labels": 1, "kept_labels": 0}


def test_pruned_copies_do_not_prevent_matching_remaining_copies(music_directory, daemon):
    samples = synthesize_track("ambient", 35, 5)
    for index in range(1, 9):
        write_audio(music_directory / f"old/{index}.flac", samples * (1 - index / 20), rate=22_050)
    daemon.start().wait_until_idle(indexed=8)
    write_audio(music_directory / "kept.wav", samples, rate=22_050)
    daemon.wait_until_idle(indexed=9)
    shutil.rmtree(music_directory / "old")
    assert daemon.client.request("prune")["pruned"] == 8
    daemon.client.label([{"track": music_directory / "kept.wav", "tag": "mine"}])
    write_audio(music_directory / "new.flac", samples / 3, rate=22_050)
    daemon.wait_until_idle(indexed=2)
    assert get_labels_by_file(daemon) == {"kept.wav": ["mine"], "new.flac": ["mine"]}


def test_copies_stay_linked_after_pruning_the_intermediate_copy(music_directory, daemon):
    samples = synthesize_track("techno", 35, 12)
    for name, silence_seconds in (("short", 0), ("long", 8)):
        write_audio(
            music_directory / f"{name}.flac",
            np.pad(samples, (0, silence_seconds * 22_050)),
            rate=22_050,
        )
    daemon.start().wait_until_idle(indexed=2)
    assert daemon.client.request("duplicates")["groups"] == []  # their durations differ too much
    write_audio(music_directory / "between.flac", np.pad(samples, (0, 4 * 22_050)), rate=22_050)
    daemon.wait_until_idle(indexed=3)
    (music_directory / "between.flac").unlink()
    assert daemon.client.request("prune")["pruned"] == 1
    daemon.client.label([{"track": music_directory / "short.flac", "tag": "mine"}])
    assert get_labels_by_file(daemon) == {"short.flac": ["mine"], "long.flac": ["mine"]}


def test_long_tracks_keep_labels_after_transcoding_and_gain_change(music_directory, daemon):
    def synthesize_long_track(seed):
        return np.concatenate(
            [synthesize_track("piano", 10 * seed + index, 10) for index in range(13)]
        )

    for seed in range(2):
        write_audio(music_directory / f"{seed}.wav", synthesize_long_track(seed), rate=22_050)
    daemon.start().wait_until_idle(indexed=2)
    daemon.client.label([{"track": music_directory / "0.wav", "tag": "mine"}])
    for seed in range(2):
        gain = np.linspace(0.2, 0.7, len(original := synthesize_long_track(seed)))
        write_audio(
            music_directory / f"new/{seed}.mp3", original * gain, rate=22_050, bit_rate=48_000
        )
        os.remove(music_directory / f"{seed}.wav")
    daemon.client.request("prune")
    daemon.wait_until_idle(indexed=2)
    assert get_labels_by_file(daemon) == {"0.mp3": ["mine"], "1.mp3": []}


def test_sparse_beats_match_after_lossy_encoding(music_directory, daemon):
    for seed in (2, 27):
        (music_directory / f"{seed}.flac").write_bytes(encode_song(seed, "flac"))
        (music_directory / f"{seed}.opus").write_bytes(encode_song(seed, "opus"))
    daemon.start().wait_until_idle(indexed=4)
    assert [len(group) for group in daemon.client.duplicates()] == [2, 2]


def test_tag_edits_apply_to_file_tags_persist_and_can_be_undone(music_directory, daemon):
    for seed, genre in enumerate(["Hip-Hop", "Hip Hop", "hip hop", "Rap", "Junk"]):
        write_song(music_directory / f"{seed}.flac", seed, tags={"genre": genre})
    daemon.start().wait_until_idle(indexed=5)

    def count_examples_by_tag(target_daemon=daemon):
        return {
            tag["tag"]: tag["examples"] for tag in target_daemon.client.tags() if tag["examples"]
        }

    assert count_examples_by_tag() == {"hip hop": 3, "rap": 1, "junk": 1}
    assert "4 labels" in daemon.run_cli("tags", "merge", "hiphop", "rap", "beats").stdout
    daemon.run_cli("tags", "delete", "junk")
    write_song(music_directory / "5.flac", 5, tags={"genre": "RAP; junk"})
    daemon.wait_until_idle(indexed=6)
    daemon.stop()
    daemon.start().wait_until_idle()
    assert count_examples_by_tag() == {"beats": 5}
    with Daemon(music_directory) as other_daemon:
        other_daemon.start().wait_until_idle(indexed=6)
        other_daemon.run_cli(
            "label", "--import", "-", input=daemon.run_cli("label", "--export", "-").stdout
        )
        assert count_examples_by_tag(other_daemon) == {"beats": 5}
    assert daemon.run_cli("undo").stdout == "Undid deleting `junk`.\n"
    daemon.run_cli("undo")
    assert count_examples_by_tag() == {"hip hop": 3, "rap": 2, "junk": 2}
    assert "left to undo" in daemon.run_cli("undo", check=False).stderr
    assert (
        "did you mean `junk`" in daemon.run_cli("tags", "rename", "junq", "x", check=False).stderr
    )


def test_import_can_be_undone(music_directory, daemon):
    write_song(music_directory / "a.flac", 1)
    client = daemon.start().client
    daemon.wait_until_idle(indexed=1)
    client.label([{"track": 1, "tag": "calm", "value": False}, {"track": 1, "tag": "mine"}])
    client.request("import_labels", data=b"path,tag\na.flac,calm; new\n")
    client.label([{"track": 1, "tag": "later"}])
    assert get_labels_by_file(daemon) == {"a.flac": ["calm", "later", "mine", "new"]}
    client.undo()
    assert get_labels_by_file(daemon) == {"a.flac": ["later", "mine"]}
    assert client.request("answers", tag="calm")["rejected"] == 1


def test_export_overwrites_a_file_only_with_force(music_directory, daemon, tmp_path):
    write_song(music_directory / "a.flac", 1)
    daemon.start().wait_until_idle(indexed=1)
    daemon.run_cli("kind", 1, "noise")
    (export_path := tmp_path / "labels.csv").write_text("existing text")
    assert "--force" in daemon.run_cli("label", "--export", export_path, check=False).stderr
    assert export_path.read_text() == "existing text"
    daemon.run_cli("label", "--export", export_path, "--force")
    assert [row["kind"] for row in csv.DictReader(export_path.read_text().splitlines())] == [
        "noise"
    ]


def test_tag_on_a_pending_track_is_learned_after_indexing(indexed_library, daemon):
    client = daemon.start().client
    daemon.wait_until_idle(indexed=30)
    client.request("pause")
    write_audio(indexed_library / "new.flac", synthesize_track("metal", 50, 12))
    daemon.wait_for_status(pending=1, scanning=False)
    client.label([{"track": indexed_library / "new.flac", "tag": "side b"}])
    with pytest.raises(RefusedError, match="no searchable track"):
        client.search("side b")
    client.request("resume")
    daemon.wait_until_idle(indexed=31)
    metal_tracks = client.tracks(filter={"folder": indexed_library / "metal"})
    assert set(get_ids(client.search("side b", 4)[1:])) < set(get_ids(metal_tracks))


def test_label_stays_on_its_cue_track_through_export_and_pipe(music_directory, daemon):
    write_audio(
        music_directory / "a.flac",
        np.append(synthesize_track("piano", 1, 4), synthesize_track("metal", 1, 4)),
    )
    daemon.start().wait_until_idle(indexed=1)
    cue_tracks = "TRACK 01 AUDIO\nINDEX 01 00:00:00\nTRACK 02 AUDIO\nINDEX 01 00:04:00\n"
    (music_directory / "a.cue").write_text(f'FILE "a.flac" WAVE\n{cue_tracks}')
    daemon.wait_until_idle(indexed=2)
    first_track_command = ("tracks", "--count", 1)
    refused_result = daemon.run_cli(
        "label", "-", "intro", input=daemon.run_cli(*first_track_command).stdout, check=False
    )
    assert "holds 2 tracks" in refused_result.stderr
    daemon.run_cli(
        "label", "-", "intro", input=daemon.run_cli(*first_track_command, "--json").stdout
    )
    daemon.run_cli("label", "--import", "-", input=daemon.run_cli("label", "--export", "-").stdout)
    assert [track["labels"] for track in daemon.client.tracks()] == [["intro"], []]


def test_old_export_does_not_override_a_later_label(music_directory, daemon):
    write_song(music_directory / "a.flac", 1)
    daemon.start().wait_until_idle(indexed=1)
    daemon.run_cli("label", 1, "calm; kept")
    export = daemon.run_cli("label", "--export", "-").stdout
    daemon.run_cli("label", 1, "calm", "--no")
    assert "otherwise since: 1" in daemon.run_cli("label", "--import", "-", input=export).stdout
    assert get_labels_by_file(daemon) == {"a.flac": ["kept"]}


def test_saved_playlist_survives_transcoding_and_prune(music_directory, daemon):
    for seed in range(3):
        write_song(music_directory / f"{seed}.flac", seed)
    client = daemon.start().client
    daemon.wait_until_idle(indexed=3)
    client.save_playlist("fixed", [daemon.get_tracks_by_name()["0.flac"]])
    client.save_playlist("near", calls.playlist([music_directory / "0.flac"]))
    write_song(music_directory / "0.mp3", 0)
    daemon.wait_until_idle(indexed=4)
    (music_directory / "0.flac").unlink()
    assert client.request("prune")["pruned"] == 1
    assert daemon.run_cli("playlists", "fixed").stdout == f"{music_directory}/0.mp3\n"
    assert len(daemon.run_cli("playlists", "near").stdout.splitlines()) == 2
