"""The log mel spectrogram that is YAMNet's input."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from timbrel.api import Floats

SAMPLE_RATE = 16_000
PATCH_SHAPE = _FRAMES, _BANDS = 96, 64
_FRAME, _HOP, _FFT_SIZE = 400, 160, 512
PATCH_SAMPLES = _FRAME + (_FRAMES - 1) * _HOP
_MIN_HERTZ, _MAX_HERTZ = 125, 7500


def compute_log_mel(waves: Floats) -> Floats:
    """Return (n, frames, bands) patches for (n, PATCH_SAMPLES) `waves`."""
    from scipy import fft

    window = np.hanning(_FRAME + 1)[:-1].astype(np.float32)
    spectra = fft.rfft(sliding_window_view(waves, _FRAME, axis=1)[:, ::_HOP] * window, _FFT_SIZE)
    return np.asarray(np.log(np.abs(spectra) @ _get_mel_filters() + 0.001))


@cache
def _get_mel_filters() -> Floats:
    """Return (bins, bands) filters of height 1, which are triangular on the HTK mel scale."""
    mels = np.log1p(np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE) / 700)
    edges = np.linspace(np.log1p(_MIN_HERTZ / 700), np.log1p(_MAX_HERTZ / 700), _BANDS + 2)
    triangles = [np.interp(mels, corners, [0, 1, 0]) for corners in sliding_window_view(edges, 3)]
    return np.array(triangles, np.float32).T
