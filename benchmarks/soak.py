"""Random changes to user data, random kills, and file changes under concurrent queries.

python benchmarks/soak.py [KILLS] [MINUTES] [EVENTS]

It exits with an error if anything is lost, a label is on the wrong song, a query fails, or the
index is not a fresh scan's.
"""

import itertools
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import mutagen
import numpy as np
import psutil

from harness import build_daemon_command, print_row, run_daemon, wait_for_status
from timbrel.evaluation.synthesis import STYLES, synthesize_track, write_audio, write_library
from timbrel_client import Client, ClientError

CLIENT_COUNT = 8
MAX_FILE_COUNT = 400
CONFIG = "settle_seconds = 0.5"
CHECKPOINT_INTERVAL = 200
"""The number of simulated events for each restart, library move, backup or restore."""


class FileMutator:
    """Changes the files under `music_directory` at random, except `seed_paths`."""

    def __init__(self, music_directory):
        self._directory = music_directory / "changing"
        self._rng, self._numbers = random.Random(0), itertools.count()
        self.seed_paths = [self.write_song(music_directory / "seeds") for _ in range(10)]

    def change_file(self):
        rng, files = self._rng, sorted(self._directory.rglob("*.*"))
        album = self._directory / f"album {rng.randrange(40)}"
        if len(files) < 10 or rng.random() < 0.4 * (len(files) < MAX_FILE_COUNT):
            self.write_song(album)
            return
        file, action = rng.choice(files), rng.randrange(60)
        album.mkdir(exist_ok=True)
        target = album / f"{next(self._numbers)}{file.suffix}"
        if action == 0:
            shutil.rmtree(file.parent)
        elif action < 5:
            file.parent.rename(self._directory / f"moved {next(self._numbers)}")
        elif action < 8:
            target.write_bytes(rng.randbytes(5000))
        elif action < 15:
            shutil.copy(file, target)
        elif action < 25:
            file.rename(target)
        elif action < 32:
            self.write_song(album).replace(file)
        elif action < 42:
            with suppress(mutagen.MutagenError):
                if tagged := mutagen.File(file, easy=True):
                    tagged["genre"] = rng.choice(STYLES)
                    tagged.save()
        else:
            file.unlink()

    def write_song(self, directory):
        number = next(self._numbers)
        style, suffix = STYLES[number % len(STYLES)], self._rng.choice(("flac", "mp3"))
        tags = {"genre": style, "artist": f"Artist {number % 37}"}
        return write_audio(
            directory / f"{number}.{suffix}", synthesize_track(style, number, 3), tags
        )


def read_stored_tracks(scratch_directory):
    """Return each track's path, state, analysis and file labels, as stored."""
    with closing(
        sqlite3.connect(f"file:{scratch_directory}/state/library.sqlite?mode=ro", uri=True)
    ) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return sorted(
            db.execute(
                """SELECT path, state, iif(state = 'indexed', (SELECT group_concat(hex(data))
                    FROM results WHERE recording = t.recording), ''), iif(state = 'indexed',
                    (SELECT group_concat(tag) FROM labels WHERE track = id AND NOT personal), '')
                FROM tracks t
                WHERE state IN ('indexed', 'pending', 'skipped', 'unavailable')"""
            )
        )


def assert_equals_fresh_scan(music_directory, scratch_directory, client):
    wait_for_status(client)
    searchable = client.similar(
        [music_directory / "seeds" / os.listdir(music_directory / "seeds")[0]],
        10_000,
        filter={"kinds": ["music", "speech", "noise"]},
    )
    with (
        tempfile.TemporaryDirectory() as fresh_directory,
        run_daemon(music_directory, scratch=fresh_directory) as (_, fresh_client),
    ):
        indexed_count = wait_for_status(fresh_client)["indexed"]
        assert read_stored_tracks(scratch_directory) == read_stored_tracks(fresh_directory), (
            "the store is not that of a fresh scan"
        )
    assert len(searchable) + 1 == indexed_count, "the index is not that of the store"
    print_row("equal to a fresh scan", f"{indexed_count} tracks")


def kill_repeatedly(music_directory, scratch_directory, mutator, kill_count):
    rng, acknowledged = random.Random(1), set()
    with run_daemon(music_directory, scratch=scratch_directory, config=CONFIG) as (_, client):
        wait_for_status(client)
    for kill_number in range(kill_count):
        analyzed_before = {
            track
            for track in read_stored_tracks(scratch_directory)
            if b"/seeds/" in track[0] and track[1] == "indexed"
        }
        mutator.seed_paths.append(mutator.write_song(music_directory / "seeds"))
        for _ in range(3):
            mutator.change_file()
        process = subprocess.Popen(
            build_daemon_command(music_directory, scratch_directory, config=CONFIG),
            stderr=subprocess.DEVNULL,
        )
        workers = []

        def kill_daemon(process=process, workers=workers):
            workers += psutil.Process(process.pid).children()
            process.kill()

        timer = threading.Timer(rng.uniform(0.2, 3.5), kill_daemon)
        timer.start()
        with Client(f"ipc://{scratch_directory}/socket", timeout=5) as client:
            while process.poll() is None:
                label = (str(rng.choice(mutator.seed_paths[:10])), f"tag {rng.randrange(200)}")
                with suppress(ClientError):
                    client.label([{"track": label[0], "tag": label[1]}])
                    acknowledged.add(label)
                time.sleep(0.2)
        timer.join()
        assert process.returncode == -9, f"the daemon exited by itself at kill {kill_number}"
        survivors = psutil.wait_procs(workers, 5)[1]
        assert all(worker.status() == "zombie" for worker in survivors), (
            "a worker outlived the daemon"
        )
        assert analyzed_before <= set(read_stored_tracks(scratch_directory)), "an analysis was lost"
    with run_daemon(music_directory, scratch=scratch_directory, config=CONFIG) as (_, client):
        saved = {
            (label["path"], label["tag"]) for label in client.request("export_labels")["labels"]
        }
        assert acknowledged <= saved, "a label was lost"
        print_row(f"{kill_count} kills", f"{len(acknowledged)} acknowledged labels, none lost")
        assert_equals_fresh_scan(music_directory, scratch_directory, client)


def query_until_stopped(client, seeds, stop_event, outcomes):
    rng = random.Random()
    queries = (
        lambda: client.similar([rng.choice(seeds)]),
        lambda: client.search(f"{rng.choice(STYLES)} -slow"),
        lambda: client.playlist([rng.choice(seeds)], 5),
        lambda: client.annotate(rng.choice(seeds)),
        client.tracks,
    )
    while not stop_event.wait(0.1):
        try:
            outcomes["answered" if rng.choice(queries)() else "empty"] += 1
        except ClientError as error:
            outcomes[str(error)] += 1


def mutate_under_queries(music_directory, scratch_directory, mutator, minutes):
    with run_daemon(music_directory, scratch=scratch_directory, config=CONFIG) as (process, client):
        wait_for_status(client)
        stop_event, outcomes = threading.Event(), [Counter() for _ in range(CLIENT_COUNT)]
        seeds = mutator.seed_paths[:10]
        threads = [
            threading.Thread(target=query_until_stopped, args=[client, seeds, stop_event, counter])
            for counter in outcomes
        ]
        for thread in threads:
            thread.start()
        daemon_process, samples = psutil.Process(process.pid), []
        deadline = time.monotonic() + 60 * minutes
        try:
            while time.monotonic() < deadline:
                mutator.change_file()
                samples.append((daemon_process.memory_info().rss / 1e6, daemon_process.num_fds()))
                time.sleep(0.3)
        finally:
            stop_event.set()
        for thread in threads:
            thread.join()
        total = sum(outcomes, Counter())
        print_row(f"{minutes:g} minutes", f"{len(samples)} changes", dict(total))
        sixths = np.array([np.median(part, axis=0) for part in np.array_split(samples, 6)]).round()
        print_row("MB in each sixth", *sixths[:, 0].tolist())
        print_row("file descriptors", *sixths[:, 1].tolist())
        assert total.keys() == {"answered"}, "a query failed"
        assert_equals_fresh_scan(music_directory, scratch_directory, client)


def simulate_user(event_count, seed=2):
    """Run `event_count` events of the stateful test's simulation, with more songs."""
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from user_simulation import UserSimulation

    with UserSimulation(seed, song_count=16) as simulation:
        rng, counts = simulation.rng, simulation.event_counts
        for checkpoint in range(
            CHECKPOINT_INTERVAL, event_count + CHECKPOINT_INTERVAL, CHECKPOINT_INTERVAL
        ):
            # Events come in batches, so that one scan and one comparison serve many of them.
            while counts.total() < checkpoint:
                simulation.run_random_events(simulation.file_events, rng.randint(1, 14))
                simulation.run_random_events(simulation.data_events, rng.randint(1, 24))
                simulation.verify_state()
            simulation.run_random_events(simulation.process_events, 1)
            simulation.verify_state(with_files=True)
            if checkpoint % 1000 == 0 or checkpoint >= event_count:
                # The song of a missing playlist entry can only be compared once it is back.
                simulation.library.make_all_songs_visible()
                simulation.verify_state(with_files=True)
                print_row(f"{counts.total()} events", "equal to the model")
        for name, count in counts.most_common():
            print_row(name, count)
        print_row(
            f"{counts.total()} events",
            f"{simulation.comparison_count} comparisons of a track's labels with the model",
            f"{simulation.playlists.comparison_count} of a playlist",
            "no difference, so nothing lost",
        )


def measure_many_tags(tag_count=25_000):
    """Give `tag_count` tags to a small library, and print the daemon's peak memory."""
    with tempfile.TemporaryDirectory() as scratch_directory:
        write_library(music_directory := Path(scratch_directory, "music"))
        with run_daemon(music_directory) as (process, client):
            wait_for_status(client)
            client.label(
                {"track": 1 + index * step % 30, "tag": f"t{index}"}
                for index in range(tag_count)
                for step in (1, 7)
            )
            wait_for_status(client)
            assert client.search("t7 t8") and client.annotate(1) and len(client.tags()) > tag_count
            status = Path(f"/proc/{process.pid}/status").read_text()
            print_row(
                f"{tag_count} tags, peak MB", int(status.split("VmHWM:")[1].split()[0]) // 1000
            )


def main(kill_count=200, minutes=30, event_count=10_000):
    if int(event_count):
        measure_many_tags()
        simulate_user(int(event_count))
    for run_phase, amount in (
        (kill_repeatedly, int(kill_count)),
        (mutate_under_queries, float(minutes)),
    ):
        if amount:
            with tempfile.TemporaryDirectory() as scratch_directory:
                music_directory = Path(scratch_directory, "music").resolve()
                run_phase(music_directory, scratch_directory, FileMutator(music_directory), amount)


if __name__ == "__main__":
    main(*sys.argv[1:])
