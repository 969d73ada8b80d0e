"""Tempo and key estimation. A small linear model scores the candidates for each."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import resources
from types import MappingProxyType

import numpy as np

from timbrel.api import Fact, Floats, Register, hookimpl, key_fields

SAMPLE_RATE = 11_025


class TempoAndKey(Fact, frozen=True):
    """Beats per minute, and the key by name and in Camelot notation."""

    name = "tempo-key"
    sample_rate = SAMPLE_RATE
    seconds = 8.0
    fields = MappingProxyType({"bpm": float, "key": str, "camelot": str})

    def measure(self, waves: Sequence[Floats]) -> Mapping[str, float | str | None]:
        # Imported lazily, so that listing plugins does not load SciPy.
        from timbrel_plugins.tempo_key import key, tempo

        fields: dict[str, float | str | None] = dict.fromkeys(self.fields)
        # Normalized, so that each window has equal weight.
        if waves := [wave / level for wave in waves if (level := wave.std()) > 1e-5]:
            fields["bpm"] = tempo.estimate_tempo(waves, _load_weights()["tempo"])
            if tonic_and_mode := key.estimate_key(waves, _load_weights()["key"]):
                fields |= key_fields(*tonic_and_mode)
        return fields


@cache
def _load_weights() -> dict[str, Floats]:
    """Return the weights that training/tempo_key.py fitted, by model name."""
    text = resources.files(__package__).joinpath("weights.json").read_text("utf-8")
    return {name: np.array(values, np.float32) for name, values in json.loads(text).items()}


@hookimpl
def register_plugins(register: Register) -> None:
    """Register the fact."""
    register(TempoAndKey)
