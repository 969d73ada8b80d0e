"""Music, speech and noise, on sources that the model was not trained on.

python benchmarks/kinds.py TEST MUSIC [MUSIC ...]

TEST is the `test` directory from training/kinds_corpus.py. MUSIC directories contain only music.
"""

import os
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

from harness import print_row, run_daemon, wait_for_status
from timbrel.evaluation.kind_training import gather_windows
from timbrel.pipeline.kind_classifier import KindModel
from timbrel.protocol import KINDS
from timbrel.workers.worker_context import WorkerContext
from timbrel.workers.worker_pool import WorkerPool


def print_window_errors(context, model, test_directory):
    files = [
        {bytes(path): bytes(path) for path in (test_directory / kind).rglob("*/*.*")}
        for kind in KINDS
    ]
    with closing(WorkerPool(os.cpu_count())) as pool:
        windows = gather_windows(pool, files, lambda step, fraction: None)
    is_error = (
        model.predict_probabilities(context.voicing_feature, windows.rows).argmax(axis=1)
        != windows.classes
    )
    print_row("windows", "count", "error")
    for class_index, kind in enumerate(KINDS):
        print_row(
            kind,
            (windows.classes == class_index).sum(),
            f"{is_error[windows.classes == class_index].mean():.2%}",
        )
    print_row("all", len(is_error), f"{is_error.mean():.2%}")


def print_track_kinds(test_directory, music_directories):
    with run_daemon(test_directory, *music_directories) as (_, client):
        wait_for_status(client)
        tracks = client.tracks(state="indexed")
    print_row("tracks", *KINDS)
    for directory in (*(test_directory / kind for kind in KINDS), *music_directories):
        directory_tracks = [
            track for track in tracks if Path(track["path"]).is_relative_to(directory)
        ]
        counts = Counter(track["kind"] for track in directory_tracks)
        print_row(directory.name, *(counts[kind] for kind in KINDS))
        for track in directory_tracks if directory.name not in KINDS[1:] else []:
            if track["kind"] != "music":
                print_row(Path(track["path"]).name, track["kind"])


if __name__ == "__main__":
    test_directory, *music_directories = (Path(argument).resolve() for argument in sys.argv[1:])
    context = WorkerContext()
    model = KindModel.load(None, context.registry)
    print_window_errors(context, model, test_directory)
    print_track_kinds(test_directory, music_directories)
