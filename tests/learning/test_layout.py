import numpy as np
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from timbrel.learning.map_layout import fit_layout


@threadpool_limits.wrap(1)  # as in a worker; t-SNE's OpenMP threads busy-wait on a loaded machine
def test_layout_preserves_the_clusters_of_a_small_library():
    clusters = np.repeat(np.arange(5), 6)
    for seed in range(15):
        rng = np.random.default_rng(seed)
        points = normalize(rng.normal(size=(5, 32))[clusters] + 0.6 * rng.normal(size=(30, 32)))
        positions = fit_layout(None, points.astype(np.float32)).project_points(
            points.astype(np.float32)
        )
        nearest = cdist(positions, positions).argsort(axis=1)[:, 1]
        assert (clusters[nearest] == clusters).all(), seed
