"""Built-in poolings.

`Mean`, `PPK` and `MaxAbs` are from Vaizman, McFee and Lanckriet (2014), section II, and keep sparse
codes sparse. `Statistics` and `Covariance` retain the variance of features, and need no encoder.
"""

from typing import Annotated

import msgspec
import numpy as np

from timbrel.api import Codes, Floats, Pooling, Register, dense, hookimpl


class Mean(Pooling, frozen=True):
    """The mean code: for VQ, a histogram of codewords."""

    name = "mean"

    def summarise(self, codes: Codes) -> Floats:
        if isinstance(codes, np.ndarray):
            # A product with ones is several times as fast as a sum down the columns.
            return np.asarray(np.ones(len(codes), codes.dtype) @ codes, dtype=np.float64)
        return np.bincount(codes.indices, codes.data, minlength=codes.shape[1])


class PPK(Mean, frozen=True):
    """The root of the mean code, so that dot products are probability product kernels."""

    name = "ppk"

    def finish(self, summary: Floats, count: int) -> Floats:
        return np.asarray(np.sign(summary) * np.sqrt(np.abs(summary) / count))


class MaxAbs(Pooling, frozen=True):
    """The maximum absolute response of each codeword in the track."""

    name = "max_abs"

    def summarise(self, codes: Codes) -> Floats:
        if isinstance(codes, np.ndarray):
            return np.asarray(np.maximum(codes.max(axis=0), -codes.min(axis=0)))
        maxima = np.zeros(codes.shape[1], codes.dtype)
        np.maximum.at(maxima, codes.indices, np.abs(codes.data))
        return maxima

    def merge(self, first: Floats, second: Floats) -> Floats:
        return np.maximum(first, second)

    def finish(self, summary: Floats, count: int) -> Floats:
        return summary


class Statistics(Pooling, frozen=True):
    """The mean and the standard deviation of each column."""

    name = "statistics"

    def summarise(self, codes: Codes) -> Floats:
        values = dense(codes).astype(np.float64)
        ones = np.ones(len(values))
        return np.array([ones @ values, ones @ (values * values)])

    def finish(self, summary: Floats, count: int) -> Floats:
        mean, mean_square = summary / count
        return np.concatenate([mean, np.sqrt(np.maximum(mean_square - mean**2, 0))])


class Covariance(Pooling, frozen=True):
    """The matrix logarithm of the covariance, under which Euclidean distance suits such matrices.

    It has k(k + 1)/2 entries. `floor` is added to each eigenvalue. See Arsigny et al. (2006).
    """

    name = "covariance"
    floor: Annotated[float, msgspec.Meta(gt=0)] = 1e-3

    def summarise(self, codes: Codes) -> Floats:
        values = np.ones((codes.shape[0], codes.shape[1] + 1))
        values[:, 1:] = dense(codes)
        return np.asarray(values.T @ values)

    def finish(self, summary: Floats, count: int) -> Floats:
        mean = summary[0, 1:] / count
        eigenvalues, eigenvectors = np.linalg.eigh(summary[1:, 1:] / count - np.outer(mean, mean))
        logarithm = (
            eigenvectors * np.log(np.maximum(eigenvalues, 0) + self.floor)
        ) @ eigenvectors.T
        # An entry above the diagonal also represents the symmetric entry below it.
        upper_triangle = ~np.tri(len(mean), dtype=bool)
        return np.concatenate([logarithm.diagonal(), np.sqrt(2) * logarithm[upper_triangle]])


@hookimpl
def register_plugins(register: Register) -> None:
    """Register the built-in poolings."""
    for pooling in (Mean, PPK, MaxAbs, Statistics, Covariance):
        register(pooling)
