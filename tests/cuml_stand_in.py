"""A stand-in for `cuml.cluster`, in NumPy, with the quirks that the adapter must allow for.

It takes only the arguments that the adapter passes; scripts/check_cuml.py compares those with the
real package. It is no evidence of how cuML behaves on a GPU.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components


def _by_product(X, Y):
    """Squared distances that lose their digits far from the origin."""
    return (X * X).sum(1)[:, None] + (Y * Y).sum(1) - 2 * X @ Y.T


def _by_differences(X, Y):
    return ((X[:, None] - Y) ** 2).sum(2)


def _ball_cover(X, eps):
    """Mark the pairs within eps that are left after pruning by the triangle inequality.

    Each point's distance to its landmark comes from a matrix product, so true pairs are pruned.
    """
    landmarks = X[np.random.default_rng(0).permutation(len(X))[: int(len(X) ** 0.5)]]
    estimates = np.sqrt(_by_product(X, landmarks).clip(0))
    to_landmarks = np.sqrt(_by_differences(X, landmarks))
    gaps = to_landmarks[:, estimates.argmin(1)] - estimates.min(1)
    return (gaps <= eps) & (_by_differences(X, X) <= eps**2)


def _read(X, sample_weight):
    return X.get(), np.ones(len(X)) if sample_weight is None else sample_weight.get()


class KMeans:
    def __init__(self, *, n_clusters, init, n_init, max_iter, tol, random_state, output_type):
        assert (len(init), n_init, output_type) == (n_clusters, 1, "cupy")
        assert max_iter > 0
        assert tol > 0
        self.init, self.max_iter, self.tol = init, max_iter, tol

    def fit(self, X, sample_weight):
        import cupy

        (X, weights), centres = _read(X, sample_weight), self.init.get()
        for done in range(1, self.max_iter + 1):
            order = np.random.default_rng(done).permutation(len(X))  # sums in no fixed order
            members = np.eye(len(centres))[_by_product(X, centres).argmin(1)] * weights[:, None]
            moved = (members[order].T @ X[order] / members.sum(0)[:, None]).astype(X.dtype)
            shift, centres = ((moved - centres) ** 2).sum(), moved
            if shift < self.tol:  # not scaled by the variance
                break
        self.cluster_centers_, self.n_iter_ = cupy.asarray(centres), done
        return self


class DBSCAN:
    def __init__(
        self,
        *,
        eps,
        min_samples,
        metric,
        algorithm,
        max_mbytes_per_batch,
        calc_core_sample_indices,
        output_type,
    ):
        assert metric == "euclidean"  # "cosine" would overwrite the input
        assert (calc_core_sample_indices, output_type) == (True, "cupy")
        self.eps, self.min_samples = np.float32(eps), min_samples
        self.algorithm, self.max_mbytes_per_batch = algorithm, max_mbytes_per_batch

    def fit(self, X, sample_weight, *, out_dtype):
        import cupy

        if not 0 < (self.max_mbytes_per_batch or 0) * 1e6 <= cupy.cuda.runtime.memGetInfo()[0]:
            raise MemoryError("The batches do not fit the free memory.")
        X, weights = _read(X, sample_weight)
        if self.algorithm == "rbc":
            assert (X.dtype, out_dtype) == (np.float32, "int64")
            near = _ball_cover(X, self.eps)
        else:
            near = _by_differences(X, X) <= X.dtype.type(self.eps) ** 2
        cores = np.flatnonzero(near @ weights >= self.min_samples)
        labels = np.full(len(X), -1, out_dtype)
        components = connected_components(near[np.ix_(cores, cores)])[1]
        for core, component in zip(cores, components, strict=True):
            labels[near[core]] = component  # a border point goes to any core point in reach
        self.labels_, self.core_sample_indices_ = cupy.asarray(labels), cupy.asarray(cores)
        return self
