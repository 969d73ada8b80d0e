"""Key-invariant pitch features."""

import numpy as np

from timbrel.api import Block, Feature, Floats
from timbrel_plugins.features.representations import (
    compute_chroma,
    compute_chroma_dft,
    compute_floored_log,
    compute_semitone_bands,
    get_averaging_matrix,
    get_fourier_basis,
    get_log_filters,
    get_note_edges,
)

_RIPPLE_BINS = 180


class Harmony(Feature, frozen=True):
    """Simultaneous intervals, their rate of change, and the agreement of bass and treble."""

    name = "harmony"
    span = 9
    step = 2

    def describe(self, block: Block) -> Floats:
        return block.shared(compute_chroma_dft).view(np.float32).reshape(-1, 24)

    def combine(self, windows: Floats) -> Floats:
        current, recent, earlier = (windows[:, frame].view(np.complex64) for frame in (8, 6, 0))
        agreement = (current[:, :6] * current[:, 6:].conj()).real
        return np.hstack(
            [np.abs(current), np.abs(current - recent), np.abs(current - earlier), agreement]
        )


class Chords(Feature, frozen=True):
    """Two quarter seconds of bass and treble chroma, transposed to the first one's root."""

    name = "chords"
    span = 12
    step = 3

    def describe(self, block: Block) -> Floats:
        return block.shared(compute_chroma).reshape(-1, 24)

    def combine(self, windows: Floats) -> Floats:
        chords = np.sqrt(get_averaging_matrix(self.span, 2).T @ windows).reshape(-1, 4, 12)
        root = (chords[:, 0] ** 2 + chords[:, 1] ** 2).argmax(axis=1)
        rotations = np.lib.stride_tricks.sliding_window_view(np.tile(chords, 2), 12, axis=2)
        return np.asarray(rotations[np.arange(len(root)), :, root].reshape(len(root), -1))


class Contrast(Feature, frozen=True):
    """The differences of semitone bands over time, and across several intervals."""

    name = "contrast"
    span = 9
    step = 3

    def describe(self, block: Block) -> Floats:
        return compute_floored_log(block, block.shared(compute_semitone_bands), 0.03)

    def combine(self, windows: Floats) -> Floats:
        current = windows[:, 8]
        temporal_contrast = [
            np.abs(current - windows[:, 8 - lag]) @ get_averaging_matrix(72, 12)
            for lag in (1, 3, 8)
        ]
        spectral_contrast = [
            np.abs(current[:, shift:] - current[:, :-shift]) @ get_averaging_matrix(72 - shift, 6)
            for shift in (1, 2, 3, 4, 5, 7, 12)
        ]
        return np.asarray(np.log(np.hstack(temporal_contrast + spectral_contrast) + 0.02))


class Ripple(Feature, frozen=True):
    """The 2-D spectrum of 0.75 s of log-frequency spectrogram: vibrato, glides and partials."""

    name = "ripple"
    span = 16
    step = 12

    def describe(self, block: Block) -> Floats:
        return compute_floored_log(block, block.bands(get_note_edges(48, _RIPPLE_BINS, 3)), 0.03)

    def combine(self, windows: Floats) -> Floats:
        from scipy import fft

        rates = (windows.transpose(0, 2, 1) @ get_fourier_basis(16, 1, 9, tapered=True)).view(
            np.complex64
        )
        taper = np.hanning(_RIPPLE_BINS).astype(np.float32)
        spectrum = np.abs(fft.fft(rates.transpose(0, 2, 1) * taper))
        half_size = _RIPPLE_BINS // 2
        scale_filters = get_log_filters(half_size, 16, 1.0)
        # Positive scales move down in pitch, and negative ones up.
        signed_scales = np.concatenate(
            [
                spectrum[..., :half_size] @ scale_filters,
                spectrum[..., : -half_size - 1 : -1] @ scale_filters,
            ],
            axis=2,
        )
        return np.asarray(
            np.log(get_log_filters(9, 4, 1.0)[1:].T @ signed_scales + 0.01).reshape(
                len(windows), -1
            )
        )
