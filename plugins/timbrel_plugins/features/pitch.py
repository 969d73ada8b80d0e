"""Pitch by harmonic product spectrum, refined by matching a harmonic pattern (Nielsen 2005).

Only the telephone band is used, so that a recording's bandwidth makes no difference.
"""

from functools import cache

import numpy as np

from timbrel.api import FRAME, SAMPLE_RATE, Block, Feature, Floats, Ints
from timbrel_plugins.features.mel_features import get_cosine_basis

TELEPHONE_BAND = slice(6, 316)
"""The bins from 65 to 3400 Hz."""
_LOWEST_NOTE, _NOTE_COUNT, _STEPS_PER_SEMITONE = 36, 48, 8
"""Pitches from 65 to 1047 Hz, in eighths of a semitone."""
_COARSE_STEP = 2
_HARMONIC_COUNT = 5
_ENVELOPE_BASIS = get_cosine_basis(TELEPHONE_BAND.stop - TELEPHONE_BAND.start, 12)
_HARMONIC_OFFSETS = np.array([-19, -12, 0, 12]) * _STEPS_PER_SEMITONE
"""Offsets from the product spectrum's peak to the true pitch, when the peak is another harmonic."""
_SEARCH_OFFSETS = np.arange(-3, 4)


class Pitch(Feature, frozen=True):
    """Each frame's pitch as a MIDI note, and its reliability from 0 to 1."""

    name = "pitch"

    def describe(self, block: Block) -> Floats:
        return block.shared(estimate_pitch)


def compute_log_spectrum(block: Block) -> Floats:
    """Return (frames, bins) log magnitudes, with a floor proportional to the frame's level."""
    band = block.magnitudes[:, TELEPHONE_BAND]
    return np.asarray(np.log(band + (0.05 * band.mean(axis=1, keepdims=True) + 1e-5)))


def compute_envelope(block: Block) -> Floats:
    """Return the (frames, 12) cosine coefficients of the log spectrum."""
    return np.asarray(block.shared(compute_log_spectrum) @ _ENVELOPE_BASIS)


def compute_fine_structure(block: Block) -> Floats:
    """Return the (frames, bins) log spectrum minus its envelope, which leaves the partials."""
    return np.asarray(
        block.shared(compute_log_spectrum) - block.shared(compute_envelope) @ _ENVELOPE_BASIS.T
    )


def estimate_pitch(block: Block) -> Floats:
    """Return (frames, 2): pitch and reliability."""
    fine_spectrum = block.shared(compute_fine_structure)
    # The log of the product of the spectrum, compressed by 1, 2, 3 and so on.
    coarse = (
        _find_first_maximum(block.shared(compute_log_spectrum) @ _get_harmonic_sum_weights())
        * _COARSE_STEP
    )
    candidates = (coarse[:, None] + (_HARMONIC_OFFSETS[:, None] + _SEARCH_OFFSETS).ravel()).clip(
        1, _NOTE_COUNT * _STEPS_PER_SEMITONE - 2
    )
    comb_scores = fine_spectrum @ _get_harmonic_combs()
    frames = np.arange(len(fine_spectrum))
    best = candidates[
        frames, _find_first_maximum(np.take_along_axis(comb_scores, candidates, axis=1))
    ]
    below, peak, above = (comb_scores[frames, best + offset] for offset in (-1, 0, 1))
    fraction = (above - below) / (2 * np.maximum(2 * peak - below - above, 1e-6))
    note = _LOWEST_NOTE + (best + fraction.clip(-0.5, 0.5)) / _STEPS_PER_SEMITONE
    reliability = peak / np.sqrt(np.vecdot(fine_spectrum, fine_spectrum) + 1e-3)
    return np.stack([note, reliability.clip(0, 1)], axis=1).astype(np.float32)


def _find_first_maximum(scores: Floats) -> Ints:
    """Return the first column in each row of `scores` that is within 1e-4 of the maximum.

    In silence all pitches tie, and rounding error must not decide among them.
    """
    return np.asarray((scores >= scores.max(axis=1, keepdims=True) - 1e-4).argmax(axis=1))


def _compute_harmonic_distances(step: int) -> tuple[Floats, Floats]:
    """Return two (bins, pitches) arrays: the nearest harmonic, and its distance in bins."""
    notes = (
        _LOWEST_NOTE + np.arange(0, _NOTE_COUNT * _STEPS_PER_SEMITONE, step) / _STEPS_PER_SEMITONE
    )
    spacing = 440 * 2 ** ((notes - 69) / 12) * FRAME / SAMPLE_RATE
    bins = np.arange(TELEPHONE_BAND.start, TELEPHONE_BAND.stop)[:, None]
    harmonic = np.maximum(1, np.rint(bins / spacing))
    return harmonic, np.abs(bins - harmonic * spacing)


@cache
def _get_harmonic_sum_weights() -> Floats:
    harmonic, distance = _compute_harmonic_distances(_COARSE_STEP)
    weights = np.maximum(0, 1 - distance / 1.5) * (harmonic <= _HARMONIC_COUNT)
    return np.asarray(weights / weights.sum(axis=0), np.float32)


@cache
def _get_harmonic_combs() -> Floats:
    """Return (bins, pitches) unit-norm combs, in which higher harmonics are weaker and wider."""
    harmonic, distance = _compute_harmonic_distances(1)
    combs = np.exp(-0.5 * (distance / (1.1 + 0.04 * harmonic)) ** 2) / harmonic**0.5
    combs -= _ENVELOPE_BASIS @ (_ENVELOPE_BASIS.T @ combs)
    return np.asarray(combs / np.linalg.norm(combs, axis=0), np.float32)
