"""Contract checks for plugin authors: shapes, finite values, determinism, block-size invariance.

def test_my_encoder():
    check_plugin(MyEncoder(k=64))
"""

import os
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial, reduce
from pathlib import Path

import numpy as np

from timbrel.api import (
    SAMPLE_RATE,
    Audio,
    Codes,
    Decoder,
    Embedding,
    Encoder,
    Fact,
    Feature,
    Floats,
    Plugin,
    Pooling,
    Training,
    dense,
)
from timbrel.common.errors import PluginError, UnreadableError
from timbrel.evaluation.synthesis import STYLES, synthesize_track, write_audio
from timbrel.pipeline.excerpts import ExcerptPlan
from timbrel.pipeline.extraction import AudioSegment, run_extractors
from timbrel.pipeline.extractors import Extractor, ExtractorResult, FactExtractor
from timbrel.pipeline.plugin_guard import PluginGuard, describe_plugin, require_finite
from timbrel.pipeline.trainer import validate_learned_arrays
from timbrel.pipeline.view_extractors import FeatureExtractor
from timbrel.workers.worker_context import OpenFile

_BLOCK_SIZES = (7, 100)
_UNSPLIT_BLOCK_SIZE = 10_000


def check_plugin(plugin: Plugin, sample: Path | None = None) -> None:
    """Raise `PluginError`, with the reason, if `plugin` violates its contract.

    A decoder is tested on the file `sample`, or by default on a generated WAV file.
    """
    match plugin:
        case Decoder():
            with tempfile.TemporaryDirectory() as directory:
                sample = sample or write_audio(
                    Path(directory, "sample.wav"), synthesize_track("piano", 0)
                )
                _check_decoder(plugin, sample)
        case Fact():
            _check_fact(plugin)
        case Feature():
            _check_feature(plugin)
        case Embedding():
            _check_embedding(plugin)
        case Encoder():
            _check_encoder(plugin)
        case Pooling():
            _check_pooling(plugin)
        case _:
            raise PluginError(f"{plugin!r} is not an instance of a plugin class")


def _check_invariance(plugin: Plugin, run: Callable[[int], Floats]) -> None:
    """Check that `run(block_size)` is finite, deterministic and independent of `block_size`."""
    expected = run(_UNSPLIT_BLOCK_SIZE)
    require_finite(plugin, expected)
    _require_contract(
        plugin,
        np.array_equal(expected, run(_UNSPLIT_BLOCK_SIZE)),
        "gives different results for the same input",
    )
    for block_size in _BLOCK_SIZES:
        actual = run(block_size)
        # Rounding depends on the shape of a matrix product, and may flip a near-tie.
        is_close = actual.shape == expected.shape and bool(
            np.linalg.norm(actual - expected) <= 0.02 * np.linalg.norm(expected)
        )
        _require_contract(
            plugin, is_close, f"gives a different result in blocks of {block_size} frames"
        )


def _run_extractor(
    create_extractor: Callable[[ExcerptPlan], Extractor],
    samples: Floats,
    block_frames: int = _UNSPLIT_BLOCK_SIZE,
) -> ExtractorResult:
    segment = AudioSegment([Audio([samples], SAMPLE_RATE)])
    return run_extractors(
        [create_extractor(ExcerptPlan(len(samples) / SAMPLE_RATE))], [segment], block_frames
    )[0]


def _synthesize_test_audio() -> Floats:
    silence = np.zeros(5000, np.float32)
    return np.concatenate(
        [chunk for style in STYLES for chunk in (synthesize_track(style, 0, 4), silence)]
    )


def _split_rows(rows: Floats, block_size: int) -> list[Floats]:
    return np.split(rows, range(block_size, len(rows), block_size))


def _apply_in_blocks(
    plugin: Plugin,
    function: Callable[..., Codes],
    rows: Floats,
    parameters: object,
    block_size: int,
) -> Floats:
    """Concatenate `function(block, parameters)` over `rows`, and check that it mutates no block."""
    guard, inputs = PluginGuard(), rows.copy()
    outputs = [
        dense(guard.call_for_matrix(plugin, function, len(block), block, parameters))
        for block in _split_rows(inputs, block_size)
    ]
    _require_contract(plugin, np.array_equal(inputs, rows), "writes to its input")
    return np.asarray(guard.call(plugin, np.concatenate, outputs))


def _check_feature(feature: Feature) -> None:
    create_extractor, music = (
        partial(FeatureExtractor, feature, guard=PluginGuard()),
        _synthesize_test_audio(),
    )
    _check_invariance(
        feature, lambda block_size: _run_extractor(create_extractor, music, block_size).value
    )


def _check_embedding(embedding: Embedding) -> None:
    guard = PluginGuard()
    path = guard.call(embedding, embedding.weights_file)
    _require_contract(embedding, path is None or path.is_file(), f"lacks its weights, {path}")
    for samples in (_synthesize_test_audio(), synthesize_track("piano", 0, 1.2)):
        _run_extractor(lambda plan: FeatureExtractor(embedding, plan, guard), samples)
    sample_count = round(embedding.seconds * embedding.sample_rate)
    waves = np.resize(_synthesize_test_audio(), (_BLOCK_SIZES[0] + 1, sample_count))
    waves[-1] = 0
    weights = guard.load_weights(embedding)
    _check_invariance(
        embedding, partial(_apply_in_blocks, embedding, embedding.embed, waves, weights)
    )


def _check_fact(fact: Fact) -> None:
    """Run `fact` twice on music, short audio and silence. `FactExtractor` validates the fields."""
    for samples in (
        _synthesize_test_audio(),
        synthesize_track("piano", 0, 1.2),
        np.zeros(10 * SAMPLE_RATE, np.float32),
    ):
        first, second = (
            _run_extractor(lambda plan: FactExtractor(fact, plan, PluginGuard()), samples)
            for _ in range(2)
        )
        _require_contract(
            fact, first.value == second.value, "gives different results for the same input"
        )


def _check_encoder(encoder: Encoder) -> None:
    guard = PluginGuard()
    frames = _generate_clustered_frames(4000)
    first, second = (
        validate_learned_arrays(
            encoder, guard.call(encoder, encoder.train, Training(frames.copy(), rng))
        )
        for rng in (np.random.default_rng(0), np.random.default_rng(0))
    )
    is_deterministic = first.keys() == second.keys() and all(
        np.allclose(first[name], second[name]) for name in first
    )
    _require_contract(
        encoder, is_deterministic, "trains differently from the same seed; use only `training.rng`"
    )
    frames = frames[:300]
    frames[-1] = 0
    _check_invariance(encoder, partial(_apply_in_blocks, encoder, encoder.encode, frames, first))


def _check_pooling(pooling: Pooling) -> None:
    from scipy import sparse

    codes = np.maximum(_generate_clustered_frames(300), 0)

    def pool_codes(block_size: int) -> Floats:
        code_blocks = _split_rows(codes, block_size)
        # One block size gets sparse codes, as from VQ, which must give the same result.
        inputs = (
            map(sparse.csr_array, code_blocks) if block_size == _BLOCK_SIZES[-1] else code_blocks
        )
        return pooling.finish(reduce(pooling.merge, map(pooling.summarise, inputs)), len(codes))

    def run(block_size: int) -> Floats:
        vector = PluginGuard().call(pooling, pool_codes, block_size)
        _require_contract(
            pooling,
            isinstance(vector, np.ndarray) and vector.ndim == 1,
            "must finish with a 1-D array",
        )
        return vector

    _check_invariance(pooling, run)


def _check_decoder(decoder: Decoder, sample: Path) -> None:
    guard = PluginGuard()
    try:
        source = guard.call(decoder, decoder.open, os.fsencode(sample))
    except UnreadableError as error:
        raise PluginError(f"{describe_plugin(decoder)} declines {sample}: {error}") from None
    audio_file = OpenFile(decoder, source, guard)
    with closing(source):
        first, second = (
            [np.abs(audio.channels[0]).sum(dtype=float) for audio in audio_file.read()]
            for _ in range(2)
        )
        _require_contract(decoder, bool(first), "yields no sound")
        _require_contract(
            decoder,
            np.shape(first) == np.shape(second) and np.allclose(first, second),
            "reads differently the second time",
        )
        _require_contract(
            decoder,
            audio_file.compute_partial_hash() == audio_file.compute_partial_hash(),
            "has a sketch that changes",
        )


def _generate_clustered_frames(count: int) -> Floats:
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(50, 39))
    return np.asarray(
        centers[rng.integers(50, size=count)] + rng.normal(size=(count, 39)), np.float32
    )


def _require_contract(plugin: Plugin, condition: bool, message: str) -> None:
    if not condition:
        raise PluginError(f"{describe_plugin(plugin)} {message}")
