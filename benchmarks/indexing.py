"""Indexing speed beside bliss and bare decoding, memory, and the time of `timbrel similar`.

python benchmarks/indexing.py MUSIC SCRATCH [PYTHON]

PYTHON is an interpreter that has the authors' musicnn and TensorFlow, which are then timed too.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import av
import psutil

from harness import (
    BIN,
    build_daemon_command,
    find_music_files,
    hide_weights,
    print_row,
    read_duration,
    run_daemon,
    time_command,
    transcode_file,
    wait_for_status,
)
from timbrel.common.file_version import FileVersion, compute_stat_signature
from timbrel.pipeline.excerpts import Coverage
from timbrel.pipeline.extractors import FINGERPRINT_KEY
from timbrel.pipeline.model_file import find_starter_model
from timbrel.pipeline.recipe import find_recipe
from timbrel.workers.file_probing import probe_file
from timbrel.workers.track_analysis import AnalysisJob, analyze_track
from timbrel.workers.worker_context import WorkerContext

TRACKS_PER_FORMAT = 10
DECODE_SCRIPT = """
import av, pathlib, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    with av.open(path) as container:
        container.streams.audio[0].codec_context.thread_count = 1
        for frame in container.decode(audio=0):
            pass
"""
BLISS_SCRIPT = """
import bliss_audio, pathlib, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    bliss_audio.Song(str(path))
"""
MUSICNN_SCRIPT = """
import musicnn.extractor, pathlib, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    musicnn.extractor.extractor(str(path), model="MSD_musicnn")
"""


def write_mixed_library(music_directory, directory):
    """Write `TRACKS_PER_FORMAT` different full-length tracks in each of five formats."""
    sources = [
        path for path in find_music_files(music_directory, min_seconds=190) if path.suffix == ".ogg"
    ]
    directory.mkdir(parents=True)
    with ProcessPoolExecutor() as pool:
        jobs = []
        for index, source in enumerate(sources[: 5 * TRACKS_PER_FORMAT]):
            target = directory / f"{index}.{('mp3', 'flac', 'm4a', 'ogg', 'opus')[index % 5]}"
            write_track = shutil.copy2 if target.suffix == ".ogg" else transcode_file
            jobs.append(pool.submit(write_track, source, target))
        for job in jobs:
            job.result()


def time_indexing(directory, cores, recipe, config=""):
    with tempfile.TemporaryDirectory() as scratch:
        options = ("--once", "--recipe", recipe, "--workers", str(len(cores)))
        return time_command(
            build_daemon_command(directory, scratch, *options, config=config), cores
        )


def time_default_indexing(library_directory, has_weights):
    """Return the seconds until all tracks are searchable, and until nothing is left to do."""
    track_count, cores = len(list(library_directory.iterdir())), os.sched_getaffinity(0)
    start_time = time.perf_counter()
    with nullcontext() if has_weights else hide_weights():
        os.sched_setaffinity(0, {0})
        with run_daemon(library_directory, "--workers", "1") as (_, client):
            os.sched_setaffinity(0, cores - {0} or cores)
            assert (
                wait_for_status(
                    client, lambda status: status["indexed"] == track_count, interval=0.1
                )["weights"]
                == has_weights
            )
            searchable_seconds = time.perf_counter() - start_time
            wait_for_status(client, interval=0.1)
            finished_seconds = time.perf_counter() - start_time
    os.sched_setaffinity(0, cores)
    return searchable_seconds, finished_seconds


def time_all_programs(library_directory):
    times = {
        "bliss": time_command([sys.executable, "-c", BLISS_SCRIPT, library_directory], {0}),
        "bare decoding": time_command(
            [sys.executable, "-c", DECODE_SCRIPT, library_directory], {0}
        ),
        "paper, whole tracks": time_indexing(library_directory, {0}, "paper"),
    }
    for name, has_weights in (("without the weights", False), ("with them", True)):
        times[f"searchable, {name}"], times[f"finished, {name}"] = time_default_indexing(
            library_directory, has_weights
        )
    return times


def measure_speed(library_directory, musicnn_python=None, round_count=2):
    audio_seconds = sum(map(read_duration, library_directory.iterdir()))
    with tempfile.TemporaryDirectory() as warmup_directory:  # compiles the kernels
        shutil.copy2(next(library_directory.iterdir()), warmup_directory)
        for recipe in ("default", "paper"):
            time_indexing(warmup_directory, {0}, recipe)
    round_times = [time_all_programs(library_directory) for _ in range(round_count)]
    best_times = {name: min(times[name] for times in round_times) for name in round_times[0]}
    if musicnn_python:
        best_times["musicnn, whole tracks"] = time_command(
            [musicnn_python, "-c", MUSICNN_SCRIPT, library_directory], {0}
        )
    print_row(
        f"{5 * TRACKS_PER_FORMAT} tracks, {audio_seconds:.0f} s",
        "seconds",
        "× bliss",
        "× bare decoding",
    )
    for name, seconds in best_times.items():
        print_row(
            name, seconds, best_times["bliss"] / seconds, best_times["bare decoding"] / seconds
        )


def measure_bytes_read(library_directory):
    """Print the bytes that a worker reads per track of each format, to probe and analyze it."""
    context, sizes_by_path = WorkerContext(), {}
    context.set_model(find_starter_model(find_recipe("default", {}, context.registry)))
    keys = [*context.model.keys, FINGERPRINT_KEY]
    for path in [next(library_directory.iterdir()), *sorted(library_directory.iterdir())]:
        file, summaries = FileVersion(bytes(path), compute_stat_signature(path.stat())), None
        initial_bytes = psutil.Process().io_counters().read_chars
        probe_file(context, file, False)
        for coverage, extractor_keys in ((Coverage.FIRST, keys), (Coverage.EXCERPTS, keys[:-1])):
            job = AnalysisJob(extractor_keys, coverage, Coverage.EXCERPTS, None, summaries)
            summaries = analyze_track(context, file, 0.0, None, job).summaries
        sizes_by_path[path] = (
            psutil.Process().io_counters().read_chars - initial_bytes,
            path.stat().st_size,
        )
    print_row("format", "MB read", "MB in the file")
    for suffix in sorted({path.suffix for path in sizes_by_path}):
        sizes = [size_pair for path, size_pair in sizes_by_path.items() if path.suffix == suffix]
        print_row(suffix, *(statistics.mean(column) / 1e6 for column in zip(*sizes, strict=True)))


def measure_memory(library_directory, scratch):
    source = next(library_directory.glob("*.mp3"))
    print_row("recipe", "minutes", "worker's peak, MB")
    for minutes in (3, 180):
        directory = scratch / f"{minutes} minutes"
        if not directory.exists():
            directory.mkdir()
            with av.open(source) as container:
                packets = [bytes(packet) for packet in container.demux(audio=0)]
            with (directory / "long.mp3").open("wb") as file:
                for index in range(minutes * 60 * 44_100 // 1152):
                    file.write(packets[index % len(packets)])
        for recipe in ("paper", "default"):
            with run_daemon(directory, "--recipe", recipe) as (process, client):
                wait_for_status(client)
                workers = psutil.Process(process.pid).children()
                status = "".join(
                    Path(f"/proc/{worker.pid}/status").read_text() for worker in workers
                )
                peaks = [int(line.split()[1]) for line in status.splitlines() if "VmHWM" in line]
                print_row(recipe, minutes, round(max(peaks) / 1000))


def measure_command_time(library_directory):
    with run_daemon(library_directory) as (_, client):
        wait_for_status(client, lambda status: status["indexed"] > 10)
        seed = client.tracks(state="indexed")[0]["path"]
        command = [BIN / "timbrel", "--endpoint", client.endpoint, "similar", seed, "--table"]
        times_by_idleness = {False: [], True: []}
        while len(times_by_idleness[True]) < 20:
            times_by_idleness[client.status()["idle"]].append(1000 * time_command(command))
            time.sleep(0.05)
    print_row("timbrel similar", "median ms", "worst ms")
    for is_idle, milliseconds in times_by_idleness.items():
        print_row(
            "idle" if is_idle else "while indexing",
            statistics.median(milliseconds),
            max(milliseconds),
        )


if __name__ == "__main__":
    music_directory, scratch, *musicnn_python = map(Path, sys.argv[1:])
    if not (library_directory := scratch / "mix").exists():
        write_mixed_library(music_directory, library_directory)
    measure_speed(library_directory, *musicnn_python)
    measure_bytes_read(library_directory)
    measure_memory(library_directory, scratch)
    measure_command_time(library_directory)
