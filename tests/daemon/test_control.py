"""Control of a running daemon: reloading, adding and removing directories, and stopping."""

import re
import signal

from support import wait_until, write_song


def test_reload_applies_a_valid_configuration_and_rejects_an_invalid_one(music_directory, daemon):
    for seed, name in enumerate(["a.flac", "demo.flac"]):
        write_song(music_directory / name, seed)
    pid = daemon.start().wait_until_idle(indexed=2)["pid"]
    config_path = daemon.home / "config.toml"
    config_path.write_text('ignore = ["demo*"]\n[words]\nbrisk = "fast, -dark"')
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_until_idle(indexed=1, pid=pid)
    assert daemon.client.search("brisk")

    config_path.write_text('recipe = "nonsense"')
    assert "no recipe named `nonsense`" in daemon.run_cli("reload", check=False).stderr
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "keeping the old configuration" in daemon.log)
    assert daemon.client.search("brisk")
    assert all(re.match(r"\d{4}-\d\d-\d\d \d\d:", line) for line in daemon.log.splitlines())


def test_directories_are_added_and_removed_without_a_restart(music_directory, daemon, tmp_path):
    write_song(music_directory / "a.flac", 1)
    added_directory = write_song(tmp_path.resolve() / "other/b.flac", 2).parent
    daemon.start().wait_until_idle(indexed=1)
    assert daemon.run_cli("folders", "--add", added_directory).stdout.splitlines() == [
        str(music_directory),
        str(added_directory),
    ]
    daemon.wait_until_idle(indexed=2)
    daemon.client.label([{"track": added_directory / "b.flac", "tag": "mine"}])
    assert daemon.run_cli("stop").stdout == "Stopped.\n"
    assert daemon.process.wait(1) == 0
    daemon.start().wait_until_idle(indexed=2)
    refusal = daemon.run_cli("folders", "--remove", music_directory, check=False)
    assert refusal.returncode and "`folders` in config.toml" in refusal.stderr
    daemon.run_cli("folders", "--remove", added_directory)
    daemon.wait_until_idle(indexed=1, unavailable=1)
    daemon.run_cli("prune")
    daemon.run_cli("folders", "--add", added_directory)
    daemon.wait_until_idle(indexed=2, analysed=0)
    assert daemon.get_tracks_by_name()["b.flac"]["labels"] == ["mine"]
    assert (
        "not a folder"
        in daemon.run_cli("folders", "--add", music_directory / "x", check=False).stderr
    )
