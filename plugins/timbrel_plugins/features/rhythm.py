"""Features of the amplitude envelope."""

import numpy as np

from timbrel.api import HOP, Block, Feature, Floats
from timbrel_plugins.features.representations import (
    compute_log_mel,
    get_averaging_matrix,
    get_log_filters,
)

_MIN_POWER = 1e-10


def compute_wave_statistics(block: Block) -> Floats:
    """Return (frames, 4): the log RMS, and the wave's flatness, skew and log kurtosis."""
    from timbrel_plugins.features.moment_kernels import compute_wave_moments

    mean_abs, power, third_moment, fourth_moment = compute_wave_moments(
        np.ascontiguousarray(block.waves[:, :HOP])
    )
    power += _MIN_POWER
    rms = np.sqrt(power)
    shape = [
        np.log(rms),
        mean_abs / rms,
        np.abs(third_moment) / (power * rms),
        np.log(fourth_moment / power**2 + 1),
    ]
    return np.stack(shape, axis=1)


class Waveform(Feature, frozen=True):
    """The peakedness of the waveform and the range of its level over 1.5 s: the mastering."""

    name = "waveform"
    span = 32
    step = 8

    def describe(self, block: Block) -> Floats:
        return block.shared(compute_wave_statistics)

    def combine(self, windows: Floats) -> Floats:
        columns = np.ascontiguousarray(windows.transpose(2, 0, 1))
        mean, high, low = columns.mean(axis=2), columns.max(axis=2), columns.min(axis=2)
        return np.vstack([mean[1:], high - mean, mean - low, columns.std(axis=2)]).T


class Dynamics(Feature, frozen=True):
    """For each of 12 bands over 1.5 s: the deviation and skew of the level and its change."""

    name = "dynamics"
    span = 32
    step = 16

    def describe(self, block: Block) -> Floats:
        return block.shared(compute_log_mel, 12)

    def combine(self, windows: Floats) -> Floats:
        levels = windows - _average_over_time(windows)[:, None]
        columns = []
        for values in (levels, levels[:, 1:] - levels[:, :-1]):
            squares = values * values
            deviation = np.sqrt(_average_over_time(squares)) + 0.01
            skew = _average_over_time(squares * values) / (deviation * deviation * deviation)
            columns += [np.log(deviation), skew, _average_over_time(np.abs(values)) / deviation]
        return np.hstack(columns)


class Beat(Feature, frozen=True):
    """The periodicities of onsets over 6 s, and their strength in three registers."""

    name = "beat"
    span = 129
    step = 43

    def describe(self, block: Block) -> Floats:
        return block.shared(compute_log_mel, 12)

    def combine(self, windows: Floats) -> Floats:
        from scipy import fft

        flux = np.maximum(windows[:, 1:] - windows[:, :-1], 0) @ get_averaging_matrix(12, 3)
        onsets = (flux - _average_over_time(flux)[:, None]).transpose(0, 2, 1)
        power = np.abs(fft.rfft(onsets, 256)) ** 2
        power /= power.mean(axis=2, keepdims=True) + 1e-9
        autocorrelation, spectrum = fft.irfft(power)[..., :64], np.sqrt(power)
        peaks = [
            autocorrelation[..., start:stop].max(axis=2)
            for start, stop in ((4, 12), (12, 28), (28, 64))
        ]
        return np.hstack(
            [
                spectrum.mean(axis=1) @ get_log_filters(129, 40, 6.0),
                *peaks,
                autocorrelation[..., 3:].std(axis=2),
                autocorrelation[..., 1:4].reshape(len(windows), -1),
                spectrum.mean(axis=2),
            ]
        )


def _average_over_time(windows: Floats) -> Floats:
    return np.asarray(get_averaging_matrix(windows.shape[1], 1)[:, 0] @ windows)
