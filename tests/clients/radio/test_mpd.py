import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from support import BIN, Daemon, wait_until, write_song
from timbrel.evaluation.synthesis import STYLES, synthesize_track, write_audio

mpd = pytest.importorskip("mpd", reason="python-mpd2 is not installed")
pytestmark = pytest.mark.skipif(not shutil.which("mpd"), reason="mpd is not installed")

from timbrel_client.radio.follower import QueueFollower  # noqa: E402
from timbrel_client.radio.mpd_connection import Address, resolve_addresses  # noqa: E402
from timbrel_client.radio.picker import QueueOptions  # noqa: E402
from timbrel_client.radio.play_history import HISTORY_LENGTH, PlayHistory  # noqa: E402
from timbrel_client.radio.player import Entry, Player, Song  # noqa: E402

PIANO, METAL = "piano/piano-1.flac", "metal/metal-1.flac"
TEMPOS_AND_KEYS = [(120, "Am"), (80, "F#"), (170, "Ebm"), (124, "Em"), (96, "B"), (128, "Bm")]
CUE_SHEET = 'FILE "whole.flac" WAVE\n' + "".join(
    f'TRACK 0{n + 1} AUDIO\nTITLE "Part {n + 1}"\nINDEX 01 00:{12 * n:02}:00\n' for n in range(3)
)


class MpdServer:
    """A real MPD with null output on its own socket, and a `timbrel mpd` process for it."""

    def __init__(self, stack, directory, config="", password=None):
        self.stack, self.password = stack, password
        self.home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tb")))
        self.socket = str(self.home / "socket")
        (self.home / "conf").write_text(
            f'music_directory "{directory}"\ndb_file "{self.home}/db"\n'
            f'bind_to_address "{self.socket}"\nzeroconf_enabled "no"\n{config}\n'
            'audio_output {\ntype "null"\nname "none"\n}\n'
        )
        self.start()

    def start(self):
        self.process = self._start_process(["mpd", "--no-daemon", "--stderr", self.home / "conf"])
        self.connection = wait_until(self._try_connect)
        self.mpd_client = self.connection.client
        self.stack.callback(self.connection.close)
        self.update_database()

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def update_database(self):
        self.mpd_client.update()
        wait_until(lambda: "updating_db" not in self.mpd_client.status())

    def start_radio(self, daemon, *options):
        host = f"{self.password}@{self.socket}" if self.password else self.socket
        with (self.home / "log").open("w") as log:
            command = [BIN / "timbrel", "--endpoint", daemon.endpoint, "mpd", *options]
            self.radio_process = self._start_process(
                command, stderr=log, env=os.environ | {"MPD_HOST": host}
            )
        self.stack.callback(lambda: print(self.log))
        self.wait_for_log("Following MPD")

    def play(self, *uris):
        """Queue `uris` and pause on the last, so that only the test advances the player."""
        self.mpd_client.clear()
        for uri in uris:
            self.connection.run_command("add", uri)
        self.mpd_client.play(len(uris) - 1)
        self.mpd_client.pause(1)

    def wait_for_queue(self, length):
        """Wait until the queue has `length` entries, and return their URIs."""
        wait_until(lambda: int(self.mpd_client.status()["playlistlength"]) >= length, 15)
        names = [entry.song.uri for entry in self.connection.get_entries()]
        assert len(names) == length
        return names

    def skip_song(self):
        self.mpd_client.next()
        self.mpd_client.pause(1)

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log, 15)

    @property
    def log(self):
        return (self.home / "log").read_text()

    def _start_process(self, command, **options):
        process = self.stack.enter_context(subprocess.Popen(command, **options))
        self.stack.callback(process.kill)
        return process

    def _try_connect(self):
        assert self.process.poll() is None
        with suppress(OSError):
            return Player([Address(self.socket, 0, self.password)])


@pytest.fixture
def start_mpd():
    with ExitStack() as stack:
        yield lambda *arguments, **options: MpdServer(stack, *arguments, **options)


@pytest.fixture(scope="module")
def edge_case_daemon(tmp_path_factory):
    """A daemon with unusual file names, tagged tempos and keys, and a CUE sheet."""
    directory = tmp_path_factory.mktemp("odd").resolve()
    names = [b"plain.flac", b"caf\xe9.flac", b'a "b" \\c.flac', b"x\nclear\n.flac"]
    for seed, name in enumerate(names):
        write_song(directory / "names" / os.fsdecode(name), seed, 12)
    for seed, (bpm, key) in enumerate(TEMPOS_AND_KEYS):
        write_song(
            directory / f"mix/{seed}.flac", 20 + seed, 12, {"bpm": str(bpm), "initialkey": key}
        )
    parts = [synthesize_track(style, 50, 12) for style in STYLES[:3]]
    write_audio(directory / "cue/disc/whole.flac", np.concatenate(parts))
    (directory / "cue/disc/sheet.cue").write_text(CUE_SHEET)
    with Daemon(directory) as daemon:
        daemon.start().wait_until_idle(indexed=7 + len(TEMPOS_AND_KEYS))
        yield daemon


def test_the_queue_follows_what_is_playing(start_mpd, shared_daemon, library_directory):
    server = start_mpd(library_directory)
    server.start_radio(shared_daemon)
    server.play(PIANO)
    seed = library_directory / PIANO
    expected_tracks = shared_daemon.client.playlist([seed], 23, history=[seed])[:3]
    assert server.wait_for_queue(4)[1:] == [
        os.path.relpath(track["path"], library_directory) for track in expected_tracks
    ]
    server.mpd_client.next()
    first = server.wait_for_queue(5)
    assert len(set(first)) == 5

    server.mpd_client.delete(4)
    assert server.wait_for_queue(5)[4] not in first

    server.play(METAL)
    assert server.wait_for_queue(4)[1].startswith("metal/")
    server.radio_process.send_signal(signal.SIGINT)
    assert server.radio_process.wait(10) == 0


class SeedRecorder:
    """A proxy for a client that records the seeds of its latest `playlist` call."""

    def __init__(self, client):
        self.client, self.seeds = client, None

    def __getattr__(self, name):
        return getattr(self.client, name)

    def playlist(self, seeds, *arguments, **options):
        self.seeds = [os.fsdecode(b"/".join(seed.split(b"/")[-2:])) for seed in seeds]
        return self.client.playlist(seeds, *arguments, **options)


@pytest.mark.parametrize("consume", [0, 1])
def test_only_the_listeners_latest_choices_are_seeds(
    start_mpd, shared_daemon, library_directory, consume
):
    server, client = start_mpd(library_directory), SeedRecorder(shared_daemon.client)
    radio = QueueFollower(client, QueueOptions(None, {}, False), ahead=2, directory=None, log=print)

    def get_seeds_after(skip_count):
        client.seeds = None
        radio.refill_queue(server.connection)
        for _ in range(skip_count):
            server.skip_song()
            radio.refill_queue(server.connection)
        return client.seeds

    album = [f"piano/{name}" for name in sorted(os.listdir(library_directory / "piano"))]
    server.mpd_client.consume(consume)
    server.play(album[0])
    for uri in album[1:]:
        server.mpd_client.add(uri)
    assert get_seeds_after(4) == album[1:]
    assert get_seeds_after(8) == album[1:]

    # A choice counts as soon as tracks are added behind it, and no longer if it is taken back.
    waiting = [entry["file"] for entry in server.mpd_client.playlistinfo()]
    other_uri = next(
        f"ambient/{name}"
        for name in os.listdir(library_directory / "ambient")
        if name not in str(waiting)
    )
    removed_id = server.mpd_client.addid(other_uri)
    assert get_seeds_after(2) == [other_uri]
    server.mpd_client.deleteid(removed_id)
    assert get_seeds_after(0) == album[1:]

    # Even a song that the radio once picked is a choice when the listener adds it.
    server.mpd_client.addid(waiting[-1], int(server.mpd_client.status()["song"]) + 1)
    assert get_seeds_after(5) == [waiting[-1]]
    server.play(METAL)
    assert get_seeds_after(5) == [METAL]


def test_seeds_survive_a_restart_of_mpd(start_mpd, shared_daemon, library_directory, tmp_path):
    server = start_mpd(library_directory, f'state_file "{tmp_path}/state"')
    server.mpd_client.add(METAL)  # so that the ids differ after the restart
    server.play(PIANO)
    server.start_radio(shared_daemon, "--ahead", "1")
    for length in range(2, 14):
        queue = server.wait_for_queue(length)
        if length == 9:
            server.stop()
            server.start()
        history = [library_directory / name for name in queue]
        [expected, *_] = shared_daemon.client.playlist(
            [library_directory / PIANO], 21, history=history
        )
        server.skip_song()
        assert library_directory / server.wait_for_queue(length + 1)[-1] == Path(expected["path"])


def test_a_long_history_keeps_changing_its_length():
    history, lengths = PlayHistory(), []
    for number in range(3 * HISTORY_LENGTH):
        history.record_automatic_entry(Entry(str(number), Song(f"{number}.flac")))
        lengths.append(len(history.songs))
    assert min(lengths[HISTORY_LENGTH:]) == HISTORY_LENGTH
    assert all(before != after for before, after in pairwise(lengths))


def test_words_and_filters(start_mpd, shared_daemon, library_directory):
    server = start_mpd(library_directory)
    server.play(PIANO)
    words = ["some", "metal,", "please,", "-piano"]
    server.start_radio(shared_daemon, *words, "--ahead", "8", "--not-artist", "Metal Generator 1")

    def get_expected_uris(query, **track_filter):
        seeds = [library_directory / PIANO]
        expected_tracks = shared_daemon.client.playlist(
            seeds, 28, history=seeds, query=query, filter=track_filter
        )
        return [os.path.relpath(track["path"], library_directory) for track in expected_tracks[:8]]

    added = server.wait_for_queue(9)[1:]
    assert added == get_expected_uris("metal -piano", not_artist="Metal Generator 1")
    assert added != get_expected_uris("metal", not_artist="Metal Generator 1")
    assert added != get_expected_uris("metal -piano")

    for arguments, message in [
        (['"tecno"'], "did you mean `techno`"),
        (["--key", "H"], "is not a key"),
        (["--ahed", "2"], "--ahead"),
    ]:
        process = shared_daemon.run_cli(
            "mpd", "--host", server.socket, *arguments, check=False, timeout=15
        )
        assert process.returncode != 0
        assert message in process.stderr


def test_a_folder_filter_holds_when_mpd_has_only_a_part(
    start_mpd, shared_daemon, library_directory
):
    server = start_mpd(library_directory / "piano")
    server.play("piano-1.flac")
    server.start_radio(shared_daemon, "--folder", library_directory / "metal")
    server.wait_for_log("Timbrel has no more tracks")
    assert server.wait_for_queue(1) == ["piano-1.flac"]


def test_a_warning_is_shown_once(start_mpd, shared_daemon, library_directory):
    server = start_mpd(library_directory)
    server.play(PIANO)
    server.start_radio(shared_daemon, "--not-tag", "christmas")
    server.wait_for_queue(4)
    server.skip_song()
    server.wait_for_queue(5)
    [warning] = [line for line in server.log.splitlines() if line.startswith("Warning")]
    assert "christmas" in warning


def test_dj_steps(start_mpd, edge_case_daemon):
    server = start_mpd(edge_case_daemon.music_directories[0] / "mix")
    server.play("0.flac")
    server.start_radio(
        edge_case_daemon,
        "--dj",
        "--ahead",
        "2",
        "--folder",
        edge_case_daemon.music_directories[0] / "mix",
    )
    assert server.wait_for_queue(3) == ["0.flac", "3.flac", "5.flac"]


def test_waiting_for_mpd_ends_on_time_or_on_a_change(start_mpd, library_directory):
    server = start_mpd(library_directory)
    with closing(Player([Address(server.socket, 0, None)])) as other:
        assert other.wait_for_changes(0) == []
        server.mpd_client.add(PIANO)
        assert other.wait_for_changes(15) == ["playlist"]
        assert other.client.status()["playlistlength"] == "1"


def test_refill_depends_on_the_playback_state(start_mpd, shared_daemon, library_directory):
    server = start_mpd(library_directory)
    radio = QueueFollower(
        shared_daemon.client, QueueOptions(None, {}, False), ahead=2, directory=None, log=print
    )

    def refill_and_count():
        radio.refill_queue(server.connection)
        return int(server.mpd_client.status()["playlistlength"])

    assert refill_and_count() == 0
    server.mpd_client.add(PIANO)
    assert refill_and_count() == 1
    assert server.mpd_client.status()["state"] == "stop"
    server.mpd_client.repeat(1)
    server.play(PIANO)
    assert refill_and_count() == 1
    server.mpd_client.repeat(0)
    server.mpd_client.random(1)
    assert (refill_and_count(), refill_and_count()) == (3, 3)
    server.mpd_client.random(0)

    with socket.create_server(("127.0.0.1", 0)) as station:
        stream = f"http://127.0.0.1:{station.getsockname()[1]}/radio"
        server.mpd_client.clear()
        server.mpd_client.add(stream)
        server.mpd_client.play(0)
        with station.accept()[0] as listener:
            listener.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: audio/mpeg\r\n\r\n")
            listener.sendall((library_directory / "piano/piano-2.mp3").read_bytes())
        assert server.mpd_client.status()["state"] == "play"
        assert refill_and_count() == 1
        server.play(stream, METAL)
        assert refill_and_count() == 4


@pytest.mark.parametrize("layout", ["link", "inner link", "copy", "option"])
def test_a_part_of_the_library_at_another_path(
    start_mpd, shared_daemon, library_directory, tmp_path, layout
):
    directory, prefix = tmp_path / "mpd", "keys/" if layout == "inner link" else ""
    if "link" in layout:
        (directory / prefix).parent.mkdir(exist_ok=True)
        (directory / prefix).symlink_to(library_directory / "piano")
    else:
        shutil.copytree(library_directory / "piano", directory)
    server = start_mpd(directory)
    server.play(f"{prefix}piano-1.flac")
    options = ["--music-folder", library_directory / "piano"] if layout == "option" else []
    server.start_radio(shared_daemon, "--ahead", "5", *options)
    assert set(server.wait_for_queue(6)) == {
        prefix + name for name in os.listdir(library_directory / "piano")
    }
    server.skip_song()
    assert server.wait_for_queue(7)[-1] == f"{prefix}piano-1.flac"  # nothing else is left


def test_tracks_that_one_side_lacks(start_mpd, shared_daemon, library_directory, music_directory):
    write_song(music_directory / "stranger.flac", 77, 12)
    (music_directory / "piano").mkdir()
    shutil.copy(library_directory / PIANO, music_directory / PIANO)
    server = start_mpd(music_directory)
    server.play("stranger.flac")
    server.start_radio(shared_daemon, "--ahead", "1", "--music-folder", library_directory)
    server.wait_for_log("Timbrel has none of MPD's recent tracks")
    server.play(PIANO, "stranger.flac")
    server.wait_for_log("Timbrel has no more tracks")
    shutil.copytree(library_directory / "metal", music_directory / "metal")
    server.update_database()
    assert server.wait_for_queue(3)[2].startswith("metal/")


def test_unusual_file_names_are_escaped(start_mpd, edge_case_daemon):
    server = start_mpd(edge_case_daemon.music_directories[0] / "names")
    server.play("caf\udce9.flac")
    server.start_radio(edge_case_daemon)
    server.wait_for_log("Timbrel has no more tracks")
    assert set(server.wait_for_queue(3)) == {"caf\udce9.flac", "plain.flac", 'a "b" \\c.flac'}
    server.play("plain.flac")
    assert "caf\udce9.flac" in server.wait_for_queue(3)


@pytest.mark.parametrize("sheets", [True, False])
def test_cue_tracks(start_mpd, edge_case_daemon, sheets):
    disable_cue_config = 'playlist_plugin {\nname "cue"\nenabled "no"\n}'
    server = start_mpd(
        edge_case_daemon.music_directories[0] / "cue", "" if sheets else disable_cue_config
    )
    if sheets:
        server.play("disc/sheet.cue/track0002")
    else:
        server.mpd_client.rangeid(server.mpd_client.addid("disc/whole.flac"), "12:24")
        server.mpd_client.play(0)
    server.start_radio(edge_case_daemon)
    server.wait_for_log("Timbrel has no more tracks")
    added = sorted(server.mpd_client.playlistinfo()[1:], key=lambda entry: entry["range"])
    assert [entry["range"] for entry in added] == ["0.000-12.000", "24.000-"]
    assert [entry.get("title") for entry in added] == (
        ["Part 1", "Part 3"] if sheets else [None, None]
    )


def test_restarts_of_either_side(start_mpd, edge_case_daemon):
    server = start_mpd(edge_case_daemon.music_directories[0] / "names")
    server.play("plain.flac")
    server.start_radio(edge_case_daemon, "--ahead", "1")
    server.wait_for_queue(2)

    edge_case_daemon.stop()
    server.skip_song()
    server.wait_for_log("the daemon is not running")
    edge_case_daemon.start()
    server.wait_for_queue(3)
    assert server.log.count("not running") == 1

    server.stop()
    server.wait_for_log("cannot reach MPD")
    server.start()
    server.play("plain.flac")
    server.wait_for_queue(2)
    assert server.log.count("cannot reach MPD") == 1


def test_passwords(start_mpd, shared_daemon, library_directory):
    # Without `admin`, MPD does not report its music directory, just as over TCP.
    config = 'password "sesame@read,add,control"\ndefault_permissions ""'
    server = start_mpd(library_directory, config, password="sesame")
    for host, message in [(server.socket, "permission"), (f"guess@{server.socket}", "incorrect")]:
        process = shared_daemon.run_cli("mpd", "--host", host, check=False, timeout=15)
        assert process.returncode == 1
        assert message in process.stderr
        assert "guess" not in process.stderr
    server.play(PIANO)
    server.start_radio(shared_daemon)
    assert server.wait_for_queue(4)[1].startswith("piano/")
    assert "sesame" not in server.log


def test_a_full_queue_is_reported_once(start_mpd, shared_daemon, library_directory):
    server = start_mpd(library_directory, 'max_playlist_length "2"')
    server.play(PIANO)
    server.start_radio(shared_daemon)
    server.wait_for_log("MPD says")
    server.mpd_client.next()
    server.mpd_client.delete(0)
    wait_until(lambda: server.log.count("Added") == 2, 15)
    assert server.log.count("MPD says") == 1


@pytest.mark.parametrize(
    ("host", "port", "expected"),
    [
        ("box", None, [("box", 6600, None)]),
        ("word@box", 7, [("box", 7, "word")]),
        ("@abstract", None, [("@abstract", 6600, None)]),
        ("word@@abstract", None, [("@abstract", 6600, "word")]),
        ("/a@b/socket", None, [("/a@b/socket", 6600, None)]),
        (None, 7, [("localhost", 7, None)]),
        (None, None, [(h, 6600, None) for h in ("/r/mpd/socket", "/run/mpd/socket", "localhost")]),
    ],
)
def test_resolve_addresses(host, port, expected):
    assert resolve_addresses(host, port, {"XDG_RUNTIME_DIR": "/r"}) == expected


def test_the_missing_extra_is_named(tmp_path):
    code = "import sys; sys.modules['mpd'] = None; from timbrel_client.cli import main; main()"
    command = [sys.executable, "-c", code, "mpd", "--host", tmp_path / "none"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=15)
    assert process.stderr == "Error: this needs python-mpd2: pip install python-mpd2\n"
