import os
import sqlite3
import stat
from contextlib import closing

import pytest

from support import ROOT, write_song
from timbrel.common.errors import TimbrelError
from timbrel.common.output_files import (
    PRIVATE_MODE,
    FileFormat,
    replace_atomically,
    resolve_output_file,
)
from timbrel.evaluation.report import write_report
from timbrel.formats.exports import write_export


def write_file(path, **options):
    with replace_atomically(path, **options) as temporary:
        temporary.write_text("new")
    return stat.S_IMODE(path.stat().st_mode)


def test_a_new_file_follows_the_umask_and_an_existing_file_keeps_its_mode(tmp_path):
    previous_umask = os.umask(0o027)
    try:
        assert write_file(tmp_path / "a") == 0o640
        assert write_file(tmp_path / "b", umask=0o002) == 0o664
        assert write_file(tmp_path / "b", mode=PRIVATE_MODE) == 0o600
        (tmp_path / "a").chmod(0o404)
        assert write_file(tmp_path / "a", umask=0o002) == 0o404
    finally:
        os.umask(previous_umask)


def test_the_file_is_synced_before_the_rename_and_the_directory_after(tmp_path, monkeypatch):
    syncs = []

    def record_sync(file):
        status = os.fstat(file if isinstance(file, int) else file.fileno())
        syncs.append((stat.S_ISDIR(status.st_mode), (tmp_path / "a").exists()))

    monkeypatch.setattr(os, "fsync", record_sync)
    write_file(tmp_path / "a")
    assert syncs == [(False, False), (True, True)]


def test_a_failed_write_changes_nothing(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(TypeError), replace_atomically(tmp_path / "a") as temporary:
        temporary.write_bytes(None)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("suffix", ["flac", "mp3", "opus", "wav", "m4a"])
def test_audio_is_never_replaced(tmp_path, suffix):
    song = write_song(tmp_path / f"song.{suffix}", 1, seconds=1)
    (tmp_path / "symlink.m3u").symlink_to(song)
    (tmp_path / "hardlink.m3u").hardlink_to(song)
    for path in tmp_path.iterdir():
        for file_format in FileFormat:
            with pytest.raises(TimbrelError, match="holds audio"):
                resolve_output_file(path, file_format, force=True)


@pytest.mark.parametrize(
    ("name", "content", "file_format"),
    [
        ("labels.csv", write_export([]), FileFormat.ANALYSIS_EXPORT),
        ("labels.csv", write_export([]), FileFormat.LABEL_EXPORT),
        ("labels.m3u", write_export([]), FileFormat.TRACK_LIST),
        ("notes.txt", b"/music/a.flac\nis my favourite\n", FileFormat.TRACK_LIST),
        ("package.json", b'{"name": "x"}', FileFormat.TRACK_LIST),
        ("members.tsv", b"id\tname\n", FileFormat.TRACK_LIST),
        ("results.md", b"# My results\n", FileFormat.REPORT),
    ],
)
def test_other_data_is_replaced_only_with_force(tmp_path, name, content, file_format):
    (path := tmp_path.resolve() / name).write_bytes(content)
    with pytest.raises(TimbrelError, match="--force"):
        resolve_output_file(path, file_format)
    assert resolve_output_file(path, file_format, force=True) == path


def test_models_and_reports_replace_only_earlier_ones(tmp_path):
    write_report(
        tmp_path, {"default": {"orphans": {"value": 0.1, "p": None}}}, {"tracks": 1, "artists": 1}
    )
    starters = ROOT / "daemon/timbrel/pipeline/starters"
    formats = dict.fromkeys(tmp_path.iterdir(), FileFormat.REPORT)
    formats |= dict.fromkeys([starters / "default.npz", starters / "kinds.json"], FileFormat.MODEL)
    for path, file_format in formats.items():
        assert resolve_output_file(path, file_format) == path.resolve()
        with pytest.raises(TimbrelError, match="--force"):
            resolve_output_file(path, FileFormat.ANALYSIS_EXPORT)


def test_a_database_is_replaced_only_by_a_forced_backup(tmp_path):
    with closing(sqlite3.connect(path := tmp_path.resolve() / "library.sqlite")) as connection:
        connection.execute("CREATE TABLE tracks (id)")
    with pytest.raises(TimbrelError, match="is a database"):
        resolve_output_file(path, FileFormat.LABEL_EXPORT, force=True)
    with pytest.raises(TimbrelError, match="--force"):
        resolve_output_file(path, FileFormat.BACKUP)
    assert resolve_output_file(path, FileFormat.BACKUP, force=True) == path


def test_a_symlink_is_followed_to_a_list_but_not_to_absent_audio(tmp_path):
    (target := tmp_path.resolve() / "target.m3u").write_text("relative/a.mp3\n")
    (tmp_path / "list.m3u").symlink_to(target)
    (tmp_path / "dangling.m3u").symlink_to("absent.mp3")
    assert resolve_output_file(tmp_path / "list.m3u", FileFormat.TRACK_LIST) == target
    with pytest.raises(TimbrelError, match="not a regular file"):
        resolve_output_file(tmp_path / "dangling.m3u", FileFormat.TRACK_LIST, force=True)
