"""Gain-invariant features of spectral shape and texture."""

import numpy as np

from timbrel.api import FRAME, SAMPLE_RATE, Block, Feature, Floats
from timbrel_plugins.features.mel_features import MFS
from timbrel_plugins.features.representations import MIN_MAGNITUDE, compute_log_mel, subtract_mean

_TEXTURE_BANDS = 10
_MEL_BANDS = 12
_EDGE_HERTZ = np.append(30, np.geomspace(170, 10_000, _TEXTURE_BANDS))
_EDGE_BINS = np.ceil(_EDGE_HERTZ * FRAME / SAMPLE_RATE).astype(np.int64)


class Timbre(MFS, frozen=True):
    """MFSΔ without the level: the shape of the mel spectrum, and its derivatives."""

    name = "timbre"

    def __post_init__(self) -> None:
        if self.bands > 96:
            raise ValueError(f"bands={self.bands} cannot be more than 96")

    def describe(self, block: Block) -> Floats:
        return block.shared(compute_log_mel, self.bands)

    def combine(self, windows: Floats) -> Floats:
        vectors = super().combine(windows)
        vectors[:, : self.bands] = subtract_mean(vectors[:, : self.bands])
        return vectors


class Texture(Feature, frozen=True):
    """For each band: its level, change, peakedness, and overlap with the previous frame.

    It is meant for covariance pooling, which captures how these correlate in a track.
    """

    name = "texture"
    span = 2

    def describe(self, block: Block) -> Floats:
        from timbrel_plugins.features.moment_kernels import compute_band_moments

        mean, mean_square = compute_band_moments(block.magnitudes, _EDGE_BINS)
        mean += MIN_MAGNITUDE
        peakedness = 0.5 * np.log((mean_square + MIN_MAGNITUDE**2) / mean**2)
        return np.hstack(
            [block.magnitudes, mean, block.shared(compute_log_mel, _MEL_BANDS), peakedness]
        )

    def combine(self, windows: Floats) -> Floats:
        from timbrel_plugins.features.moment_kernels import compute_band_overlap

        previous, current = windows[:, 0], windows[:, 1]
        mean_columns = slice(FRAME // 2 + 1, FRAME // 2 + 1 + _TEXTURE_BANDS)
        mel_columns = slice(mean_columns.stop, mean_columns.stop + _MEL_BANDS)
        overlap = compute_band_overlap(current, previous, _EDGE_BINS) / np.sqrt(
            current[:, mean_columns] * previous[:, mean_columns]
        )
        change = current[:, mel_columns] - previous[:, mel_columns]
        # Tripled, the overlap varies about as much as the logarithms do.
        return np.hstack(
            [
                subtract_mean(current[:, mel_columns]),
                current[:, mel_columns.stop :],
                3 * overlap,
                change,
            ]
        )
