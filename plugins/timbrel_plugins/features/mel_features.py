"""The low-level features of Vaizman, McFee and Lanckriet (2014), section IV-B."""

from functools import cache

import numpy as np

from timbrel.api import Block, Count, Feature, Floats

_MAGNITUDE_FLOOR = 1e-3
"""About the magnitude of 16-bit rounding noise. It is fixed, so that blocks do not affect it."""
_DELTA_SPAN = 5


class MFS(Feature, frozen=True):
    """MFSΔ: the log mel spectrum with its first and second derivatives."""

    name = "mfs"
    bands: Count = 34
    span = _DELTA_SPAN

    def describe(self, block: Block) -> Floats:
        return np.log(block.mel(self.bands) + _MAGNITUDE_FLOOR)

    def combine(self, windows: Floats) -> Floats:
        return np.asarray(_get_delta_filters() @ windows).reshape(len(windows), -1)


class MFCC(MFS, frozen=True):
    """MFCCΔ: mel cepstral coefficients with their first and second derivatives."""

    name = "mfcc"
    coefficients: Count = 13

    def __post_init__(self) -> None:
        if self.coefficients > self.bands:
            raise ValueError(
                f"coefficients={self.coefficients} cannot be more than bands={self.bands}"
            )

    def describe(self, block: Block) -> Floats:
        return super().describe(block) @ get_cosine_basis(self.bands, self.coefficients)


@cache
def get_cosine_basis(size: int, count: int) -> Floats:
    """Return the first `count` columns of the orthonormal DCT-II, as (`size`, `count`)."""
    basis = np.cos(np.pi / size * np.outer(np.arange(size) + 0.5, np.arange(count)))
    return np.asarray(basis / np.linalg.norm(basis, axis=0), dtype=np.float32)


@cache
def _get_delta_filters() -> Floats:
    """Return (3, span) filters: the middle frame, and the slope and curvature of a parabola."""
    time = np.arange(_DELTA_SPAN) - _DELTA_SPAN // 2
    _, slope, quadratic = np.linalg.pinv(np.vander(time, 3, increasing=True))
    return np.array([time == 0, slope, 2 * quadratic], dtype=np.float32)
