"""Measurements that have common names, and so serve as tags without any labels."""

import numpy as np

from timbrel.api import FRAME_RATE, Block, Feature, Floats
from timbrel_plugins.features.representations import (
    MEL_BANDS,
    MIN_MAGNITUDE,
    compute_fine_mel,
    compute_level,
    get_averaging_matrix,
)
from timbrel_plugins.features.rhythm import compute_wave_statistics

_BANDS = 24
_BAND_HEIGHTS = np.linspace(0, 1 / MEL_BANDS, MEL_BANDS, dtype=np.float32)[:, None]
_ONSET_PROMINENCE = 0.12
"""The prominence of an onset over the adjacent frames, in log magnitude across all bands."""


class Descriptors(Feature, frozen=True):
    """Over 3 s: onsets per second, level in dB, spectral centroid, and onset sharpness."""

    name = "descriptors"
    words = (("slow", "fast"), ("quiet", "loud"), ("dark", "bright"), ("smooth", "percussive"))
    span = 66
    step = 62

    def describe(self, block: Block) -> Floats:
        mel = compute_fine_mel(block)
        power = np.exp(2 * block.shared(compute_wave_statistics)[:, :1])
        weighted_height = mel @ _BAND_HEIGHTS
        return np.hstack(
            [
                mel @ get_averaging_matrix(MEL_BANDS, _BANDS),
                power,
                weighted_height,
                block.shared(compute_level),
            ]
        )

    def combine(self, windows: Floats) -> Floats:
        power, weighted_height, level = windows[..., _BANDS:].mean(axis=1).T
        level = level + MIN_MAGNITUDE
        # The floor is per window, not per frame, so that low noise between notes has no flux.
        bands = np.log(windows[..., :_BANDS] + 0.1 * level[:, None, None])
        flux = (np.maximum(bands[:, 1:] - bands[:, :-1], 0) @ get_averaging_matrix(_BANDS, 1))[
            ..., 0
        ]
        center_flux = flux[:, 2:-1]
        is_peak = (center_flux > flux[:, 1:-2]) & (center_flux >= flux[:, 3:])
        prominence = center_flux - np.minimum(flux[:, :-3], flux[:, 1:-2])
        onsets = is_peak * np.clip(prominence / _ONSET_PROMINENCE - 0.5, 0, 1)
        sharpness = (is_peak * prominence**2).sum(axis=1) / (onsets.sum(axis=1) + 2)
        columns = [
            np.log1p(onsets.mean(axis=1) * FRAME_RATE),
            10 * np.log10(power),
            weighted_height / level,
            np.log(np.sqrt(sharpness) + 0.05),
        ]
        return np.stack(columns, axis=1)
