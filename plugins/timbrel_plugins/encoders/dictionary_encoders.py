"""Top-τ vector quantization, cosine similarity and the LASSO, on a learned dictionary.

See Vaizman, McFee and Lanckriet (2014), sections II-B to II-D. Compiled kernels are imported
lazily, so that listing plugins does not load Numba.
"""

from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING, Annotated

import msgspec
import numpy as np

from timbrel.api import Codes, Count, Encoder, Floats, Learned, Training

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_TRAINING_PENALTY = 1.0
"""The paper trains one dictionary at λ = 1, and encodes with it at every λ."""


class _CodebookEncoder(Encoder, frozen=True):
    k: Count = 1024

    def train(self, training: Training) -> Learned:
        from timbrel_plugins.encoders.dictionary_learning import learn_dictionary

        return {"atoms": learn_dictionary(training, self.k, partial(encode_top_tau, tau=1))}

    def training_key(self) -> Hashable:
        return ("vq", self.version, self.k)


class VQ(_CodebookEncoder, frozen=True):
    """Gives 1/τ to each of the τ nearest codewords."""

    name = "vq"
    tau: Count = 8

    def __post_init__(self) -> None:
        if self.tau > self.k:
            raise ValueError(f"tau cannot be more than k (tau={self.tau}, k={self.k})")

    def encode(self, frames: Floats, learned: Learned) -> Codes:
        return encode_top_tau(frames, learned["atoms"], self.tau)


class Cosine(_CodebookEncoder, frozen=True):
    """The cosine between the frame and each codeword, shrunk towards zero by θ."""

    name = "cosine"
    theta: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.4

    def encode(self, frames: Floats, learned: Learned) -> Codes:
        from timbrel_plugins.encoders.encoding_kernels import apply_soft_threshold, normalize_rows

        cosines: Floats = normalize_rows(frames) @ learned["atoms"]
        apply_soft_threshold(cosines, np.float32(self.theta))
        return cosines


class Lasso(Encoder, frozen=True):
    """The code c that minimises ½‖x − Dc‖² + λ‖c‖₁, where `penalty` is λ."""

    name = "lasso"
    k: Count = 1024
    penalty: Annotated[float, msgspec.Meta(gt=0)] = 0.1

    def train(self, training: Training) -> Learned:
        from timbrel_plugins.encoders.admm import solve_lasso
        from timbrel_plugins.encoders.dictionary_learning import learn_dictionary

        encode = partial(solve_lasso, penalty=_TRAINING_PENALTY)
        return {"atoms": learn_dictionary(training, self.k, encode)}

    def training_key(self) -> Hashable:
        return ("lasso", self.version, self.k)

    def encode(self, frames: Floats, learned: Learned) -> Codes:
        from timbrel_plugins.encoders.admm import solve_lasso

        return solve_lasso(frames, learned["atoms"], self.penalty)


def encode_top_tau(frames: Floats, atoms: Floats, tau: int) -> csr_array:
    """Return (n, k) codes for (n, d) `frames`, with 1/`tau` at the `tau` nearest `atoms`.

    The (d, k) `atoms` have unit norm, so the nearest has the largest dot product.
    """
    from scipy import sparse

    from timbrel_plugins.encoders.encoding_kernels import find_top_columns

    columns = find_top_columns(frames @ atoms, tau).ravel()
    values = np.full(len(columns), 1 / tau, np.float32)
    row_starts = np.arange(0, len(columns) + 1, tau, dtype=np.int32)
    return sparse.csr_array((values, columns, row_starts), shape=(len(frames), atoms.shape[1]))
