"""Time every operation and background job on a large library, through the socket and client.

python benchmarks/scale.py SCRATCH SIZE MUSIC [MUSIC ...]

MUSIC is analyzed once, and the vectors of SIZE synthetic tracks are mixed from its vectors.
"""

import os
import shutil
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import count, cycle
from pathlib import Path

import msgspec
import numpy as np

from harness import BIN, find_music_files, print_row, run_daemon, time_command, wait_for_status
from large_library import GENRE_COUNT, VectorMixer, create_library
from timbrel.index.derived_files import load_index
from timbrel.search.rankings import SimilarityRanking
from timbrel.service.snapshot_manager import DerivedFiles
from timbrel.storage.database.connections import DATABASE_FILE_NAME
from timbrel.storage.database.settings import get_setting
from timbrel.storage.database.sql import open_read_only
from timbrel.tagging.lexicon import load_lexicon
from timbrel_client import Client

CLIENT_COUNT = 8
CONFIG = "rescan_seconds = 100000"


def time_calls(call, seconds=2.0, max_calls=1000, should_continue=lambda: True):
    """Return the duration in milliseconds of `call(n)` for n = 0, 1, 2 and so on.

    Stop after `seconds` or `max_calls`, or when `should_continue()`, polled every 50 calls, fails.
    """
    times_ms, deadline = [], time.monotonic() + seconds
    for call_index in range(max_calls):
        started = time.perf_counter()
        call(call_index)
        times_ms.append(1000 * (time.perf_counter() - started))
        if time.monotonic() > deadline or (call_index % 50 == 49 and not should_continue()):
            break
    return np.array(times_ms)


def print_latencies(name, times_ms):
    """Print the call count, and the median, 99th percentile and first of `times_ms`."""
    print_row(
        name, len(times_ms), *map(float, np.percentile(times_ms, [50, 99])), float(times_ms[0])
    )


def time_background_jobs(client):
    """Wait until the daemon is idle, and print how long each background job took."""
    seconds_by_job, last_poll_time = Counter(), time.monotonic()
    while not (status := client.status())["idle"]:
        time.sleep(0.05)
        seconds_by_job[status["activity"] or "scanning"] -= last_poll_time - (
            last_poll_time := time.monotonic()
        )
    for name, seconds in seconds_by_job.items():
        print_row(f"{name}, s", seconds)


SENTENCES = (
    "something calm for a rainy sunday morning",
    "rock but not metal, from the 90s",
    "like Artist 7 but calmer",
    "upbeat music for cleaning the house, no vocals",
    "slow blues or soul with saxophone",
)


def time_operations(client, music_directory, track_count):
    """Print the latency of each protocol operation on an idle daemon."""
    seeds = (np.random.default_rng(0).permutation(track_count)[:2000] + 1).tolist()
    artist_count = track_count // 20
    moods = cycle([tag["tag"] for tag in client.tags() if tag["tag"].startswith("mood")])

    new_phrases = np.random.default_rng(0).permutation(list(load_lexicon().entries)).tolist()

    def create_similar_call(**filters):
        return lambda n: client.similar([seeds[n]], filter=filters)

    def label_track(n):
        client.label([{"track": seeds[n], "tag": "taught", "value": bool(n % 2 == 0)}])

    calls = {
        "status": lambda n: client.status(),
        "similar": create_similar_call(),
        "similar, two seeds": lambda n: client.similar([seeds[n], seeds[-n - 1]]),
        "similar, 1,000 results": lambda n: client.similar([seeds[n]], 1000),
        "similar, one artist": lambda n: create_similar_call(artist=f"Artist {n % artist_count}")(
            n
        ),
        "similar, a folder of 1%": lambda n: create_similar_call(
            folder=music_directory / f"{n % 100}"
        )(n),
        "similar, a decade": create_similar_call(min_year=1990, max_year=1999),
        "similar, a genre": lambda n: create_similar_call(tag=f"genre{n % GENRE_COUNT}")(n),
        "similar, a tempo": create_similar_call(min_bpm=120, max_bpm=130),
        "similar, a key": create_similar_call(compatible_key="8A"),
        "similar, not an artist": lambda n: create_similar_call(
            not_artist=f"Artist {n % artist_count}"
        )(n),
        "similar, unlabelled": create_similar_call(unlabelled=True),
        "similar, with a tag": lambda n: client.similar(
            [seeds[n]], query=f"genre{n % GENRE_COUNT}"
        ),
        "search, one tag": lambda n: client.search(next(moods)),
        "search, a measured word": lambda n: client.search(("fast", "dark")[n % 2]),
        "search, a pretrained tag": lambda n: client.search(("jazz", "piano", "sad")[n % 3]),
        "search, a defined word": lambda n: client.search(("relaxing", "workout")[n % 2]),
        "search, a sentence": lambda n: client.search(SENTENCES[n % len(SENTENCES)]),
        "search, a new phrase": lambda n: client.search(new_phrases[n]),
        "search, three tags": lambda n: client.search(
            f"genre{n % GENRE_COUNT} {next(moods)} -{next(moods)}"
        ),
        "search, a decade": lambda n: client.search(
            next(moods), filter={"min_year": 1990, "max_year": 1999}
        ),
        "playlist of 20": lambda n: client.playlist([seeds[n]]),
        "playlist of 20 for a DJ": lambda n: client.playlist([seeds[n]], dj=True),
        "mixes": lambda n: client.mixes(),
        "path of 12": lambda n: client.path(seeds[n], seeds[-n - 1]),
        "artists": lambda n: client.artists([seeds[n]]),
        "albums": lambda n: client.albums([seeds[n]]),
        "tracks, a page": lambda n: client.tracks(seeds[n], 100),
        "tracks, by words": lambda n: client.tracks(
            count=100, words=f"artist {n % artist_count} song"
        ),
        "tags": lambda n: client.tags(),
        "tags of a track": lambda n: client.annotate(seeds[n]),
        "label": label_track,
        "label, then search": lambda n: (label_track(n + 1000), client.search("taught")),
        "map": lambda n: client.request("map", tags=["genre1", "genre2"]),
        "duplicates": lambda n: client.duplicates(100),
        "`timbrel similar`": lambda n: time_command(
            [BIN / "timbrel", "--endpoint", client.endpoint, "similar", str(seeds[n])]
        ),
    }
    print_row("operation", "calls", "median ms", "p99 ms", "first ms")
    for name, call in calls.items():
        wait_for_status(client)
        print_latencies(name, time_calls(call, max_calls=200 if "label" in name else 1000))
    client.label({"track": seed, "tag": "taught", "value": None} for seed in seeds)


def compare_with_exact_search(client, state_directory):
    """Print the daemon's recall, and the latency of an exact scan and faiss's HNSW in process."""
    import faiss

    with closing(open_read_only(state_directory / DATABASE_FILE_NAME)) as db:
        manifest = msgspec.json.decode(get_setting(db, "derived"), type=DerivedFiles)
        index = load_index(db, state_directory / "derived", manifest.generation, with_forest=False)
    table, is_live = index.table, index.get_live_mask()
    rows = np.random.default_rng(1).permutation(np.flatnonzero(is_live))[:200]
    points = table.points

    def scan_exactly(n):
        return np.argpartition(points @ points[rows[n % len(rows)]], -11)[-11:]

    def find_top_tracks(n, candidate_rows=slice(None)):
        keys = SimilarityRanking(index, points[rows[n], None]).compute_keys(candidate_rows)
        keys[~is_live[candidate_rows]] = -np.inf
        track_ids = table.tracks[candidate_rows][np.argpartition(keys, -11)[-11:]]
        return set(track_ids.tolist()) - {table.tracks[rows[n]]}

    def compute_recall(search):
        return float(
            np.mean([len(search(n) & expected) / 10 for n, expected in enumerate(exact_results)])
        )

    exact_results = [find_top_tracks(n) for n in range(len(rows))]
    print_latencies("exact NumPy scan, in process", time_calls(scan_exactly))
    print_row(
        "recall@10",
        compute_recall(
            lambda n: {track["id"] for track in client.similar([int(table.tracks[rows[n]])])}
        ),
    )
    print_row(
        "cosine of the tenth nearest",
        float(np.mean([(points[scan_exactly(n)] @ points[rows[n]]).min() for n in range(50)])),
    )
    graph = faiss.IndexHNSWFlat(points.shape[1], 16, faiss.METRIC_INNER_PRODUCT)
    graph.add(points)
    faiss.omp_set_num_threads(1)
    graph.hnsw.efSearch = 64

    def search_hnsw(n):
        return find_top_tracks(
            n % len(rows), graph.search(points[rows[n % len(rows)], None], 64)[1][0]
        )

    print_latencies("faiss HNSW, in process", time_calls(search_hnsw))
    print_row("its recall@10", compute_recall(search_hnsw))


def measure_query_rate(endpoint, track_count, seed, seconds=4.0):
    """Return the `similar` queries per second that one client completes over `seconds`."""
    seeds = np.random.default_rng(seed).integers(1, track_count, 100_000).tolist()
    with Client(endpoint) as client:
        times_ms = time_calls(lambda n: client.similar([seeds[n]]), seconds, len(seeds))
    return 1000 * len(times_ms) / times_ms.sum()


def measure_throughput(client, track_count):
    with ProcessPoolExecutor(CLIENT_COUNT) as pool:
        jobs = [
            pool.submit(measure_query_rate, client.endpoint, track_count, seed)
            for seed in range(CLIENT_COUNT)
        ]
        print_row(
            f"queries a second from {CLIENT_COUNT} clients",
            round(sum(job.result() for job in jobs)),
        )


def time_queries_during_jobs(client, music_directory, track_count, source_files):
    """Time `similar` while `source_files` are analyzed, and during the jobs after a removal."""
    # Track IDs follow directory order, so the excluded directories have the lowest IDs.
    seeds = np.random.default_rng(2).integers(track_count // 2, track_count, 200_000).tolist()
    call_indices = count()

    def time_similar_while(should_continue):
        return time_calls(
            lambda _: client.similar([seeds[next(call_indices)]]), 30, 20_000, should_continue
        )

    for index, source in enumerate(source_files[1:]):
        shutil.copy2(source, music_directory / f"{index}{source.suffix}")
    wait_for_status(client, lambda status: status["pending"])
    print_latencies(
        "similar, while indexing", time_similar_while(lambda: not client.status()["idle"])
    )
    wait_for_status(client)
    started = time.monotonic()
    shutil.copy2(source_files[0], music_directory / f"last{source_files[0].suffix}")
    wait_for_status(client, lambda status: status["indexed"] == track_count + len(source_files))
    print_row("from copying a clip to finding it, s", time.monotonic() - started)

    excluded_directories = sorted(path for path in music_directory.iterdir() if path.is_dir())[
        : max(5, 420_000 // track_count)
    ]
    for directory in excluded_directories:
        (directory / ".notmusic").touch()
    while not (
        status := wait_for_status(
            client,
            lambda status: (
                status["activity"] or (status["indexed"] < track_count and status["idle"])
            ),
        )
    )["idle"]:
        job, started = status["activity"], time.monotonic()
        print_latencies(
            f"similar, while {job}",
            time_similar_while(lambda job=job: client.status()["activity"] == job),
        )
        wait_for_status(client, lambda status, job=job: status["activity"] != job)
        print_row(f"{job}, s", time.monotonic() - started)


def time_rescan(client, music_directory):
    """Print the duration of a rescan, and its ratio to that of a plain directory walk."""

    def walk_directory(directory):
        with os.scandir(directory) as entries:
            for entry in entries:
                walk_directory(entry.path) if entry.is_dir() else entry.stat()

    def run_rescan(_):
        client.request("rescan")
        wait_for_status(client, lambda status: not status["scanning"])

    walk_ms = time_calls(lambda _: walk_directory(os.fsencode(music_directory)), 4, 3).min()
    rescan_ms = time_calls(run_rescan, 8, 3).min()
    print_row("rescan, s", float(rescan_ms / 1000), "× a bare walk", float(rescan_ms / walk_ms))


def print_memory_usage(process, stage):
    status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    megabytes = {
        name[:-1]: int(kilobytes) // 1000
        for name, kilobytes, *_ in map(str.split, filter(lambda line: "kB" in line, status))
    }
    print_row(
        f"MB {stage}",
        "own",
        megabytes["RssAnon"],
        "with mapped files",
        megabytes["VmRSS"],
        "peak",
        megabytes["VmHWM"],
    )


def prepare_library(scratch_directory, track_count, source_directories):
    """Return a directory with `music` and `state` for `track_count` tracks, created if missing."""
    if not (scratch_directory / "real").exists():
        (scratch_directory / "real").mkdir(parents=True)
        with run_daemon(*source_directories, scratch=scratch_directory / "real") as (_, client):
            wait_for_status(client)
    if not (library_directory := scratch_directory / str(track_count)).exists():
        create_library(
            VectorMixer(scratch_directory / "real/state"),
            library_directory / "music",
            library_directory / "state",
            track_count,
        )
    return library_directory


def main(scratch_directory, track_count, source_directories):
    library_directory = prepare_library(scratch_directory, track_count, source_directories)
    music_directory, state_directory = library_directory / "music", library_directory / "state"
    with run_daemon(music_directory, scratch=library_directory, config=CONFIG) as (_, client):
        time_background_jobs(client)
    print_row(
        "kB of disk a track",
        sum(path.stat().st_size for path in state_directory.rglob("*")) / track_count / 1000,
    )
    started = time.monotonic()
    with run_daemon(music_directory, scratch=library_directory, config=CONFIG) as (process, client):
        client.similar([track_count // 2])
        print_row("from start to the first answer, s", time.monotonic() - started)
        wait_for_status(client)
        print_memory_usage(process, "at rest")
        time_operations(client, music_directory, track_count)
        compare_with_exact_search(client, state_directory)
        measure_throughput(client, track_count)
        time_rescan(client, music_directory)
        print_memory_usage(process, "after the queries")
        try:
            time_queries_during_jobs(
                client, music_directory, track_count, find_music_files(source_directories[0])[:60]
            )
            print_memory_usage(process, "at the end")
        finally:
            for path in [*music_directory.glob("*.*"), *music_directory.glob("*/.notmusic")]:
                path.unlink()


if __name__ == "__main__":
    scratch_directory, *source_directories = (
        Path(argument).resolve() for argument in (sys.argv[1], *sys.argv[3:])
    )
    main(scratch_directory, int(sys.argv[2]), source_directories)
