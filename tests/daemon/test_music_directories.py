import os
import shutil
import sys
import unicodedata

import mutagen
import numpy as np
import pytest

from support import wait_until, write_song
from timbrel.evaluation.synthesis import SYNTHESIS_RATE, synthesize_track, write_audio

PATCHED_MAIN_TEMPLATE = "import sys, timbrel.cli as c, watchdog.observers.api as w\n{}\nc.main()"


def get_ids_by_name(daemon):
    return {name: track["id"] for name, track in daemon.get_tracks_by_name().items()}


def test_additions_changes_moves_and_deletions(music_directory, daemon, tmp_path):
    write_song(music_directory / "a.flac", 1)
    daemon.start().wait_until_idle(indexed=1)
    write_song(tmp_path / "album/b.flac", 2).parent.rename(music_directory / "album")
    daemon.wait_until_idle(indexed=2)
    write_song(music_directory / "album/c.flac", 3)  # inside a directory that was moved in
    daemon.wait_until_idle(indexed=3)
    daemon.client.label([{"track": music_directory / "album/b.flac", "tag": "mine", "value": True}])
    original = get_ids_by_name(daemon)

    (music_directory / "album").rename(music_directory / "renamed")
    (music_directory / "a.flac").rename(music_directory / "renamed/z.flac")
    wait_until(
        lambda: all("renamed" in track["path"] for track in daemon.get_tracks_by_name().values())
    )
    daemon.wait_until_idle(indexed=3, analysed=3)
    assert get_ids_by_name(daemon) == {
        "z.flac": original["a.flac"],
        "b.flac": original["b.flac"],
        "c.flac": original["c.flac"],
    }

    write_song(music_directory / "renamed/c.flac", 4)
    daemon.wait_until_idle(indexed=3, analysed=4)
    assert get_ids_by_name(daemon)["c.flac"] not in original.values()

    (music_directory / "renamed/b.flac").rename(tmp_path / "b.flac")
    daemon.wait_until_idle(indexed=2, unavailable=0)
    assert len(daemon.client.similar([music_directory / "renamed/z.flac"])) == 1
    shutil.copy(tmp_path / "b.flac", music_directory / "back.flac")
    daemon.wait_until_idle(indexed=3, analysed=4)
    assert (
        get_ids_by_name(daemon)["back.flac"],
        daemon.get_tracks_by_name()["back.flac"]["labels"],
    ) == (
        original["b.flac"],
        ["mine"],
    )

    (music_directory / "back.flac").unlink()
    daemon.wait_until_idle(indexed=2)
    assert daemon.run_cli("prune", "--yes").stdout == "Forgot 2 tracks.\n"
    assert daemon.client.request("export_labels")["labels"] == []


def test_moves_swaps_and_retagging_while_stopped(music_directory, daemon):
    for seed, name in enumerate("abcd"):
        write_song(music_directory / f"{name}.flac", seed, tags={"genre": "Old"})
    daemon.start().wait_until_idle(indexed=4)
    original = get_ids_by_name(daemon)
    daemon.stop()
    for old, new in ("at", "ba", "tb"):
        (music_directory / f"{old}.flac").rename(music_directory / f"{new}.flac")
    shutil.copy(music_directory / "c.flac", music_directory / "e.flac")
    (music_directory / "c.flac").unlink()
    for name in "de":
        stat_result, file = (
            (music_directory / f"{name}.flac").stat(),
            mutagen.File(music_directory / f"{name}.flac"),
        )
        file["genre"] = "New"
        file.save()
        os.utime(file.filename, ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))
    daemon.start().wait_until_idle(indexed=4, analysed=0)
    assert get_ids_by_name(daemon) == {
        f"{new}.flac": original[f"{old}.flac"] for old, new in ("ab", "ba", "ce", "dd")
    }
    assert [daemon.get_tracks_by_name()[f"{name}.flac"]["labels"] for name in "ade"] == [
        ["old"],
        ["new"],
        ["new"],
    ]


def test_identical_files_are_analyzed_once_and_similar_files_separately(music_directory, daemon):
    shared_audio = [np.zeros(3 * SYNTHESIS_RATE), synthesize_track("piano", 1, 6)]
    for seed in (1, 2):
        write_audio(
            music_directory / f"{seed}.wav",
            np.concatenate([*shared_audio, synthesize_track("metal", seed, 1), *shared_audio]),
        )
        os.utime(music_directory / f"{seed}.wav", (0, 0))
    for number in range(3):
        shutil.copy(music_directory / "1.wav", music_directory / f"copy {number}.wav")
    daemon.start("--workers", "2").wait_until_idle(indexed=5, analysed=2)


def test_a_partly_written_file_stays_pending(music_directory, daemon, tmp_path):
    data = write_song(tmp_path / "a.wav", 1).read_bytes()
    daemon.start().wait_until_idle()
    with (music_directory / "a.wav").open("wb", buffering=0) as file:
        file.write(data[: len(data) // 2])
        daemon.wait_for_status(pending=1)
        for seed in (2, 3):  # indexing each takes longer than settle_seconds
            write_song(music_directory / f"{seed}.flac", seed)
            daemon.wait_for_status(indexed=seed - 1)
        assert daemon.get_tracks_by_name()["a.wav"]["state"] == "pending"
        file.write(data[len(data) // 2 :])
    daemon.wait_until_idle(indexed=3, analysed=3)
    assert daemon.get_tracks_by_name()["a.wav"]["duration"] == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize("mount_point", ["music", "music/disk"])
@pytest.mark.parametrize("keeps_mount_point", [True, False])
def test_tracks_on_an_unmounted_disk_are_unavailable_and_kept(
    music_directory, daemon, tmp_path, mount_point, keeps_mount_point
):
    write_song(music_directory / "disk/album/a.flac", 1)
    mount_path = tmp_path / mount_point
    if (
        not keeps_mount_point and mount_path != music_directory
    ):  # reached through a link, which then dangles
        mount_path.symlink_to(mount_path.rename(tmp_path / "media"))
        mount_path = tmp_path / "media"
    daemon.start().wait_until_idle(indexed=1)
    daemon.client.label([{"track": 1, "tag": "mine", "value": True}])
    original = daemon.get_tracks_by_name()
    daemon.stop()
    mount_path.rename(tmp_path / "away")
    if keeps_mount_point:
        mount_path.mkdir()
    daemon.config = "rescan_seconds = 0.2"
    daemon.start().wait_until_idle(indexed=0, unavailable=1)
    assert daemon.client.request("prune") == {"pruned": 0, "labels": 0, "kept_labels": 0}
    (tmp_path / "away").rename(mount_path)
    daemon.client.request("rescan")
    daemon.wait_until_idle(indexed=1, unavailable=0, analysed=0)
    assert daemon.get_tracks_by_name() == original


def test_watching_resumes_after_a_remount(music_directory, daemon, tmp_path):
    write_song(music_directory / "a.flac", 1)
    daemon.start().wait_until_idle(indexed=1)
    shutil.copytree(music_directory.rename(tmp_path / "away"), tmp_path / "new")
    daemon.wait_until_idle(unavailable=1)
    (tmp_path / "new").rename(music_directory)
    daemon.wait_until_idle(indexed=1, analysed=1)
    write_song(music_directory / "b.flac", 2)
    daemon.wait_until_idle(indexed=2)


@pytest.mark.parametrize(
    ("patch", "config"),
    [
        (
            "w.BaseObserver.dispatch_events = lambda self, queue: queue.get()",
            "rescan_seconds = 0.3",
        ),
        (
            "def fail_schedule(*a, **k): raise OSError(28, 'watch limit')\n"
            "w.BaseObserver.schedule = fail_schedule",
            "rescan_seconds = 0.3",
        ),
        ("w.BaseObserver.dispatch_events = lambda self, queue: (queue.get(), sys.exit())", ""),
    ],
    ids=["no events", "no watches left", "the thread dies"],
)
def test_new_files_are_found_when_the_watcher_fails(music_directory, daemon, patch, config):
    daemon.config = config
    daemon.start(prefix=[sys.executable, "-c", PATCHED_MAIN_TEMPLATE.format(patch)])
    assert ("watch limit" in str(daemon.wait_until_idle()["faults"])) == ("watch limit" in patch)
    write_song(music_directory / "a.flac", 1)
    daemon.wait_until_idle(indexed=1)


def test_a_burst_of_ten_thousand_files(music_directory, daemon, tmp_path):
    source = write_song(tmp_path / "a.wav", 1, seconds=1.2, rate=8000)
    daemon.start("--workers", "2").wait_until_idle()
    for number in range(10_000):
        (directory := music_directory / str(number // 500)).mkdir(exist_ok=True)
        if number % 50:
            (directory / f"{number}.mp3").touch()
        else:
            shutil.copy(source, directory / f"{number}.wav")
    daemon.wait_until_idle(timeout=150, indexed=200, skipped=9800, analysed=1)


def test_symlinks_overlapping_roots_unusual_names_and_ignored_files(
    music_directory, daemon, tmp_path
):
    included_names = [
        "...And More/1.flac",
        "sub/2.FLAC",
        "new\nline.flac",
        unicodedata.normalize("NFD", "é.flac"),
    ]
    included_names += ["no extension", os.fsdecode(b"caf\xe9.flac"), "linked/7.flac"]
    excluded_names = [
        "._1.flac",
        "@eaDir/1.flac",
        "$Recycle.Bin/1.flac",
        ".Trash-1000/1.flac",
        "1.flac.part",
    ]
    excluded_names += ["talks/deep/1.flac", "Samples/1.flac", "sub/old/1.flac", "state/1.flac"]
    (tmp_path / "elsewhere").mkdir()
    for name, target in {
        "linked": "../elsewhere",
        "twice": "../elsewhere",
        "loop": ".",
        "up": "..",
        "alias": "sub",
        "self": "self",
    }.items():
        (music_directory / name).symlink_to(target)
    (tmp_path / "elsewhere/back").symlink_to(music_directory)
    for seed, name in enumerate(included_names + excluded_names):
        (music_directory / name).parent.mkdir(parents=True, exist_ok=True)
        write_song(tmp_path / "new.flac", seed, seconds=1.5).rename(music_directory / name)
    (music_directory / "talks/.nomedia").touch()
    (music_directory / "notes.unknown").write_text("not audio")
    os.mkfifo(music_directory / "pipe.mp3")
    (music_directory / "zero.mp3").symlink_to("/dev/zero")
    daemon.music_directories += [music_directory / "sub", music_directory / "loop"]
    daemon.state, daemon.config = music_directory / "state", 'ignore = ["samples", "sub/old"]'
    daemon.start().wait_until_idle(indexed=len(included_names), skipped=0)
    assert {os.fsdecode(track["path"]) for track in daemon.get_tracks_by_name().values()} == {
        str(music_directory / name) for name in included_names
    }
    assert b"caf\xe9.flac" in daemon.get_tracks_by_name()
    for alias_path in (
        music_directory / "\xe9.flac",
        tmp_path / "elsewhere/7.flac",
        music_directory / "alias/2.FLAC",
    ):
        assert daemon.client.label([{"track": alias_path, "tag": "found", "value": True}]) == 1

    write_song(tmp_path / "elsewhere/8.flac", 99)
    (music_directory / "talks/.nomedia").unlink()
    daemon.wait_until_idle(indexed=len(included_names) + 2)
    (music_directory / "sub/.notmusic").touch()
    daemon.wait_until_idle(indexed=len(included_names) + 1)


@pytest.mark.parametrize("is_embedded", [False, True])
def test_cue_sheets_give_separate_tracks(library_directory, music_directory, daemon, is_embedded):
    styles = ["piano", "metal", "techno"]
    sheet = 'PERFORMER "Band"\nTITLE "Album"\nFILE "image.wav" WAVE\n' + "".join(
        f'TRACK 0{index + 1} AUDIO\nTITLE "{name}"\nINDEX 01 00:{8 * index:02}:00\n'
        for index, name in enumerate(styles)
    )
    samples = np.concatenate([synthesize_track(name, 7, 8) for name in styles])
    write_audio(
        music_directory / "image.flac", samples, {"CUESHEET": sheet} if is_embedded else None
    )
    for name in styles:
        shutil.copy(library_directory / name / f"{name}-1.flac", music_directory)
    daemon.start()
    if not is_embedded:
        daemon.wait_until_idle(indexed=4)
        (music_directory / "Band - Album.CUE").write_text(sheet)
    daemon.wait_until_idle(indexed=6)
    cue_tracks = [track for track in daemon.client.tracks() if track["album"] == "Album"]
    assert [
        (track["title"], track["start"], round(track["duration"], 1)) for track in cue_tracks
    ] == [(name, 8 * index, 8) for index, name in enumerate(styles)]
    for track in cue_tracks:
        assert daemon.client.similar([track["id"]], 1)[0]["labels"] == [track["title"]]


def test_skipped_files_are_not_retried_until_they_change(music_directory, daemon):
    write_audio(music_directory / "silent.flac", np.zeros(3 * SYNTHESIS_RATE))
    (music_directory / "text.mp3").write_text("text")
    write_song(music_directory / "good.flac", 1)
    daemon.start().wait_until_idle(indexed=1, skipped=2)
    lines = daemon.run_cli("tracks", "--skipped").stdout.splitlines()
    assert lines[1:] == [
        f"{music_directory}/silent.flac\tsilent",
        f"{music_directory}/text.mp3\tnot audio, or damaged",
    ]
    assert daemon.run_cli("tracks", "--skipped", "text").stdout.splitlines()[1:] == lines[2:]
    daemon.stop()
    daemon.start().wait_until_idle(indexed=1, skipped=2, analysed=0)
    assert not daemon.get_child_processes()
    daemon.run_cli("rescan", "--retry")
    daemon.wait_until_idle(indexed=1, skipped=2)
    assert daemon.get_child_processes()
    write_song(music_directory / "text.mp3", 2)
    daemon.wait_until_idle(indexed=2, skipped=1)
