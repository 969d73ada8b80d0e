"""Data augmentation, so that a kind model does not learn the recording conditions."""

import numpy as np
import pyworld
from scipy import ndimage, signal

from timbrel.evaluation.synthesis import SYNTHESIS_RATE, write_audio

FRAMES_PER_SECOND = 200
SCALE = np.array([0, 2, 4, 5, 7, 9, 11, 12, 14])


def mix_signals(foreground, background, decibels):
    """Return `foreground` plus `background`, looped and scaled to `decibels` relative to it."""
    background = np.resize(background, len(foreground))
    return foreground + background * (
        foreground.std() / (background.std() + 1e-9) * 10 ** (decibels / 20)
    )


def change_speed(samples, factor):
    """Resample `samples` to play `factor` times as fast, which also shifts the pitch."""
    return np.interp(np.arange(0, len(samples), factor), np.arange(len(samples)), samples)


def mix_with_distortion(samples, other, rng):
    """Mix `samples` with `other` and saturate the result, to imitate punk and death metal."""
    dense = mix_signals(samples, change_speed(other, rng.uniform(1, 1.5)), rng.uniform(-12, 0))
    return np.tanh(dense / (dense.std() + 1e-9) * rng.uniform(1, 6))


def synthesize_singing(speech, rng):
    """Resynthesize `speech` with sustained vowels on a random, loosely tuned melody."""
    speech = np.ascontiguousarray(speech[: 20 * SYNTHESIS_RATE], np.float64)
    pitch, times = pyworld.dio(speech, SYNTHESIS_RATE)
    envelope = pyworld.cheaptrick(speech, pitch, times, SYNTHESIS_RATE)
    aperiodicity = pyworld.d4c(speech, pitch, times, SYNTHESIS_RATE)
    level = envelope.sum(axis=1)
    is_vowel = (pitch > 0) & (level > 0.4 * ndimage.maximum_filter1d(level, 25))
    lengths = np.exp(rng.normal(rng.uniform(0.4, 1.4), 0.6, len(pitch)))
    stretch_factors = np.where(
        is_vowel, lengths[np.cumsum(~is_vowel) % len(pitch)].clip(1, 12), 1.1
    )
    frames = np.cumsum(stretch_factors).searchsorted(
        np.arange(min(stretch_factors.sum() - 1, 31 * FRAMES_PER_SECOND))
    )
    syllables = np.cumsum(np.diff(ndimage.median_filter(is_vowel, 9).astype(int), prepend=0) > 0)
    walk = np.cumsum(rng.integers(-2, 3, syllables[-1] + 1)) % 16
    notes = SCALE[np.abs(walk - 8)] + rng.normal(0, 0.2, len(walk))
    melody = ndimage.gaussian_filter1d(notes[syllables[frames]], rng.uniform(3, 12))
    seconds = np.arange(len(frames)) / FRAMES_PER_SECOND
    melody += rng.uniform(0, 0.7) * np.sin(2 * np.pi * rng.uniform(4.5, 6.5) * seconds)
    melody += ndimage.gaussian_filter1d(rng.normal(0, 1, len(frames)), 12) * rng.uniform(0.5, 2)
    key = np.median(pitch[pitch > 0]) * rng.uniform(0.7, 1.2)
    target_pitch = key * 2 ** (melody / 12) * (pitch[frames] > 0)
    return pyworld.synthesize(target_pitch, envelope[frames], aperiodicity[frames], SYNTHESIS_RATE)


def write_with_random_channel(samples, path, rng):
    """Write `samples` to `path` with random reverberation, noise, bandwidth, gain and codec."""
    if rng.random() < 0.35:
        impulse_response = rng.normal(size=SYNTHESIS_RATE // 2) * np.exp(
            -np.arange(SYNTHESIS_RATE // 2) / rng.uniform(300, 1800)
        )
        reverberation = signal.fftconvolve(samples, impulse_response)[: len(samples)]
        samples = mix_signals(samples, reverberation, rng.uniform(-18, -4))
    if rng.random() < 0.4:
        pink = signal.lfilter([1], [1, -rng.uniform(0, 0.98)], rng.normal(size=len(samples)))
        samples = mix_signals(samples, pink, rng.uniform(-45, -20))
    band = [(20, 10_000), (20, 10_000), (80, 7000), (250, 3500)][rng.integers(4)]
    samples = signal.sosfilt(
        signal.butter(4, band, "bandpass", fs=SYNTHESIS_RATE, output="sos"), samples
    )
    samples *= 10 ** (rng.uniform(-24, -1) / 20) / (np.abs(samples).max() + 1e-9)
    suffix = (".mp3", ".mp3", ".opus", ".flac", ".flac")[rng.integers(5)]
    bit_rate = int(rng.choice([24_000, 48_000, 96_000]))
    write_audio(path.with_suffix(suffix), samples, rate=SYNTHESIS_RATE, bit_rate=bit_rate)
