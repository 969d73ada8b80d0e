"""Synthetic notes, drums and noise, which the recorded corpus lacks."""

import numpy as np
from scipy import signal

from timbrel.evaluation.synthesis import STYLES, SYNTHESIS_RATE, synthesize_track

SECONDS = 11
TIME = np.arange(SECONDS * SYNTHESIS_RATE) / SYNTHESIS_RATE


def synthesize_voice(rng, beat_seconds):
    """Return a line of notes with a random timbre, register, length and envelope."""
    note_seconds = beat_seconds * rng.choice([0.25, 0.5, 1, 2, 4, 16])
    steps = (TIME / note_seconds).astype(int)
    notes = rng.uniform(36, 80) + rng.choice([0, 2, 3, 5, 7, 9, 12], steps[-1] + 1)
    phase = 2 * np.pi * np.cumsum(440 * 2 ** ((notes[steps] - 69) / 12)) / SYNTHESIS_RATE
    partials, slope = range(1, rng.choice([2, 4, 9]) + 1, rng.integers(1, 3)), rng.uniform(0.7, 2)
    chord = [(1,), (1,), (1, 1.26, 1.5)][rng.integers(3)]
    tone = sum(
        np.sin(harmonic * ratio * phase) / harmonic**slope
        for harmonic in partials
        for ratio in chord
    )
    time_since_onset = TIME % note_seconds
    envelope = np.exp(-time_since_onset * rng.choice([0, 2, 6, 15])) * (
        time_since_onset < note_seconds * rng.uniform(0.5, 1.3)
    )
    return tone * envelope * (rng.random(len(notes)) < 0.9)[steps]


def synthesize_drum(rng, beat_seconds):
    steps, time_since_onset = np.divmod(TIME, beat_seconds / rng.choice([1, 2, 4]))
    pattern = rng.random(8) < 0.6
    pattern[0] = True
    kick = np.sin(2 * np.pi * rng.uniform(45, 200) * time_since_onset)
    sound = kick if rng.random() < 0.4 else synthesize_noise(rng)
    return sound * np.exp(-time_since_onset * rng.uniform(8, 70)) * pattern[steps.astype(int) % 8]


def synthesize_noise(rng):
    noise = signal.lfilter([1], [1, -rng.choice([0, 0.6, 0.9, 0.99])], rng.normal(size=len(TIME)))
    return noise / noise.std()


def synthesize_music(rng):
    if rng.random() < 0.2:
        return synthesize_track(rng.choice(STYLES), int(rng.integers(10**6, 10**7)), SECONDS)
    beat_seconds = 60 / rng.uniform(60, 180)
    voice_count, drum_count = [(1, 0), (2, 0), (3, 0), (0, 2), (1, 1), (1, 2), (2, 2)][
        rng.integers(7)
    ]
    generators = [synthesize_voice] * voice_count + [synthesize_drum] * drum_count
    return sum(generate(rng, beat_seconds) * rng.uniform(0.2, 1) for generate in generators)
