"""Outlines: coarse spectrograms, which database format 1 used as fingerprints.

An outline is computed only for comparison with that of a labeled recording whose file was deleted,
and which therefore has no fingerprint. Its slices contain equal shares of the total magnitude, not
of the duration, so that silence and fades at the ends do not shift them.
"""

from functools import cache

import numpy as np

from timbrel.api import Block, Floats
from timbrel.learning.linear_algebra import normalize_rows
from timbrel.pipeline.fingerprint import SIGNATURE_BYTES

_SLICE_COUNT, _BAND_COUNT = 24, 16
_BAND_EDGES = tuple(np.geomspace(120, 3600, _BAND_COUNT + 2).tolist())
_MAX_CHECKPOINTS = 2048
_FLOOR = 0.03
_MAX_SPECTRUM_DEVIATION = 0.25
_MIN_COPY_CORRELATION = 0.93
"""Copies correlate above 0.95, and different pieces below 0.65."""
_STEPS_PER_LOG_UNIT = 32
"""Quantization steps per natural-log unit of magnitude."""


class OutlineBuilder:
    """Accumulates the blocks of a track in bounded memory."""

    def __init__(self) -> None:
        self._total = np.zeros((1, _BAND_COUNT))
        self._checkpoints = self._total
        """The cumulative band magnitudes, sampled every `_step` frames."""
        self._step, self._frame_count = 1, 0

    def add_block(self, block: Block) -> None:
        """Add the band magnitudes of the next `block`."""
        totals = self._total + block.bands(_BAND_EDGES).cumsum(axis=0, dtype=np.float64)
        first_index = (-self._frame_count - 1) % self._step
        self._checkpoints = np.concatenate([self._checkpoints, totals[first_index :: self._step]])
        self._total, self._frame_count = totals[-1:], self._frame_count + len(totals)
        while len(self._checkpoints) > _MAX_CHECKPOINTS:
            self._checkpoints, self._step = self._checkpoints[::2], 2 * self._step

    def build_outline(self) -> bytes:
        """Return the gain-independent log spectrum of each slice, as (slices, bands) int8 bytes."""
        totals = np.concatenate([self._checkpoints, self._total])
        cumulative_magnitude = totals.sum(axis=1)
        bounds = np.linspace(0, cumulative_magnitude[-1], 4 * _SLICE_COUNT + 5)
        totals_at_bounds = np.stack(
            [np.interp(bounds, cumulative_magnitude, band) for band in totals.T], axis=1
        )
        # Triangular slices that overlap by half, so that a small shift makes a small change.
        quarters = np.diff(totals_at_bounds, axis=0)
        slices = sum(
            min(index + 1, 8 - index) * quarters[index : index + 4 * _SLICE_COUNT : 4]
            for index in range(8)
        )
        shares = slices / (np.mean(slices) + 1e-30)
        return bytes(np.rint(_STEPS_PER_LOG_UNIT * np.log(shares + _FLOOR)).astype(np.int8))


def get_signature(data: bytes) -> bytes:
    """Return the signs of random projections of the outline `data` (Charikar 2002)."""
    return bytes(np.packbits(_compute_shape(data) @ _get_hyperplanes() > 0))


def is_same_recording(first: bytes, second: bytes) -> bool:
    """Return whether the outlines `first` and `second` are of copies of one recording."""
    has_similar_spectra = (
        _decode_spectra(first) - _decode_spectra(second)
    ).std() < _MAX_SPECTRUM_DEVIATION
    return bool(
        has_similar_spectra
        and _compute_shape(first) @ _compute_shape(second) >= _MIN_COPY_CORRELATION
    )


def _decode_spectra(data: bytes) -> Floats:
    return np.frombuffer(data, np.int8).reshape(_SLICE_COUNT, _BAND_COUNT) / np.float32(
        _STEPS_PER_LOG_UNIT
    )


def _compute_shape(data: bytes) -> Floats:
    """Return the mean-subtracted spectra of the outline `data`, as one unit vector."""
    spectra = _decode_spectra(data)
    return normalize_rows((spectra - spectra.mean(axis=0)).ravel())


@cache
def _get_hyperplanes() -> Floats:
    # Unlike the newer generators, this one gives the same numbers in every version of NumPy.
    normals = np.random.RandomState(0).normal(
        size=(_SLICE_COUNT * _BAND_COUNT, 8 * SIGNATURE_BYTES)
    )
    return normals.astype(np.float32)
