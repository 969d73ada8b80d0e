"""What the benchmarks share: a daemon as a real process, audio files, and tables."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np

from timbrel_client import Client, NotRunningError

BIN = Path(sys.executable).parent
CODECS = {
    "mp3": ("libmp3lame", 256_000),
    "flac": ("flac", None),
    "m4a": ("aac", 192_000),
    "opus": ("libopus", 128_000),
}


def find_music_files(directory, min_seconds=0.0):
    """Return the distinct audio files in `directory` of `min_seconds` or more, in seeded order."""
    path_by_size = {}
    for path in sorted(Path(directory).rglob("*")):
        if path.suffix in (".ogg", ".opus", ".mp3", ".flac") and not path.is_symlink():
            try:
                if read_duration(path) >= min_seconds:
                    path_by_size.setdefault(path.stat().st_size, path)
            except av.FFmpegError:
                continue
    paths = list(path_by_size.values())
    return [paths[index] for index in np.random.default_rng(0).permutation(len(paths))]


def read_duration(path):
    with av.open(path) as container:
        return container.duration / av.time_base


def transcode_file(source, target, *, bit_rate=None, rate=44_100, filters=(), layout="stereo"):
    """Encode `source` in the format of `target`'s suffix, through (name, options) `filters`."""
    codec, default_bit_rate = CODECS[target.suffix[1:]]
    target.parent.mkdir(parents=True, exist_ok=True)
    with av.open(source) as reader, av.open(target, "w") as writer:
        stream = writer.add_stream(codec, 48_000 if codec == "libopus" else rate, layout=layout)
        stream.cctx.bit_rate = bit_rate or default_bit_rate or 0
        if codec == "aac":
            stream.cctx.options = {"aac_coder": "fast"}
        if codec == "libmp3lame":
            stream.cctx.options = {"compression_level": "7", "abr": "1"}
        graph = av.filter.Graph()
        source_node = graph.add_abuffer(template=reader.streams.audio[0])
        nodes = [graph.add(*audio_filter) for audio_filter in filters]
        graph.link_nodes(source_node, *nodes, graph.add("abuffersink")).configure()
        sample_count = 0
        for frame in chain(reader.decode(audio=0), [None]):
            graph.push(frame)
            while True:
                try:
                    filtered = graph.pull()
                except av.BlockingIOError, av.EOFError:
                    break
                filtered.pts, filtered.time_base = sample_count, Fraction(1, filtered.rate)
                sample_count += filtered.samples
                writer.mux(stream.encode(filtered))
        writer.mux(stream.encode(None))
    os.utime(target, (0, 0))  # so that the daemon does not wait for further writes
    return target


def time_command(command, cores=None):
    """Return the wall time of `command` in seconds. `cores` is its CPU affinity."""
    set_affinity = (lambda: os.sched_setaffinity(0, cores)) if cores else None
    start_time = time.perf_counter()
    subprocess.run(command, check=True, preexec_fn=set_affinity, capture_output=True)
    return time.perf_counter() - start_time


def build_daemon_command(directory, scratch, *options, config=""):
    """Write `config` to the directory `scratch`, and return a command with its state there."""
    (Path(scratch) / "config.toml").write_text(config)
    path_options = ["--state", f"{scratch}/state", "--endpoint", f"ipc://{scratch}/socket"]
    return [
        BIN / "timbreld",
        "run",
        directory,
        "--config",
        f"{scratch}/config.toml",
        *path_options,
        *options,
    ]


@contextmanager
def hide_weights():
    """Hide the pretrained weights from the processes that start within the context."""
    with (
        tempfile.TemporaryDirectory() as empty_directory,
        patch.dict(os.environ, XDG_DATA_HOME=empty_directory),
    ):
        yield


@contextmanager
def run_daemon(directory, *options, config="", scratch=None):
    """Yield a running daemon's process and a client, as soon as it answers."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        scratch = scratch or temporary_directory
        process = subprocess.Popen(
            build_daemon_command(directory, scratch, *options, config=config)
        )
        try:
            with Client(f"ipc://{scratch}/socket", timeout=600) as client:
                wait_for_status(client, lambda status: True, process)
                yield process, client
        finally:
            process.terminate()
            process.wait()


def wait_for_status(client, condition=lambda status: status["idle"], process=None, interval=0.01):
    """Poll every `interval` seconds until the status satisfies `condition`, and return it."""
    while process is None or process.poll() is None:
        try:
            if condition(status := client.status()):
                return status
        except NotRunningError:
            if process is None:
                raise
        time.sleep(interval)
    raise SystemExit(f"the daemon exited with status {process.returncode}")


def print_row(*cells):
    """Print `cells` as a row of a Markdown table."""
    print(
        "| "
        + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
        + " |",
        flush=True,
    )
