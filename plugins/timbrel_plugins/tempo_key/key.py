"""Key estimation, from pitch class and triad profiles relative to each candidate's tonic."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import uniform_filter1d

from timbrel.api import Floats, band_weights
from timbrel_plugins.tempo_key import SAMPLE_RATE

_FRAME, _HOP = 4096, 3072
_LOWEST_NOTE, _OCTAVE_COUNT, _STEPS_PER_SEMITONE = 36, 6, 3
"""From the C of 65 Hz, in thirds of a semitone."""
_BIN_COUNT = 1600
_MIN_TONALITY = 3.0
"""The contrast of adjacent notes, times the square root of the frame count. Noise has 1 to 2."""


def estimate_key(waves: Sequence[Floats], weights: Floats) -> tuple[int, bool] | None:
    """Return the tonic (0 for C) of `waves` and whether the key is minor, or None if atonal.

    `weights` is (d, 2), with a column for major and one for minor.
    """
    if (notes := compute_note_strengths(waves)) is None:
        return None
    mean = notes.mean(axis=0).ravel()
    if np.abs(np.diff(mean, 2)).mean() * np.sqrt(len(notes)) <= _MIN_TONALITY * mean.mean():
        return None
    tonic, is_minor = divmod(int((compute_key_features(notes) @ weights).argmax()), 2)
    return tonic, bool(is_minor)


def compute_note_strengths(waves: Sequence[Floats]) -> Floats | None:
    """Return (frames, octaves, 12) spectral peak heights, corrected for the tuning of `waves`."""
    frames = [sliding_window_view(wave, _FRAME)[::_HOP] for wave in waves if len(wave) >= _FRAME]
    if not frames:
        return None
    spectra = fft.rfft(np.concatenate(frames) * np.hanning(_FRAME).astype(np.float32))
    root_magnitudes = np.sqrt(np.abs(spectra[:, :_BIN_COUNT]))
    peaks = np.maximum(root_magnitudes - 1.2 * uniform_filter1d(root_magnitudes, 31), 0)
    fine_notes = (peaks @ _get_note_filters()).reshape(
        len(peaks), _OCTAVE_COUNT, 12, _STEPS_PER_SEMITONE
    )
    # The lowest octaves are too coarse to estimate the tuning.
    tuning = fine_notes[:, 2:].sum(axis=(0, 1, 2)) ** 8
    return np.asarray(fine_notes @ (tuning / (tuning.sum() + 1e-9)))


def compute_key_features(notes: Floats) -> Floats:
    """Return (12, d): for each tonic, profiles of three registers and of major and minor triads."""
    notes = notes / (notes.sum(axis=(1, 2), keepdims=True) + 1e-9)
    registers = notes.reshape(len(notes), 3, 2, 12).sum(axis=2)
    chroma = registers.sum(axis=1)
    fifths = chroma + np.roll(chroma, -7, axis=1) + 0.5 * registers[:, 0]
    triads = np.stack([fifths + np.roll(chroma, -third, axis=1) for third in (4, 3)], axis=1)
    triad_probabilities = np.exp(15 * (triads - triads.max(axis=(1, 2), keepdims=True)))
    triad_probabilities /= triad_probabilities.sum(axis=(1, 2), keepdims=True)
    profiles = np.sqrt(np.vstack([registers.mean(axis=0), triad_probabilities.mean(axis=0)]))
    profiles -= profiles.mean(axis=1, keepdims=True)
    return np.array([np.roll(profiles, -tonic, axis=1).ravel() for tonic in range(12)])


@cache
def _get_note_filters() -> Floats:
    """Return (bins, notes × steps). Each sums its bins: a mean would weaken the high notes."""
    notes = (
        _LOWEST_NOTE + np.arange(-2, 12 * _OCTAVE_COUNT * _STEPS_PER_SEMITONE) / _STEPS_PER_SEMITONE
    )
    hertz = np.arange(_BIN_COUNT) * SAMPLE_RATE / _FRAME
    weights = band_weights(hertz, 440 * 2 ** ((notes - 69) / 12))
    return np.asarray(weights / weights.max(axis=0))
