"""Quality against time, for each number of excerpts, in process and without the network.

python benchmarks/excerpts.py SOUNDTRACKS
"""

import sys
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from harness import find_music_files, hide_weights, print_row
from timbrel.common.errors import UnreadableError
from timbrel.learning.search_space import compute_closeness
from timbrel.pipeline.excerpts import ExcerptPlan
from timbrel.pipeline.extraction import AudioSegment, run_extractors
from timbrel.pipeline.model_file import find_starter_model
from timbrel.pipeline.recipe import find_recipe
from timbrel.pipeline.trainer import concatenate_results, fit_space_to_results
from timbrel.pipeline.view_extractors import ViewExtractor
from timbrel.workers.track_analysis import build_excerpt_passages
from timbrel.workers.worker_context import WorkerContext


def extract_views(context, path, excerpt_count):
    """Return the view results for `excerpt_count` excerpts of `path`, or for all of it if 0."""
    with context.open_file(bytes(path)) as audio_file:
        plan = ExcerptPlan(audio_file.get_claimed_duration(), excerpt_count, range(excerpt_count))
        extractors = [ViewExtractor(view, plan, context.guard) for view in context.views]
        if not excerpt_count:
            return run_extractors(extractors, [AudioSegment(audio_file.read())])
        try:
            return run_extractors(
                extractors, build_excerpt_passages(audio_file, 0, plan, extractors)
            )
        except UnreadableError:
            return extract_views(context, path, 0)


def main(directory):
    context, paths = WorkerContext(), find_music_files(directory, min_seconds=130)
    recipe = find_recipe("default", {}, context.registry)
    context.set_model(find_starter_model(recipe))
    albums = np.array([path.relative_to(directory).parts[0] for path in paths])
    print_row(f"excerpts of {len(paths)} tracks", "CPU ms a track", "P@10, same soundtrack")
    for excerpt_count in (4, 7, 10, 12, 0):
        start_time = time.process_time()
        tracks = [extract_views(context, path, excerpt_count) for path in paths]
        milliseconds = 1000 * (time.process_time() - start_time) / len(paths)
        space = fit_space_to_results(recipe.views, tracks, allow_anchors=True)
        points = space.embed(np.array(list(map(concatenate_results, tracks))))
        pair_closeness = compute_closeness(points @ points.T, *[space.compute_hubness(points)] * 2)
        np.fill_diagonal(pair_closeness, -np.inf)
        is_same_album = albums[np.argsort(-pair_closeness, axis=1)[:, :10]] == albums[:, None]
        print_row(excerpt_count or "whole", round(milliseconds), float(is_same_album.mean()))


if __name__ == "__main__":
    with hide_weights(), threadpool_limits(1):
        main(Path(sys.argv[1]).resolve())
