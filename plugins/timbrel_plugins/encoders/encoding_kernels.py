"""Compiled loops for the steps that NumPy would make in several passes over memory."""

import numpy as np
from numba import njit

from timbrel.api import Floats, Ints

_LANES = 32


@njit(cache=True, nogil=True, fastmath=True)
def find_top_columns(scores: Floats, count: int) -> Ints:
    """Return the (n, `count`) columns of the largest `scores` in each row, unordered.

    Column j belongs to lane j mod 32. The lane maxima take one vectorized pass, and the `count`-th
    largest of them is a threshold that excludes most other values.
    """
    row_count, column_count = scores.shape
    lanes = min(column_count, _LANES * (1 + count // 24))
    top_columns = np.empty((row_count, count), np.int32)
    lane_maxima = np.empty(lanes, np.float32)
    candidate_lanes = np.empty(lanes + 1, np.int32)
    columns = np.empty(column_count + 1, np.int32)
    values = np.empty(column_count + 1, np.float32)
    for row in range(row_count):
        row_scores = scores[row]
        _compute_lane_maxima(row_scores, lane_maxima)
        threshold = _find_nth_largest(lane_maxima, count)
        lane_count = candidate_count = 0
        # Writing first and counting afterwards avoids branches that cannot be predicted.
        for lane in range(lanes):
            candidate_lanes[lane_count] = lane
            lane_count += lane_maxima[lane] >= threshold
        for lane in candidate_lanes[:lane_count]:
            for column in range(np.uint64(lane), np.uint64(column_count), np.uint64(lanes)):
                columns[np.uint64(candidate_count)] = column
                candidate_count += row_scores[column] >= threshold
        for i in range(candidate_count):
            values[i] = row_scores[columns[i]]
        while candidate_count > count:
            min_index = 0
            for i in range(1, candidate_count):
                min_index = i if values[i] <= values[min_index] else min_index
            candidate_count -= 1
            values[min_index], columns[min_index] = (
                values[candidate_count],
                columns[candidate_count],
            )
        for i in range(count):
            top_columns[row, i] = columns[i] if i < candidate_count else i
    return top_columns


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _compute_lane_maxima(row_scores: Floats, lane_maxima: Floats) -> None:
    lanes = len(lane_maxima)
    for lane in range(lanes):
        lane_maxima[lane] = row_scores[lane]
    for start in range(lanes, len(row_scores), lanes):
        chunk = row_scores[start : start + lanes]
        for lane in range(len(chunk)):
            lane_maxima[lane] = max(lane_maxima[lane], chunk[lane])


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _find_nth_largest(values: Floats, count: int) -> float:
    best = np.float32(-3e38)
    for value in values:
        rank = np.int32(0)
        for other in range(len(values)):
            rank += np.int32(values[other] >= value)
        best = max(best, value if rank >= count else best)
    return float(best)


@njit(cache=True, nogil=True, fastmath=True)
def apply_soft_threshold(values: Floats, threshold: np.float32) -> None:
    """Move the contiguous `values` toward zero by `threshold`, in place, stopping at zero."""
    flat = values.reshape(-1)
    for i in range(len(flat)):
        flat[i] -= min(max(flat[i], -threshold), threshold)


@njit(cache=True, nogil=True, fastmath=True)
def normalize_rows(frames: Floats) -> Floats:
    """Return the rows of `frames` scaled to unit length. A zero row stays zero."""
    scaled = np.empty(frames.shape, np.float32)
    for row in range(len(frames)):
        squared_norm = np.float32(1e-30)
        for column in range(frames.shape[1]):
            squared_norm += frames[row, column] ** 2
        scale = np.float32(1) / np.sqrt(squared_norm)
        for column in range(frames.shape[1]):
            scaled[row, column] = frames[row, column] * scale
    return scaled
