"""Ward's hierarchical clustering."""

import numpy as np

from gpucvi.backend.types import BackendName
from gpucvi.backend.work import ONE_PASS
from gpucvi.cluster._micro_clusters import micro_clusters
from gpucvi.cluster._prediction import NeighborClusterer
from gpucvi.cluster._ward_tree import WardTree, link
from gpucvi.cluster.base import check_enough_rows
from gpucvi.data.dataset import CENTROID_METRICS, Dataset
from gpucvi.data.distinct import equal_rows
from gpucvi.data.effort import announce_work
from gpucvi.data.labels import Partition
from gpucvi.data.principal_axes import centre_rows, principal_axes
from gpucvi.data.validation import check_integer


class Ward(NeighborClusterer):
    """Merge the two clusters whose union adds least to the sum of squares, until k are left.

    This is Ward's (1963) linkage. Time is nearly linear in the rows in a few columns, and quadratic
    in many. Memory is linear, and one tree serves every `n_clusters`. It runs on one core of the
    host, whatever the backend.

    Parameters
    ----------
    n_clusters : int, default=2
    n_axes : int, optional
        First project the rows on this many principal axes.
    max_leaves : int, optional
        If there are more rows, first group them into at most this many micro-clusters by bisecting
        k-means, and link those, each weighted by its size. This is approximate, and much faster.
    metric : {"euclidean", "cosine", "correlation"}, default="euclidean"
        "cosine" scales each row to length 1 first.
    backend : {"auto", "cpu", "cuda"}, default="auto"

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Clusters numbered by first row. No row is noise.
    n_clusters_ : int
        Micro-clusters keep equal rows together, so with them this can be below `n_clusters`.

    Examples
    --------
    >>> Ward(3).fit_predict([[0], [1], [10], [12], [30]]).tolist()
    [0, 0, 1, 1, 2]
    """

    metrics = CENTROID_METRICS
    work = ONE_PASS

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        n_axes: int | None = None,
        max_leaves: int | None = None,
        metric: str = "euclidean",
        backend: BackendName = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.n_axes = n_axes
        self.max_leaves = max_leaves
        self.metric = metric
        self.backend = backend

    def _check_parameters(self) -> None:
        check_integer("n_clusters", self.n_clusters)
        if self.n_axes is not None:
            check_integer("n_axes", self.n_axes)
        if self.max_leaves is not None:
            check_integer("max_leaves", self.max_leaves, self.n_clusters)

    def _partition(self, data: Dataset) -> Partition:
        check_enough_rows(data, "n_clusters", self.n_clusters)
        n_axes = int(min(self.n_axes or data.n_features, data.n_features))
        n_leaves = int(min(self.max_leaves or data.n_rows, data.n_rows))
        points = equal_rows(data)  # which merge first, at no cost
        if points and not self.n_clusters <= points.n_clusters <= n_leaves:
            points = None
        key = "Ward tree", n_axes, n_leaves, points is None
        tree, leaves = data.shared(key, lambda: _build(data, n_axes, n_leaves, points))
        n_clusters = min(int(self.n_clusters), len(tree.parents))
        labels = tree.cut(n_clusters) if leaves is None else tree.cut(n_clusters).take(leaves)
        return Partition(data.backend.arrays.asarray(labels), n_clusters)


def _build(
    data: Dataset, n_axes: int, n_leaves: int, points: Partition | None
) -> tuple[WardTree, np.ndarray | None]:
    """Return the tree, and each row's leaf unless the rows are the leaves."""
    n_leaves = points.n_clusters if points else n_leaves
    n_seen = min(n_leaves, 2 ** (9 + min(n_axes, 30)))  # about what the boxes leave of a search
    announce_work(
        f"Ward's linkage of {n_leaves:,} points of {n_axes:,} columns compares many pairs",
        n_leaves * n_seen * (n_axes + 4),
        "Set max_leaves to a few thousand, or use a sample of the rows.",
    )
    # Projecting on all the axes would change no distance.
    rows = principal_axes(data, n_axes).rows if n_axes < data.n_features else centre_rows(data)[1]
    if points:
        labels, means = (
            data.backend.arrays.to_host(points.labels),
            np.empty((n_leaves, rows.shape[1])),
        )
        means[labels] = rows
        return link(means, np.bincount(labels).astype(np.float64)), labels
    if n_leaves == data.n_rows:
        return link(rows, np.ones(n_leaves)), None
    leaves, means, sizes = micro_clusters(rows, n_leaves)
    return link(means, sizes), leaves
