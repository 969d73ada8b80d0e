"""Framing: from a stream of samples to blocks of frames, and from frames to feature windows."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from timbrel.api import FRAME, HOP, Block, Feature, Floats
from timbrel.pipeline.plugin_guard import PluginGuard, require_finite

BLOCK_FRAMES = 384
SILENCE_THRESHOLD = 10 ** (-80 / 20)
"""A hop is silent if its standard deviation is below this amplitude (−80 dBFS)."""
_MAX_REST_HOPS = 43
"""Two seconds. A shorter silence is part of the rhythm, and is kept."""
_FFT_BATCH_SIZE = 32
"""The number of frames per FFT call, small enough to stay in the L2 cache."""
_HANN_WINDOW = np.hanning(FRAME + 1)[:-1].astype(np.float32)


def iter_blocks(chunks: Iterable[Floats], max_frames: int = BLOCK_FRAMES) -> Iterator[Block]:
    """Yield blocks of up to `max_frames` frames from consecutive `chunks`, without silences."""
    for samples in _regroup_samples(_remove_silences(chunks), (max_frames + 1) * HOP, overlap=HOP):
        if len(samples) >= FRAME:
            yield compute_spectrum(samples)


def compute_spectrum(samples: Floats) -> Block:
    """Return the STFT of (samples,) audio as one block. Input shorter than a frame is padded."""
    from scipy import fft  # imported lazily, since only workers need it

    waves = _slide_windows(
        np.pad(samples, (0, FRAME)) if len(samples) < FRAME else samples, FRAME, HOP
    )
    magnitudes = np.empty((len(waves), FRAME // 2 + 1), np.float32)
    for start in range(0, len(waves), _FFT_BATCH_SIZE):
        rows = slice(start, start + _FFT_BATCH_SIZE)
        np.abs(fft.rfft(waves[rows] * _HANN_WINDOW), out=magnitudes[rows])
    return Block(waves, magnitudes)


def _remove_silences(chunks: Iterable[Floats]) -> Iterator[Floats]:
    """Drop leading and trailing silence from `chunks`, and shorten long silences to one hop."""
    silent_hop_count: int | None = None  # silent hops since the last sound
    for samples in _regroup_samples(chunks, 128 * HOP, overlap=0):
        hops = samples[: len(samples) // HOP * HOP].reshape(-1, HOP)
        # The variance, not the power, so that a DC offset counts as silence.
        sums = hops @ np.ones(HOP, np.float32)
        is_audible = np.vecdot(hops, hops) - 1.0001 * sums**2 / HOP > HOP * SILENCE_THRESHOLD**2
        position = 0
        for is_audible_run, run in groupby(is_audible.tolist()):
            run_length = len(list(run))
            if is_audible_run:
                if silent_hop_count:
                    yield np.zeros(
                        HOP * (silent_hop_count if silent_hop_count <= _MAX_REST_HOPS else 1),
                        np.float32,
                    )
                yield hops[position : position + run_length].ravel()
                silent_hop_count = 0
            elif silent_hop_count is not None:
                silent_hop_count += run_length
            position += run_length


def _regroup_samples(chunks: Iterable[Floats], size: int, overlap: int) -> Iterator[Floats]:
    """Regroup `chunks` into arrays of `size` samples that share `overlap`, then the remainder."""
    buffer, filled_count = np.empty(size, np.float32), 0
    for chunk in chunks:
        while len(chunk):
            copy_count = min(len(chunk), size - filled_count)
            buffer[filled_count : filled_count + copy_count] = chunk[:copy_count]
            chunk, filled_count = chunk[copy_count:], filled_count + copy_count
            if filled_count == size:
                yield buffer
                tail, buffer, filled_count = (
                    buffer[size - overlap :],
                    np.empty(size, np.float32),
                    overlap,
                )
                buffer[:overlap] = tail
    yield buffer[:filled_count]


def _slide_windows(rows: Floats, span: int, step: int) -> Floats:
    """Return a read-only (windows, span, ...) view of `rows`, with a window every `step` rows."""
    return np.moveaxis(sliding_window_view(rows, span, axis=0)[::step], -1, 1)


def _describe_block(block: Block, feature: Feature) -> Floats:
    """Call `feature.describe` with the argument order that `Block.shared` requires."""
    return feature.describe(block)


class FeatureStream:
    """Computes one feature's vectors block by block, buffering the frames that windows share."""

    def __init__(self, feature: Feature, guard: PluginGuard) -> None:
        self._feature = feature
        self._guard = guard
        self._buffered_rows: Floats | None = None
        self._has_output = False

    def push_block(self, block: Block) -> Floats | None:
        """Return the (windows, d) feature vectors that `block` completes, or None."""
        feature = self._feature
        rows = self._guard.call_for_matrix(
            feature, block.shared, len(block.waves), _describe_block, feature
        )
        if self._buffered_rows is not None:
            rows = self._guard.call(feature, np.concatenate, [self._buffered_rows, rows])
        if len(rows) < feature.span:
            self._buffered_rows = rows
            return None
        vectors = self._combine_windows(np.ascontiguousarray(rows))
        self._buffered_rows = rows[len(vectors) * feature.step :]
        return vectors

    def mark_discontinuity(self) -> None:
        """Discard the buffered frames, so that no window spans a discontinuity."""
        if self._has_output:
            self._buffered_rows = None

    def flush(self) -> Floats | None:
        """Return one vector if the audio was shorter than a window, and otherwise None."""
        if self._has_output or self._buffered_rows is None:
            return None
        return self._combine_windows(
            self._buffered_rows.take(range(self._feature.span), axis=0, mode="wrap")
        )

    def _combine_windows(self, rows: Floats) -> Floats:
        feature = self._feature
        windows = _slide_windows(rows, feature.span, feature.step)
        vectors: Floats = self._guard.call_for_matrix(
            feature, feature.combine, len(windows), windows
        )
        require_finite(feature, vectors)
        self._has_output = True
        return vectors
