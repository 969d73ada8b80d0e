"""Sampling of the audio segments that a model is trained on."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial

import numpy as np

from timbrel.api import Audio
from timbrel.common.errors import UnreadableError
from timbrel.pipeline.model_file import Model, iter_starter_models
from timbrel.pipeline.recipe import Recipe, RecipeSpec
from timbrel.pipeline.trainer import SegmentLoader, Trainer
from timbrel.workers.worker_context import WorkerContext

SEGMENT_SECONDS = 20.0
TARGET_SEGMENT_COUNT = 1000


def make_trainer(context: WorkerContext, paths: Sequence[bytes], seed: int) -> Trainer:
    """Return a trainer on about `TARGET_SEGMENT_COUNT` random segments, spread over `paths`."""
    get_segments = cache(partial(_sample_segments, context, paths, seed))
    return Trainer(get_segments, seed, context.guard, context.report_progress)


def train_from_library(
    context: WorkerContext,
    name: str,
    spec: RecipeSpec,
    paths: Sequence[bytes],
    stored_models: Sequence[bytes] | None,
) -> bytes:
    """Train the recipe `spec` on `paths`, reusing parts of other models, and return a model file.

    `stored_models` are the library's model files. If it is None, a search space is trained too.
    """
    recipe = Recipe.load(name, spec, context.registry)
    trainer = make_trainer(context, paths, seed=0)
    if stored_models is None:
        return trainer.train_model(recipe, len(paths), iter_starter_models()).data
    return trainer.train_model_without_space(
        recipe, len(paths), [*iter_starter_models(), *map(Model, stored_models)]
    ).data


def _sample_segments(
    context: WorkerContext, paths: Sequence[bytes], seed: int
) -> list[SegmentLoader]:
    rng = np.random.default_rng(seed)
    paths = [paths[index] for index in rng.permutation(len(paths))[:TARGET_SEGMENT_COUNT]]
    segments: list[SegmentLoader] = []
    for file_count, path in enumerate(paths, 1):
        with suppress(UnreadableError, OSError), context.open_file(path) as audio_file:
            duration = audio_file.source.duration or 0.0
            max_count = math.ceil(TARGET_SEGMENT_COUNT / len(paths))
            count = max(1, min(max_count, int(duration / SEGMENT_SECONDS)))
            max_jitter = max(0.0, duration / count - SEGMENT_SECONDS)
            starts = np.arange(count) * duration / count + rng.uniform(0, max_jitter, count)
            segments += [partial(_read_segment, context, path, start) for start in starts.tolist()]
        context.report_progress("Choosing segments", file_count / len(paths))
    return segments


def _read_segment(context: WorkerContext, path: bytes, start: float) -> list[Audio]:
    try:
        with context.open_file(path) as audio_file:
            return [
                Audio([channel.copy() for channel in chunk.channels], chunk.rate)
                for chunk in audio_file.read(start, start + SEGMENT_SECONDS)
            ]
    except FileNotFoundError as error:
        raise UnreadableError("the file no longer exists") from error
