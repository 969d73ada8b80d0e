"""Candidate features for classifying music, speech and noise. docs/kinds.md defines them."""

from functools import cache
from itertools import pairwise

import numpy as np

from timbrel.api import FRAME_RATE, Block, Feature, Floats
from timbrel_plugins.features.pitch import (
    TELEPHONE_BAND,
    compute_envelope,
    compute_fine_structure,
    estimate_pitch,
)
from timbrel_plugins.features.representations import get_fourier_basis

_SPAN = 108
_PITCH_CHANGE_EDGES = (0, 0.03, 0.06, 0.12, 0.25, 0.5, 1, 2, 4)
"""The edges, in semitones, of the histogram of pitch changes."""
_BAND_EDGES = (2, 10, 28, 56, 102, 186, TELEPHONE_BAND.stop)
"""In bins: the bass below 110 Hz, and five bands above it."""
_ENVELOPE_TERMS = 8
_PARTIAL_BINS = 190
"""The bins in which partials are compared: up to 2.1 kHz."""
_LAGS = (2, 5, 16)
_MODULATION_BANDS = {"1hz": (0.3, 2.0), "4hz": (2.0, 7.0)}
_COLUMN_SPLITS = np.cumsum([2, len(_BAND_EDGES) - 1, _ENVELOPE_TERMS])


class Voicing(Feature, frozen=True):
    """Statistics of pitch, partials and level over 5 s."""

    name = "voicing"
    columns = (
        *("reliability_mean", "reliability_deviation", "tone_distance", "tuning", "pitch_mean"),
        *("pitch_deviation", "glides"),
        *(f"pitch_change_{index}" for index in range(1, len(_PITCH_CHANGE_EDGES))),
        *("peakiness", "peakiness_deviation", *(f"steadiness_{lag}" for lag in _LAGS)),
        *("steadiness_deviation", "drone", "changing_notes", "level_deviation", "pauses", "floor"),
        *(f"modulation_{band}" for band in _MODULATION_BANDS),
        *("comodulation", "pulse", "attack", "bass", "bass_pulse"),
        *("flatness", "flatness_deviation", "shape_deviation", "shape_motion"),
    )
    span = _SPAN
    step = _SPAN

    def describe(self, block: Block) -> Floats:
        power = block.magnitudes[:, : TELEPHONE_BAND.stop] ** 2
        bands = np.add.reduceat(power, _BAND_EDGES[:-1], axis=1)
        fine_spectrum = block.shared(compute_fine_structure)[:, :_PARTIAL_BINS]
        envelope = block.shared(compute_envelope)[:, :_ENVELOPE_TERMS]
        return np.hstack([block.shared(estimate_pitch), bands, envelope, fine_spectrum])

    def combine(self, windows: Floats) -> Floats:
        pitch, bands, envelope, fine_spectrum = np.split(windows, _COLUMN_SPLITS, axis=2)
        power = bands[..., 1:].sum(axis=2)
        mean = power.mean(axis=1, keepdims=True) + 1e-9
        # Frames in a pause, whether hiss or digital silence, get almost no weight.
        audibility = power / (power + 0.02 * mean) + 1e-6
        columns = [
            *_measure_pitch(pitch[..., 0], pitch[..., 1], audibility),
            *_measure_partials(fine_spectrum, audibility),
            *_measure_level(bands / mean[..., None]),
            *_measure_envelope(envelope, power, audibility),
        ]
        return np.stack(columns, axis=1)


def _compute_mean(values: Floats, weights: Floats) -> Floats:
    return np.asarray(np.vecdot(values, weights) / (weights.sum(axis=-1) + 1e-9))


def _compute_deviation(values: Floats, weights: Floats) -> Floats:
    return np.sqrt(
        _compute_mean((values - _compute_mean(values, weights)[..., None]) ** 2, weights)
    )


def _measure_pitch(note: Floats, reliability: Floats, audibility: Floats) -> list[Floats]:
    confidence = audibility * reliability**2 + 1e-9
    steps = np.diff(note)
    change, pair_confidence = np.abs(steps), np.minimum(confidence[:, 1:], confidence[:, :-1])
    sustained_confidence = pair_confidence * (change < 2)
    is_sliding = (change > 0.12) & (change < 2.5)
    glides = is_sliding[:, 1:] & is_sliding[:, :-1] & (steps[:, 1:] * steps[:, :-1] > 0)
    phase = 2 * np.pi * note
    return [
        _compute_mean(reliability, audibility),
        np.log(_compute_deviation(reliability, audibility) + 0.01),
        _compute_mean(np.abs(note - np.rint(note)), confidence),
        np.hypot(
            _compute_mean(np.cos(phase), confidence), _compute_mean(np.sin(phase), confidence)
        ),
        _compute_mean(note, confidence),
        np.log(_compute_mean(change, sustained_confidence) + 0.01),
        np.sqrt(_compute_mean(glides, pair_confidence[:, 1:])),
        *(
            np.sqrt(_compute_mean((change >= low) & (change < high), pair_confidence))
            for low, high in pairwise(_PITCH_CHANGE_EDGES)
        ),
    ]


def _measure_partials(fine_spectrum: Floats, audibility: Floats) -> list[Floats]:
    norm = np.sqrt(np.vecdot(fine_spectrum, fine_spectrum) + 1e-3)
    similarities = [
        np.vecdot(fine_spectrum[:, lag:], fine_spectrum[:, :-lag])
        / (norm[:, lag:] * norm[:, :-lag])
        for lag in _LAGS
    ]
    pair_weights = [audibility[:, lag:] * audibility[:, :-lag] for lag in _LAGS]
    steadiness = [
        _compute_mean(*arguments) for arguments in zip(similarities, pair_weights, strict=True)
    ]
    average = ((audibility / norm)[:, None] @ fine_spectrum)[:, 0] / audibility.sum(
        axis=1, keepdims=True
    )
    drone = np.vecdot(average, average)
    return [
        _compute_mean(np.log(norm), audibility),
        np.log(_compute_deviation(np.log(norm), audibility) + 0.01),
        *steadiness,
        np.log(_compute_deviation(similarities[0], pair_weights[0]) + 0.01),
        np.log(drone + 0.01),
        np.log(np.maximum(steadiness[1] - drone + 0.04, 0.01)),
    ]


def _measure_level(bands: Floats) -> list[Floats]:
    """Return level statistics of `bands`: (windows, span, 6) powers relative to their mean."""
    power = bands[..., 1:].sum(axis=2)
    level = np.log(power + 2e-3)
    log_bands = np.log(bands + 0.01 * bands.mean(axis=1, keepdims=True) + 1e-4).transpose(0, 2, 1)
    log_bands -= log_bands.mean(axis=2, keepdims=True)
    upper_bands = log_bands[:, 1:]
    spectrum = ((upper_bands @ get_fourier_basis(_SPAN, 1, _SPAN // 2, tapered=True)) ** 2).sum(
        axis=1
    )
    flux = np.diff(log_bands)
    onsets = np.maximum(flux, 0)
    comodulation = upper_bands.mean(axis=1).var(axis=1) / (
        upper_bands.var(axis=2).mean(axis=1) + 1e-6
    )
    mean_flux = flux[:, 1:].mean(axis=1)
    return [
        np.log(level.std(axis=1) + 0.05),
        np.sqrt((power < 0.05).mean(axis=1)),
        np.log(0.2 - np.partition(level, _SPAN // 10, axis=1)[:, _SPAN // 10].clip(max=0)),
        *(
            np.log(spectrum @ _get_modulation_mask(*hertz) + 1)
            for hertz in _MODULATION_BANDS.values()
        ),
        comodulation,
        _measure_periodicity(onsets[:, 1:].sum(axis=1)),
        np.arcsinh((mean_flux**3).mean(axis=1) / (mean_flux.std(axis=1) ** 3 + 1e-6)),
        np.log(bands[..., 0].mean(axis=1) + 3e-3),
        _measure_periodicity(onsets[:, 0]),
    ]


def _measure_envelope(envelope: Floats, power: Floats, audibility: Floats) -> list[Floats]:
    bins = TELEPHONE_BAND.stop - TELEPHONE_BAND.start
    flatness = envelope[..., 0] / bins**0.5 - 0.5 * np.log(power / bins + 1e-10)
    coefficients = envelope[..., 1:].transpose(0, 2, 1)
    motion = np.abs(coefficients[..., 2:] - coefficients[..., :-2]).mean(axis=1)
    return [
        _compute_mean(flatness.clip(-5, 1), audibility),
        np.log(_compute_deviation(flatness.clip(-5, 1), audibility) + 0.01),
        np.log(_compute_deviation(coefficients, audibility[:, None]).mean(axis=1) + 0.1),
        np.log(_compute_mean(motion, audibility[:, 2:] * audibility[:, :-2]) + 0.1),
    ]


def _measure_periodicity(onsets: Floats) -> Floats:
    """Return the maximum autocorrelation of `onsets` at lags from 0.25 s to 2 s."""
    centered = onsets - onsets.mean(axis=1, keepdims=True)
    autocorrelation = np.fft.irfft(np.abs(np.fft.rfft(centered, 256)) ** 2)
    return np.asarray(autocorrelation[:, 5:44].max(axis=1) / (autocorrelation[:, 0] + 1e-6))


@cache
def _get_modulation_mask(low: float, high: float) -> Floats:
    hertz = np.arange(1, _SPAN // 2).repeat(2) * FRAME_RATE / _SPAN
    return np.asarray((hertz >= low) & (hertz < high), np.float32)
