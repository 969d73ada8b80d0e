"""Triangle coding (Coates, Lee and Ng 2011), as a Timbrel encoder."""

import numpy as np

from timbrel.api import Codes, Count, Encoder, Floats, Learned, Register, Training, hookimpl


class Triangle(Encoder, frozen=True):
    """Each center's code is the mean distance to all centers minus the distance to it."""

    name = "triangle"
    k: Count = 256

    def train(self, training: Training) -> Learned:
        from sklearn.cluster import MiniBatchKMeans

        kmeans = MiniBatchKMeans(self.k, random_state=int(training.rng.integers(2**31)))
        return {"centres": kmeans.fit(training.frames).cluster_centers_}

    def encode(self, frames: Floats, learned: Learned) -> Codes:
        centers = learned["centres"]
        squared_distances = (
            (frames**2).sum(1)[:, None] - 2 * frames @ centers.T + (centers**2).sum(1)
        )
        distances = np.sqrt(np.maximum(squared_distances, 0))
        return np.maximum(distances.mean(axis=1, keepdims=True) - distances, 0)


@hookimpl
def register_plugins(register: Register) -> None:
    """Register the encoder."""
    register(Triangle)
