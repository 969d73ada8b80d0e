"""Tempo and key estimation, on synthetic music with known ground truth."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import synthesize_band
from timbrel.common.musical_keys import get_compatible_keys, key_fields, parse_key
from timbrel_plugins.tempo_key import TempoAndKey

RATE = TempoAndKey.sample_rate


def measure_tempo_and_key(samples):
    return TempoAndKey().measure(
        np.array_split(np.float32(samples), max(1, len(samples) // 8 // RATE))
    )


@settings(max_examples=25)
@given(st.floats(85, 150), st.integers(0, 11), st.booleans(), st.floats(-0.3, 0.3))
def test_tempo_and_key_are_estimated_at_any_tuning(bpm, tonic, is_minor, detuning):
    fields = measure_tempo_and_key(synthesize_band(bpm, tonic + detuning, is_minor, 24, RATE))
    assert fields == {"bpm": pytest.approx(bpm, rel=0.01), **key_fields(tonic, is_minor)}


@pytest.mark.parametrize("seconds", [8, 48])
def test_noise_has_no_tempo_or_key_and_a_chord_has_no_tempo(seconds):
    time = np.arange(seconds * RATE) / RATE
    noise = np.random.default_rng(0).normal(size=len(time))
    assert (
        set(measure_tempo_and_key(noise).values())
        == set(measure_tempo_and_key(0 * noise).values())
        == {None}
    )
    chord = sum(np.sin(2 * np.pi * hertz * time) for hertz in (130.8, 261.6, 329.6, 392))
    assert measure_tempo_and_key(chord) == {"bpm": None, "key": "C major", "camelot": "8B"}


def test_key_notations_are_parsed():
    for text in ("F#m", "gb minor", "11A", "4m", "F♯ min"):
        assert parse_key(text) == {"key": "F# minor", "camelot": "11A"}
    assert parse_key("H") == parse_key("13A") == {}
    assert set(get_compatible_keys("12B")) == {"12B", "11B", "1B", "12A"}
