"""Spectral representations that several features use. `Block.shared` computes each once.

Their logarithms have a floor proportional to the frame's level, so that a change of gain only adds
a constant, which each feature then removes or ignores.
"""

from functools import cache

import numpy as np

from timbrel.api import Block, Floats, band_weights

MEL_BANDS = 96
MIN_MAGNITUDE = 2e-4
"""Below the magnitude of 16-bit rounding noise: it only keeps the log of silence finite."""
_LOWEST_NOTE, _OCTAVE_COUNT = 36, 6
"""From C2, as a MIDI note, to C8."""
_REGISTER_BY_OCTAVE = np.eye(2)[(np.arange(_OCTAVE_COUNT) >= 2).astype(int)]
_OCTAVE_FOLDING = np.kron(_REGISTER_BY_OCTAVE, np.eye(12)).astype(np.float32)


def compute_level(block: Block) -> Floats:
    """Return the (frames, 1) mean mel magnitude."""
    return np.asarray(compute_fine_mel(block) @ get_averaging_matrix(MEL_BANDS, 1))


def compute_log_mel(block: Block, band_count: int) -> Floats:
    """Return (frames, `band_count`) log magnitudes between 30 Hz and 10 kHz."""
    return compute_floored_log(
        block, compute_fine_mel(block) @ get_averaging_matrix(MEL_BANDS, band_count), 0.01
    )


def compute_semitone_bands(block: Block) -> Floats:
    """Return (frames, 72) magnitudes in semitone bands."""
    return block.bands(get_note_edges(_LOWEST_NOTE, 12 * _OCTAVE_COUNT, 1))


def compute_chroma(block: Block) -> Floats:
    """Return (frames, 2, 12) pitch class distributions, below and above middle C."""
    pitch_classes = (block.shared(compute_semitone_bands) @ _OCTAVE_FOLDING).reshape(
        -1, 2, 12
    ) + MIN_MAGNITUDE
    return np.asarray(pitch_classes / (pitch_classes @ np.ones((12, 1), np.float32)))


def compute_chroma_dft(block: Block) -> Floats:
    """Return the (frames, 2, 6) complex DFT of chroma, whose magnitude is key-invariant."""
    real_imaginary = block.shared(compute_chroma).reshape(-1, 12) @ get_fourier_basis(12, 1, 7)
    return np.asarray(real_imaginary.view(np.complex64).reshape(-1, 2, 6))


def compute_floored_log(block: Block, magnitudes: Floats, floor_ratio: float) -> Floats:
    """Return the log of `magnitudes`, with a floor of `floor_ratio` times each frame's level."""
    return np.asarray(
        np.log(magnitudes + (floor_ratio * block.shared(compute_level) + MIN_MAGNITUDE))
    )


def subtract_mean(rows: Floats) -> Floats:
    """Return `rows` minus the mean of their last axis."""
    return np.asarray(rows - rows @ get_averaging_matrix(rows.shape[-1], 1))


@cache
def get_averaging_matrix(size: int, group_count: int) -> Floats:
    """Return the (`size`, `group_count`) matrix that averages equal groups of adjacent values.

    NumPy reduces a short axis several times more slowly than BLAS multiplies by this.
    """
    membership = np.arange(size)[:, None] * group_count // size == np.arange(group_count)
    return np.asarray(membership / membership.sum(axis=0), np.float32)


@cache
def get_fourier_basis(size: int, first_bin: int, stop_bin: int, *, tapered: bool = False) -> Floats:
    """Return (`size`, 2 × bins) columns of the DFT, with real and imaginary parts interleaved."""
    basis = np.exp(-2j * np.pi / size * np.outer(np.arange(size), np.arange(first_bin, stop_bin)))
    if tapered:
        basis *= np.hanning(size + 2)[1:-1, None]
        basis -= basis.mean(axis=0)  # as if the input had been centered
    return np.asarray(basis, np.complex64).view(np.float32)


@cache
def get_log_filters(size: int, count: int, first_center: float) -> Floats:
    """Return (`size`, `count`) filters with log-spaced centers, from bin `first_center` on."""
    ratio = ((size - 1) / first_center) ** (1 / (count - 1))
    return band_weights(np.arange(size), first_center * ratio ** np.arange(-1, count + 1))


@cache
def get_note_edges(lowest_note: int, count: int, bands_per_semitone: int) -> tuple[float, ...]:
    """Return the edges in Hz of `count` bands, from the MIDI note `lowest_note` on."""
    notes = lowest_note + np.arange(-1, count + 1) / bands_per_semitone
    return tuple((440 * 2 ** ((notes - 69) / 12)).tolist())


def compute_fine_mel(block: Block) -> Floats:
    """Return (frames, MEL_BANDS) magnitudes, from which coarser bands are averaged."""
    return block.mel(MEL_BANDS, 30.0, 10_000.0)
