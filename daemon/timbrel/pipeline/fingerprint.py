"""Fingerprints, which identify copies of a recording in any format and at any gain.

Pooled vectors discard the order of sounds, so two pieces for one piano may have similar vectors. A
fingerprint keeps the order: it records how the balance of 12 bands changes in four windows. Its
signature, 128 bits of the mean spectrum, selects the candidates for a full comparison.
"""

from collections.abc import Sequence
from statistics import fmean, median_low
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from timbrel.api import FRAME_RATE, Block, Floats
from timbrel.pipeline.excerpts import FIRST_PASS_EXCERPT_COUNT

SIGNATURE_BYTES = 16
MAX_DURATION_DIFFERENCE_SECONDS = 6.0
"""The maximum difference in duration between copies, caused by silence at their ends."""

_BAND_COUNT = 12
_BAND_EDGES = tuple(np.geomspace(120, 3600, _BAND_COUNT + 2).tolist())
_SIGNATURE_EDGES = tuple(np.geomspace(100, 4000, 8 * SIGNATURE_BYTES + 2).tolist())
_SMOOTHING_FRAMES = 4.0
_GAP_FRAMES, _GAP_FLOOR = 1.5, 0.15
_FRAMES_PER_ROW = 5
_PHASE_COUNT = 3
"""The interpolation factor for rows, since copies are not aligned to a row."""
_STEPS_PER_SECOND = _PHASE_COUNT * FRAME_RATE / _FRAMES_PER_ROW
_MAX_OFFSET = round((MAX_DURATION_DIFFERENCE_SECONDS + 1) * _STEPS_PER_SECOND)
_MIN_OVERLAP, _MIN_WHOLE_TRACK_OVERLAP = 0.3, 0.75
_MIN_COPY_SIMILARITY = 0.8
_MIN_IDENTICAL_SIMILARITY = 0.95
_MIN_SECTION_CORRELATION = 0.6
_MIN_SECTION_ROWS = 24
"""About 5.5 s. A track that is one window is checked in sections of at least this length."""
_MIN_ROW_ENERGY = 6.0
"""A tenth of the usual sum of a row's squared codes. A section with less is silent or steady."""


class _Fingerprint(NamedTuple):
    signature: bytes
    windows: list[tuple[float, bytes]]
    """Each window's start in seconds, and its (rows, _BANDS) changes at four bits each."""


class _Alignment(NamedTuple):
    """The best match of two windows. Offsets are between the tracks, in interpolated rows."""

    correlation: float
    offset: int
    valid_offsets: NDArray[np.int_]
    """The offsets at which the windows overlap enough to be compared."""
    min_section_correlation: float


def compute_fingerprint(windows: Sequence[tuple[float, Block]]) -> bytes:
    """Return the serialized fingerprint of `windows`: pairs of a start time and a spectrum."""
    from scipy.ndimage import gaussian_filter1d

    spectrum, packed_windows = np.zeros(8 * SIGNATURE_BYTES), []
    for start, block in windows:
        spectrum += _compute_band_balance(block.bands(_SIGNATURE_EDGES)).sum(axis=0)
        # The gaps between beats contain mostly codec noise, which the floor suppresses.
        bands = gaussian_filter1d(block.bands(_BAND_EDGES), _GAP_FRAMES, axis=0, mode="nearest")
        balance = _compute_band_balance(bands + _GAP_FLOOR * bands.mean(axis=0))
        changes = gaussian_filter1d(balance, _SMOOTHING_FRAMES, axis=0, order=1, mode="nearest")
        changes = changes[::_FRAMES_PER_ROW]
        mean_change = np.abs(changes).mean() + 1e-4
        codes = (np.rint(2 * changes / mean_change).clip(-7, 7) + 8).astype(np.uint8).ravel()
        packed_windows.append((round(start, 2), bytes(codes[::2] << 4 | codes[1::2])))
    peaks = spectrum > gaussian_filter1d(spectrum, 2.0, mode="nearest")
    return msgspec.msgpack.encode(_Fingerprint(bytes(np.packbits(peaks)), packed_windows))


def get_signature(data: bytes) -> bytes:
    """Return the signature of the fingerprint `data`. Raise `ValueError` if `data` is malformed."""
    decoded = msgspec.msgpack.decode(data, type=_Fingerprint)
    has_valid_windows = all(
        0 <= start < 1e7 and not len(rows) % (_BAND_COUNT // 2) for start, rows in decoded.windows
    )
    if (
        len(decoded.signature) != SIGNATURE_BYTES
        or not has_valid_windows
        or len(decoded.windows) > FIRST_PASS_EXCERPT_COUNT
    ):
        raise ValueError("invalid fingerprint: wrong signature length, window count or window")
    return decoded.signature


def is_same_recording(first: bytes, second: bytes) -> bool:
    """Return whether the fingerprints `first` and `second` are of copies of one recording."""
    return compute_similarity(first, second) >= _MIN_COPY_SIMILARITY


def is_identical_audio(first: bytes, second: bytes) -> bool:
    """Return whether `first` and `second` are as similar as two fingerprints of one file."""
    return first == second or compute_similarity(first, second) >= _MIN_IDENTICAL_SIMILARITY


def compute_similarity(first: bytes, second: bytes) -> float:
    """Return the mean correlation of the windows, or 0 if a section of one holds other audio."""
    longer, shorter = sorted(map(_decode_windows, (first, second)), key=len, reverse=True)
    alignments = [
        _align_windows(
            window,
            min(shorter, key=lambda other: abs(other[0] - window[0])),
            is_whole_track=len(longer) == 1,
        )
        for window in longer
        if shorter and window[1].any()
    ]
    if not alignments:
        return 0.0
    # Silence at the start of one copy shifts every window, and may leave one too little overlap.
    # Only such a window may disagree, since any other shows that the audio differs there.
    alignments.sort(key=lambda alignment: alignment.correlation)
    best_alignments = alignments[len(alignments) == FIRST_PASS_EXCERPT_COUNT :]
    offset = median_low(alignment.offset for alignment in best_alignments)
    for alignment in alignments:
        if (
            offset in alignment.valid_offsets
            and alignment.min_section_correlation < _MIN_SECTION_CORRELATION
        ):
            return 0.0
    return fmean(alignment.correlation for alignment in best_alignments)


def _compute_band_balance(bands: Floats) -> Floats:
    """Return the log of (frames, bands) magnitudes minus each frame's mean, to cancel the gain."""
    logs = np.log(bands + 0.1 * bands.mean(axis=1, keepdims=True) + 0.003 * bands.mean() + 1e-9)
    return np.asarray(logs - logs.mean(axis=1, keepdims=True))


def _decode_windows(data: bytes) -> list[tuple[float, Floats]]:
    """Return the start in seconds and the (rows, bands) changes of each window of `data`."""
    windows = []
    for start, packed in msgspec.msgpack.decode(data, type=_Fingerprint).windows:
        codes = np.frombuffer(packed, np.uint8)
        rows = np.stack([codes >> 4, codes & 15], axis=1).reshape(-1, _BAND_COUNT) - np.float32(8)
        windows += [(start, rows)] if len(rows) > 1 else []
    return windows


def _align_windows(
    window: tuple[float, Floats], other_window: tuple[float, Floats], is_whole_track: bool
) -> _Alignment:
    """Slide `window` along `other_window`, each a start in seconds and (rows, bands) changes.

    With `is_whole_track`, most of the audible rows of both windows must overlap.
    """
    (start, rows), (other_start, other_rows) = window, other_window
    phases = np.arange(_PHASE_COUNT, dtype=np.float32)[:, None] / _PHASE_COUNT
    interpolated = (other_rows[:-1, None] * (1 - phases) + other_rows[1:, None] * phases).reshape(
        -1, _BAND_COUNT
    )
    offsets = np.arange(-_MAX_OFFSET, _MAX_OFFSET + 1)
    shifts = offsets + round((start - other_start) * _STEPS_PER_SECOND)
    indices = shifts[:, None] + _PHASE_COUNT * np.arange(len(rows))
    is_overlapping = (indices >= 0) & (indices < len(interpolated))
    indices = indices.clip(0, len(interpolated) - 1)
    # For each offset and row: the product of the two windows, and the energy of each.
    terms = is_overlapping * np.stack(
        np.broadcast_arrays(
            (rows @ interpolated.T)[np.arange(len(rows)), indices],
            np.vecdot(rows, rows),
            np.vecdot(interpolated, interpolated)[indices],
        )
    )
    min_overlap = _MIN_OVERLAP * min(len(rows), len(other_rows))
    if is_whole_track:
        audible_row_counts = (
            len(np.trim_zeros(np.abs(changes).sum(axis=1))) for changes in (rows, other_rows)
        )
        min_overlap = _MIN_WHOLE_TRACK_OVERLAP * max(audible_row_counts)
    is_valid = is_overlapping.sum(axis=1) >= min_overlap
    correlations = np.where(is_valid, _compute_correlation(terms), 0)
    best_index = correlations.argmax()
    overlap = terms[:, best_index, is_overlapping[best_index]]
    sections = np.array_split(overlap, max(1, overlap.shape[1] // _MIN_SECTION_ROWS), axis=1)
    audible = (
        (section for section in sections if section[1:].mean(axis=1).min() >= _MIN_ROW_ENERGY)
        if overlap.size
        else ()
    )
    return _Alignment(
        float(correlations[best_index]),
        int(offsets[best_index]),
        offsets[is_valid],
        float(min(map(_compute_correlation, audible), default=1)),
    )


def _compute_correlation(terms: Floats) -> Floats:
    """Return correlations over the last axis of (3, ..., rows) products and two energies."""
    product, energy, other_energy = terms.sum(axis=-1)
    return np.asarray(product / np.sqrt(energy * other_energy + 1e-9))
