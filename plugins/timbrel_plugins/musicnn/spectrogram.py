"""The log mel spectrogram that is musicnn's input."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from timbrel.api import Floats, mel_edges

SAMPLE_RATE = 16_000
PATCH_SHAPE = _FRAMES, _BANDS = 187, 96
_FRAME, _HOP = 512, 256
PATCH_SAMPLES = _FRAME + (_FRAMES - 1) * _HOP


def compute_log_mel(waves: Floats) -> Floats:
    """Return (n, frames, bands) patches for (n, PATCH_SAMPLES) `waves`."""
    from scipy import fft

    window = np.hanning(_FRAME + 1)[:-1].astype(np.float32)
    spectra = fft.rfft(sliding_window_view(waves, _FRAME, axis=1)[:, ::_HOP] * window)
    return np.asarray(np.log10(10_000 * (np.abs(spectra) ** 2 @ _get_mel_filters()) + 1))


@cache
def _get_mel_filters() -> Floats:
    """Return (bins, bands) triangles of equal area, on Slaney's mel scale."""
    hertz = np.fft.rfftfreq(_FRAME, 1 / SAMPLE_RATE)
    band_edges = sliding_window_view(np.array(mel_edges(_BANDS, 0, SAMPLE_RATE / 2)), 3)
    triangles = [np.interp(hertz, edges, [0, 2 / (edges[2] - edges[0]), 0]) for edges in band_edges]
    return np.array(triangles, np.float32).T
