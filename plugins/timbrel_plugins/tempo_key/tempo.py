"""Tempo estimation, from onset autocorrelation at multiples of each candidate's beat period."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from timbrel.api import Floats, band_weights, mel_edges
from timbrel_plugins.tempo_key import SAMPLE_RATE

CANDIDATE_BPMS = np.geomspace(50, 210, 240)
"""In beats per minute, 0.6% apart."""
_FRAME, _HOP = 256, 128
_FRAME_RATE = SAMPLE_RATE / _HOP
_BANDS = 24
_REGISTER_STARTS = (0, 2, 8, 16)
"""The first band of each register: kick and bass, two of notes, and cymbals."""
_FFT_SIZE = 2048
_BEAT_MULTIPLES = np.array([1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 1, 4 / 3, 3 / 2, 2, 3, 4, 6, 8])
_HARMONICS = np.array([1 / 2, 1, 3 / 2, 2, 3, 4])
_MIN_SECONDS = 2.0
_MIN_PULSE_STRENGTH = 0.12
"""Autocorrelation times the square root of the seconds analyzed, which is constant for noise."""
_MIN_ONSET_STRENGTH = 0.15


def estimate_tempo(waves: Sequence[Floats], weights: Floats) -> float | None:
    """Return the beats per minute of the unit-variance `waves`, or None if they have no beat."""
    if (correlations := compute_autocorrelations(waves)) is None:
        return None
    coarse_bpm = CANDIDATE_BPMS[(compute_tempo_features(correlations) @ weights).argmax()]
    fine_bpms, overall = coarse_bpm * np.linspace(0.98, 1.02, 81), correlations[-1:]
    pulses = _interpolate_rows(overall, np.outer(60 * _FRAME_RATE / fine_bpms, [1, 2, 3, 4, 8]))[
        0
    ].mean(axis=1)
    seconds = sum(map(len, waves)) / SAMPLE_RATE
    if pulses.max() * np.sqrt(seconds) < _MIN_PULSE_STRENGTH:
        return None
    return round(float(fine_bpms[pulses.argmax()]), 1)


def compute_autocorrelations(waves: Sequence[Floats]) -> Floats | None:
    """Return (registers + 1, lags): for each register's onsets, and then for all together."""
    onsets = [_compute_onsets(wave) for wave in waves if len(wave) >= _MIN_SECONDS * SAMPLE_RATE]
    if not onsets or max(map(_measure_onset_strength, onsets)) < _MIN_ONSET_STRENGTH:
        return None
    power = np.array([np.abs(fft.rfft(envelopes, _FFT_SIZE)) ** 2 for envelopes in onsets])
    power /= power.mean(axis=2, keepdims=True) + 1e-9
    return np.asarray(fft.irfft(power.mean(axis=0)))


def compute_tempo_features(correlations: Floats) -> Floats:
    """Return (candidates, d) features of `correlations`, with terms for a prior on the tempo."""
    lags = np.abs(np.fft.fftfreq(_FFT_SIZE, 1 / _FFT_SIZE))
    spectra = np.sqrt(np.maximum(fft.rfft(correlations * np.exp(-((lags / 400) ** 2))).real, 0))
    spectra /= spectra[:, :400].std(axis=1, keepdims=True) + 1e-9
    scaled = correlations / (correlations[:, 10:400].std(axis=1, keepdims=True) + 0.02)
    lag_features = _interpolate_rows(
        scaled, np.outer(60 * _FRAME_RATE / CANDIDATE_BPMS, _BEAT_MULTIPLES)
    )
    spectral_features = _interpolate_rows(
        spectra, np.outer(CANDIDATE_BPMS / 60 * _FFT_SIZE / _FRAME_RATE, _HARMONICS)
    )
    octaves = np.log2(CANDIDATE_BPMS / 120)[:, None]
    return np.hstack([*lag_features, *spectral_features, octaves, octaves**2, octaves**3])


def _compute_onsets(wave: Floats) -> Floats:
    """Return the (registers + 1, frames) spectral flux of `wave`, minus its local mean."""
    frames = sliding_window_view(wave, _FRAME)[::_HOP] * np.hanning(_FRAME).astype(np.float32)
    levels = np.log1p(np.abs(fft.rfft(frames)) @ _get_mel_filters()).T
    flux = np.add.reduceat(np.maximum(levels[:, 2:] - levels[:, :-2], 0), _REGISTER_STARTS)
    flux = np.vstack([flux, flux.sum(axis=0)])
    return np.asarray(flux - uniform_filter1d(flux, round(_FRAME_RATE)))


def _measure_onset_strength(onsets: Floats) -> float:
    """Return the deviation of `onsets`, smoothed to remove beating between steady partials."""
    return float(gaussian_filter1d(onsets[-1], 3).std())


@cache
def _get_mel_filters() -> Floats:
    hertz = np.fft.rfftfreq(_FRAME, 1 / SAMPLE_RATE)
    return band_weights(hertz, np.array(mel_edges(_BANDS, 0, SAMPLE_RATE / 2)))


def _interpolate_rows(rows: Floats, positions: Floats) -> Floats:
    """Return `rows` linearly interpolated at `positions`, as (rows, *positions.shape)."""
    return np.array([np.interp(positions, np.arange(len(row)), row) for row in rows])
