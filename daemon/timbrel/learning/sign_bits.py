"""Random hyperplane hashing (Charikar 2002): Hamming distance estimates an angle."""

from functools import cache

import numpy as np

from timbrel.common.arrays import Floats, Ints

SIGN_BIT_COUNT = 128


def compute_sign_bits(points: Floats) -> Ints:
    """Return (n, 2) uint64 words: the side of each hyperplane on which the (n, d) `points` lie."""
    return np.packbits(points @ _get_hyperplanes(points.shape[1]) > 0, axis=1).view(np.uint64)


def count_matching_bits(bits: Ints, point: Floats) -> Ints:
    """Return (n,) counts of the (n, 2) `bits` that equal the sign bits of the (d,) `point`."""
    first, second = ~compute_sign_bits(point[None])[0]
    return np.asarray(np.bitwise_count(bits[:, 0] ^ first) + np.bitwise_count(bits[:, 1] ^ second))


@cache
def _get_hyperplanes(dimensions: int) -> Floats:
    """Return orthogonalized normals, which estimate angles better than independent ones."""
    normals = np.random.RandomState(0).normal(
        size=(SIGN_BIT_COUNT, dimensions)
    )  # stable across NumPy versions
    return np.asarray(np.linalg.qr(normals)[0].T, np.float32)
