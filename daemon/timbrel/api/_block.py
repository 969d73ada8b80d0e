"""The short-time spectrum that all features share."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, cast

import numpy as np

from timbrel.common.arrays import Floats

SAMPLE_RATE = 22_050
FRAME = 2048
HOP = 1024
FRAME_RATE = SAMPLE_RATE / HOP


class Block:
    """Consecutive half-overlapping frames of mono audio, without long silences.

    Attributes:
        waves: (frames, FRAME) samples, with full scale at 1.
        magnitudes: (frames, FRAME // 2 + 1) magnitudes of the DFT under a Hann window.

    Other features read the same arrays, so never write to them.
    """

    def __init__(self, waves: Floats, magnitudes: Floats) -> None:
        self.waves = waves
        self.magnitudes = magnitudes
        self._shared: dict[Hashable, Any] = {}

    def shared[T](self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Return `function(self, *arguments)`, cached on this block for all features."""
        key = (function, arguments)
        if key not in self._shared:
            self._shared[key] = function(self, *arguments)
        return cast(T, self._shared[key])

    def bands(self, edges: tuple[float, ...]) -> Floats:
        """Return (frames, edges - 2) mean magnitudes under `band_weights`, for `edges` in Hz."""
        return self.shared(_apply_filter_bank, edges)

    def mel(self, bands: int, low: float = 0.0, high: float = SAMPLE_RATE / 2) -> Floats:
        """Return (frames, bands) mean magnitudes in Slaney mel bands from `low` to `high` Hz."""
        return self.bands(mel_edges(bands, low, high))


def band_weights(positions: Floats, edges: Floats) -> Floats:
    """Return (positions, edges - 2) triangular filters, each of which sums to one.

    Filter i rises from `edges[i]` to `edges[i + 1]` and falls to `edges[i + 2]`. One that is
    narrower than the even spacing of the positions interpolates between them.
    """
    offsets = positions[:, None] - edges[1:-1]
    widths = np.maximum(np.diff(edges), positions[1] - positions[0])
    weights = np.maximum(0, 1 + np.minimum(offsets / widths[:-1], -offsets / widths[1:]))
    return np.asarray(weights / weights.sum(axis=0), dtype=np.float32)


def _apply_filter_bank(block: Block, edges: tuple[float, ...]) -> Floats:
    return np.hstack(
        [block.magnitudes[:, bins] @ weights for bins, weights in _get_filter_bank(edges)]
    )


@cache
def _get_filter_bank(edges: tuple[float, ...]) -> list[tuple[slice, Floats]]:
    """Return the filters for `edges` in groups of 16, each trimmed to its nonzero bins."""
    weights = band_weights(np.fft.rfftfreq(FRAME, 1 / SAMPLE_RATE), np.array(edges))
    groups = []
    for group in np.split(weights, range(16, weights.shape[1], 16), axis=1):
        nonzero_bins = np.flatnonzero(group.any(axis=1))
        bins = slice(nonzero_bins[0], nonzero_bins[-1] + 1)
        groups.append((bins, np.ascontiguousarray(group[bins])))
    return groups


@cache
def mel_edges(bands: int, low: float, high: float) -> tuple[float, ...]:
    """Return the `bands + 2` edges, in Hz, of Slaney mel bands from `low` to `high` Hz."""
    mels = np.linspace(_hertz_to_mel(low), _hertz_to_mel(high), bands + 2)
    return tuple(np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27)).tolist())


def _hertz_to_mel(hertz: float) -> float:
    return hertz * 3 / 200 if hertz < 1000 else float(15 + 27 * np.log(hertz / 1000) / np.log(6.4))
