"""Compiled loops over whole spectra and waves, each of which NumPy would make in many passes."""

import numpy as np
from numba import njit

from timbrel.api import Floats, Ints


@njit(cache=True, nogil=True, fastmath=True)
def compute_band_moments(magnitudes: Floats, edges: Ints) -> Floats:
    """Return (2, frames, bands): the mean of `magnitudes` and of their squares in each band.

    `edges` are the band edges, in bins.
    """
    moments = np.empty((2, len(magnitudes), len(edges) - 1), np.float32)
    for row in range(len(magnitudes)):
        for band in range(len(edges) - 1):
            values = magnitudes[row, edges[band] : edges[band + 1]]
            total = square_total = np.float32(0)
            for i in range(len(values)):
                total += values[i]
                square_total += values[i] * values[i]
            moments[0, row, band] = total / len(values)
            moments[1, row, band] = square_total / len(values)
    return moments


@njit(cache=True, nogil=True, fastmath=True)
def compute_band_overlap(first: Floats, second: Floats, edges: Ints) -> Floats:
    """Return the (frames, bands) means of the elementwise minimum of `first` and `second`."""
    overlap = np.empty((len(first), len(edges) - 1), np.float32)
    for row in range(len(first)):
        for band in range(len(edges) - 1):
            first_band = first[row, edges[band] : edges[band + 1]]
            second_band = second[row, edges[band] : edges[band + 1]]
            total = np.float32(0)
            for i in range(len(first_band)):
                total += min(first_band[i], second_band[i])
            overlap[row, band] = total / len(first_band)
    return overlap


@njit(cache=True, nogil=True, fastmath=True)
def compute_wave_moments(hops: Floats) -> Floats:
    """Return (4, n): the means of |x|, x², x³ and x⁴ in each row of the (n, samples) `hops`."""
    moments = np.empty((4, len(hops)), np.float32)
    for row in range(len(hops)):
        wave = hops[row]
        abs_total = square_total = cube_total = fourth_power_total = np.float32(0)
        for i in range(len(wave)):
            square = wave[i] * wave[i]
            abs_total += abs(wave[i])
            square_total += square
            cube_total += square * wave[i]
            fourth_power_total += square * square
        moments[0, row], moments[1, row] = abs_total / len(wave), square_total / len(wave)
        moments[2, row], moments[3, row] = cube_total / len(wave), fourth_power_total / len(wave)
    return moments
