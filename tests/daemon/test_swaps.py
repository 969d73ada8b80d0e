"""Concurrent queries on an index with a forest, during refinement and model changes."""

import os
import threading
from collections import Counter

import numpy as np

from support import wait_until
from timbrel.evaluation.synthesis import STYLES, SYNTHESIS_RATE, synthesize_track, write_audio
from timbrel_client import ClientError

FOREST_THRESHOLD_PATCH = (
    "from timbrel.index import derived_files; derived_files.MIN_FOREST_ROWS = 20"
)
RECIPE_CONFIG = """
recipe = "mine"
recipes.mine.views = [
    { feature = "mfcc", standardise = false, pooling = "statistics", rescale = true },
    { feature = "descriptors", standardise = false, weight = 0 },
]
"""


def run_queries_until_stopped(client, stop_event, outcomes):
    queries = [
        (29, lambda: client.similar([1], 29)),
        (5, lambda: client.similar([1, 20], 5, query="fast", filter={"max_duration": 60})),
        (6, lambda: client.search("metal -slow", 6)),
        (8, lambda: client.playlist([2], 8)),
        (8, lambda: client.path(1, 30, 8)),
        (3, lambda: client.artists([1], 3)),
        (2, lambda: client.annotate(1, 2)),
        (2, lambda: client.analysis([1, 2])),
    ]
    while not stop_event.wait(0.02):
        for expected_count, run_query in queries:
            try:
                outcomes[
                    "complete"
                    if len(run_query()) == expected_count
                    else f"expected {expected_count}"
                ] += 1
            except ClientError as error:
                outcomes[str(error)] += 1


def test_queries_return_complete_results_during_model_changes(library_copy, daemon, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FOREST_THRESHOLD_PATCH)
    python_paths = [str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])]
    daemon.env = os.environ | {"PYTHONPATH": os.pathsep.join(python_paths)}
    client = daemon.start().client
    default_model = daemon.wait_until_idle(indexed=30)["model"]
    config_path, stop_event, outcomes = daemon.home / "config.toml", threading.Event(), Counter()
    (
        query_thread := threading.Thread(
            target=run_queries_until_stopped, args=[client, stop_event, outcomes]
        )
    ).start()
    try:
        config_path.write_text(RECIPE_CONFIG)
        client.request("reload")
        daemon.wait_until_idle(recipe="mine", next_model=None)
        assert list((daemon.state / "derived").glob("*forest*"))

        client.request("pause")
        for seed in range(10):
            samples = np.tile(synthesize_track(STYLES[seed % 5], 100 + seed, 12), 10)
            write_audio(library_copy / f"long/{seed}.wav", samples, rate=SYNTHESIS_RATE)
        daemon.wait_for_status(pending=10, scanning=False)
        client.request("resume")
        assert wait_until(lambda: client.status()["refined"])
        daemon.wait_until_idle(indexed=40)

        config_path.write_text("")
        client.request("reload")
        daemon.wait_until_idle(model=default_model, indexed=40, analysed=10)
        for path in (daemon.state / "derived").iterdir():
            os.truncate(path, 0)
        initial_count = outcomes.total()
        wait_until(lambda: outcomes.total() > initial_count + 20)
    finally:
        stop_event.set()
        query_thread.join()
    assert outcomes.keys() == {"complete"}
