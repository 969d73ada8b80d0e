"""Labeling tracks, learning tags from the labels, and importing and exporting them."""

import csv

import numpy as np
import pytest

from support import Daemon, get_ids, get_ranking, get_style, wait_until, write_song
from timbrel.evaluation.synthesis import synthesize_track, write_audio
from timbrel_client import RefusedError


def test_labels_train_a_tag_and_override_predictions(indexed_library, daemon):
    client = daemon.start().client
    daemon.wait_until_idle()
    example_paths = [
        indexed_library / f"ambient/ambient-{name}" for name in ("1.flac", "2.mp3", "3.m4a")
    ]
    client.label({"track": path, "tag": "Late  Night", "value": True} for path in example_paths)
    results = client.search("late night", 6)
    assert {get_style(track) for track in results} == {"ambient"}

    client.label([{"track": results[3]["id"], "tag": "late night", "value": False}])
    assert results[3]["id"] not in [track["id"] for track in client.search("late night", 30)]

    client.label([{"track": example_paths[0], "tag": "ambient", "value": False}])
    assert daemon.get_tracks_by_name()["ambient-1.flac"]["labels"] == ["late night"]
    client.label([{"track": example_paths[0], "tag": "ambient", "value": None}])
    assert daemon.get_tracks_by_name()["ambient-1.flac"]["labels"] == ["ambient", "late night"]

    fastest_id = client.search("fast", 1)[0]["id"]
    client.label({"track": fastest_id, "tag": tag, "value": False} for tag in ("fast", "new"))
    assert fastest_id not in get_ids(client.search("fast", 30))
    with pytest.raises(RefusedError, match="no searchable track has the tag `new`"):
        client.search("new")

    with pytest.raises(RefusedError, match="no track"):
        client.label({"track": track, "tag": "half", "value": True} for track in (1, 999))
    assert "half" not in [tag["tag"] for tag in client.tags()]


def test_tag_uses_examples_of_cooccurring_tags_and_not_of_similar_names(indexed_library, daemon):
    def get_suggested_styles(tag):
        return {
            get_style(track) for track in client.search(f'"{tag}"', 5, filter={"unlabelled": tag})
        }

    client = daemon.start().client
    daemon.wait_until_idle()
    client.label([{"track": {"words": "chiptune-4"}, "tag": "slow piano", "value": True}])
    assert get_suggested_styles("slow piano") == {"chiptune"}
    daemon.wait_until_idle()  # waits for the joint refit of all tags
    assert get_suggested_styles("slow piano") == {"chiptune"}

    client.label([{"track": {"words": "chiptune-4"}, "tag": "piano", "value": True}])
    daemon.wait_until_idle()
    assert "piano" in get_suggested_styles("slow piano")


def test_tags_are_listed_with_their_held_out_auc(indexed_library, daemon):
    client = daemon.start().client
    daemon.wait_until_idle()
    tracks = daemon.get_tracks_by_name().values()
    client.label(
        {"track": track["id"], "tag": f"my{get_style(track)}", "value": True} for track in tracks
    )
    daemon.wait_until_idle()
    stats_by_tag = {tag["tag"]: (tag["examples"], tag["auc"]) for tag in client.tags()}
    assert stats_by_tag["mymetal"] == (6, 1.0)
    assert stats_by_tag["metal"] == (3, None)
    expected_ranking = get_ranking(client.search("mymetal", 30))
    daemon.stop()
    daemon.start().wait_until_idle()
    assert get_ranking(client.search("mymetal", 30)) == expected_ranking


def test_labels_round_trip_through_import_and_export(music_directory, daemon, tmp_path):
    for seed, name in enumerate(["a.flac", "b, é.flac", "new\nline.flac"]):
        write_song(music_directory / name, seed)
    daemon.start().wait_until_idle()
    (tmp_path / "in.csv").write_text(
        'File;Moods\nmusic/a.flac;"Calm; =1+1"\nb, é.flac;dark\ngone.mp3;x\n'
    )
    result = daemon.run_cli("label", "--import", tmp_path / "in.csv")
    assert "3 labels from 2 rows" in result.stdout
    assert result.stderr.splitlines()[:-1] == ["line 4: no track matches gone.mp3"]
    (music_directory / "Road Trip.m3u").write_text("#EXTM3U\na.flac\n")
    daemon.run_cli("label", "--import", music_directory / "Road Trip.m3u")
    daemon.run_cli("label", music_directory / "new\nline.flac", "calm", "a; b", "--no")
    assert daemon.get_tracks_by_name()["a.flac"]["labels"] == ["=1+1", "calm", "road trip"]

    daemon.run_cli("label", "--export", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        assert "'=1+1" in [row["tag"] for row in csv.DictReader(file)]
    expected_labels = daemon.client.request("export_labels")["labels"]
    daemon.client.label(
        {"track": label["path"], "tag": label["tag"], "value": None} for label in expected_labels
    )
    assert daemon.client.request("export_labels")["labels"] == []
    daemon.run_cli("label", "--import", tmp_path / "out.csv")
    assert daemon.client.request("export_labels")["labels"] == []  # the clearing events are newer
    with Daemon(music_directory) as other_daemon:
        other_daemon.start().wait_until_idle(indexed=3)
        other_daemon.run_cli("label", "--import", tmp_path / "out.csv")
        assert other_daemon.client.request("export_labels")["labels"] == expected_labels


def test_labels_survive_cue_sheet_edits_and_reencoding(music_directory, daemon, tmp_path):
    def get_labels_by_track():
        return {
            (track["title"], track["start"]): track["labels"] for track in daemon.client.tracks()
        }

    def write_cue_sheet(split_seconds):
        cue_tracks = (
            f"TRACK 01 AUDIO\nINDEX 01 00:00:00\nTRACK 02 AUDIO\nINDEX 01 00:0{split_seconds}:00\n"
        )
        (music_directory / "image.cue").write_text(f'FILE "image.flac" WAVE\n{cue_tracks}')
        wait_until(lambda: ("Track 2", split_seconds) in get_labels_by_track())
        daemon.wait_until_idle(indexed=4)

    write_audio(
        music_directory / "image.flac",
        np.append(synthesize_track("piano", 1, 6), synthesize_track("metal", 1, 6)),
    )
    for seed, name in enumerate("ab"):
        write_song(music_directory / f"{name}.mp3", seed, 8, {"title": name})
    daemon.start().wait_until_idle(indexed=3)
    daemon.client.label({"track": track, "tag": "mine"} for track in (1, 2, 3))
    write_cue_sheet(6)
    first_track = next(track for track in daemon.client.tracks() if track["title"] == "Track 1")
    daemon.run_cli("label", first_track["id"], "intro; calm")
    write_song(music_directory / "a.mp3", 0, 8, {"title": "same"}, bit_rate=64_000)
    write_song(music_directory / "b.mp3", 5, 8, {"title": "other"})
    write_cue_sheet(7)
    daemon.run_cli("label", "--export", tmp_path / "labels.csv")
    daemon.run_cli("label", "--import", tmp_path / "labels.csv")
    daemon.run_cli("prune")
    assert get_labels_by_track() == {
        ("Track 1", 0): ["calm", "intro", "mine"],
        ("Track 2", 7): ["mine"],
        ("same", 0): ["mine"],
        ("other", 0): [],
    }
